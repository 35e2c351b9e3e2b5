import gzip
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from simfl.data.named_sets import PUBLISHED, Published, read_published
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
        assert read_published("mnist").train.features.shape == (30, 1, 2, 2)
    assert len(requests) == 4


def test_a_damaged_cache_entry_is_fetched_again(requests, tmp_path):
    read_published("mnist")
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte").write_bytes(b"junk")
    assert read_published("mnist").test.labels.tolist() == [0, 1, 2] * 3
    assert requests[4:] == ["/t10k-labels-idx1-ubyte.gz"]


def test_downloads_at_once_leave_a_sound_cache(requests, tmp_path, idx_set):
    with ThreadPoolExecutor(4) as pool:
        assert [len(parts.train.labels) for parts in pool.map(read_published, ["mnist"] * 4)] == [30] * 4
    assert {file.name: file.read_bytes() for file in (tmp_path / "cache/mnist").iterdir()} == idx_set


@pytest.mark.parametrize(("content", "cause"), [(gzip.compress(b"other", mtime=0), "checksum"), (b"<html>", "Gzip")])
def test_a_wrong_download_is_not_kept(requests, idx_folder, tmp_path, content, cause):
    (idx_folder / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_published("mnist")
    assert not list((tmp_path / "cache/mnist").iterdir())


def test_offline_the_error_says_how_to_name_a_folder(requests, idx_folder):
    idx_folder.rename(idx_folder.with_name("gone"))
    with pytest.raises(InputError, match=r"ConnectionError.*set data.source to that folder.*SIMFL_DATA"):
        read_published("mnist")


def test_a_local_copy_comes_first_and_is_checked(requests, idx_folder, idx_set):
    folder = idx_folder.rename(idx_folder.with_name("mnist"))
    assert len(read_published("mnist").train.labels) == 30
    name = "train-labels-idx1-ubyte"
    (folder / name).write_bytes(idx_set[name][:-1] + b"\0")
    with pytest.raises(InputError, match="differs from the published file"):
        read_published("mnist")
    assert not requests


@pytest.mark.parametrize(("name", "mean"), [("mnist", 0.1307), ("fashion-mnist", 0.2860)])
def test_the_published_sets_match_their_checksums(outside_data, load, name, mean):
    outside_data(name)
    features = load(source=name).dataset.train.features
    assert features.shape == (60_000, 784)
    assert features.mean() == pytest.approx(mean, abs=1e-4)
