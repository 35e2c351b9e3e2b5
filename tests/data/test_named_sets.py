import gzip
import hashlib
import io
import shutil
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from simfl.data import named_sets
from simfl.data.named_sets import PUBLISHED, Published, read_named
from simfl.errors import InputError


@pytest.fixture
def requests(idx_folder, idx_set, tmp_path, monkeypatch):
    """Publish the tiny set as "mnist" on a loopback server, and list the paths asked of it."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *args):
            asked.append(self.path)

        def do_GET(self):
            if idx_folder.exists():  # Otherwise hang up without an answer.
                super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=idx_folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        checksums = tuple(hashlib.sha256(content).hexdigest() for content in idx_set.values())
        monkeypatch.setitem(PUBLISHED, "mnist", Published(f"http://127.0.0.1:{server.server_port}/", checksums))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SIMFL_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("SIMFL_DATA", str(tmp_path))
        yield asked
        server.shutdown()


def test_a_set_is_downloaded_once(requests):
    for _ in range(2):
        assert read_named("mnist").train.features.shape == (30, 1, 2, 2)
    assert len(requests) == 4


def test_a_damaged_cache_entry_is_fetched_again(requests, tmp_path):
    read_named("mnist")
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte").write_bytes(b"junk")
    assert read_named("mnist").test.labels.tolist() == [0, 1, 2] * 3
    assert requests[4:] == ["/t10k-labels-idx1-ubyte.gz"]


def test_downloads_at_once_leave_a_sound_cache(requests, tmp_path, idx_set):
    with ThreadPoolExecutor(4) as pool:
        assert [len(parts.train.labels) for parts in pool.map(read_named, ["mnist"] * 4)] == [30] * 4
    assert {file.name: file.read_bytes() for file in (tmp_path / "cache/mnist").iterdir()} == idx_set


@pytest.mark.parametrize(("content", "cause"), [(gzip.compress(b"other", mtime=0), "checksum"), (b"<html>", "Gzip")])
def test_a_wrong_download_is_not_kept(requests, idx_folder, tmp_path, content, cause):
    (idx_folder / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_named("mnist")
    assert not list((tmp_path / "cache/mnist").iterdir())


def test_offline_the_error_says_how_to_name_a_folder(requests, idx_folder):
    idx_folder.rename(idx_folder.with_name("gone"))
    with pytest.raises(InputError, match=r"ConnectionError.*set data.source to that folder.*SIMFL_DATA"):
        read_named("mnist")


def test_a_local_copy_comes_first_and_is_checked(requests, idx_folder, idx_set):
    folder = idx_folder.rename(idx_folder.with_name("mnist"))
    assert len(read_named("mnist").train.labels) == 30
    name = "train-labels-idx1-ubyte"
    (folder / name).write_bytes(idx_set[name][:-1] + b"\0")
    with pytest.raises(InputError, match="differs from the published file"):
        read_named("mnist")
    assert not requests


@pytest.mark.parametrize(("name", "mean"), [("mnist", 0.1307), ("fashion-mnist", 0.2860)])
def test_the_published_sets_match_their_checksums(outside_data, load, name, mean):
    outside_data(name)
    features = load(source=name).dataset.train.features
    assert features.shape == (60_000, 784)
    assert features.mean() == pytest.approx(mean, abs=1e-4)


def write_cifar(file, record_bytes=3073):
    """Each batch has two records. A red pixel is the label, a green one 100, and the last blue one 255."""
    with tarfile.open(file, "w:gz") as archive:
        for name in (*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"):
            records = (bytes([label] * 1025 + [100] * 1024 + [0] * 1023 + [255])[:record_bytes] for label in (3, 9))
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = 2 * record_bytes
            archive.addfile(member, io.BytesIO(b"".join(records)))


def test_cifar_is_downloaded_once_or_read_where_it_lies(requests, idx_folder, monkeypatch, load, tmp_path):
    write_cifar(file := idx_folder / "cifar-10-binary.tar.gz")
    published = Published(PUBLISHED["mnist"].url, (hashlib.sha256(file.read_bytes()).hexdigest(),))
    monkeypatch.setattr(named_sets, "CIFAR_10", published)
    shutil.unpack_archive(file, tmp_path / "unpacked")
    for source in ("cifar-10", file, tmp_path / "unpacked", "cifar-10"):
        dataset = load(source=source, samples_per_device=1).dataset
        assert (dataset.class_names, len(dataset.train.labels)) == (("3", "9"), 10)
        image = np.rint(255 * dataset.held_out.features[1].reshape(dataset.shape))
        assert (image.shape, image[:, 31, 31].tolist(), image[2, 0, 0]) == ((3, 32, 32), [9, 100, 255], 0)
    assert requests == ["/cifar-10-binary.tar.gz"]


def test_a_wrong_cifar_archive(load, tmp_path, monkeypatch):
    (tmp_path / "cifar-10").mkdir()
    write_cifar(file := tmp_path / "cifar-10/cifar-10-binary.tar.gz", 3000)
    with pytest.raises(InputError, match=r"data_batch_1\.bin is damaged"):
        load(source=file)
    monkeypatch.setenv("SIMFL_DATA", str(tmp_path))
    with pytest.raises(InputError, match="differs from the published file"):
        load(source="cifar-10")
    tarfile.open(file, "w:gz").close()
    with pytest.raises(InputError, match="binary version"):
        load(source=file)


def test_unpacked_batches_belong_to_their_folder_and_so_an_edit_is_noticed(load, tmp_path):
    write_cifar(tmp_path / "cifar.tgz")
    shutil.unpack_archive(tmp_path / "cifar.tgz", folder := tmp_path / "unpacked")
    assert len(load(source=folder, samples_per_device=1).dataset.held_out.labels) == 2
    batch = folder / "cifar-10-batches-bin/test_batch.bin"
    batch.write_bytes(2 * batch.read_bytes())
    assert len(load(source=folder, samples_per_device=1).dataset.held_out.labels) == 4
