import subprocess
import sys

import numpy as np
import pytest

from simfl.data.named_sets import SHIPPED_FILE, WRITERS_FILE
from simfl.data.shrink_mnist import shrunk_mnist
from simfl.errors import InputError
from simfl.scenario import read_scenario

MNIST_TRAIN = [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949]


def test_the_shipped_set_is_all_of_mnist(load):
    dataset = load(classes="none").dataset
    assert np.bincount(dataset.train.labels).tolist() == MNIST_TRAIN
    assert dataset.held_out.features.shape == (10_000, 16)
    assert dataset.train.features.dtype == np.float32
    assert dataset.train.features.mean() == pytest.approx(0.1307, abs=2e-4)  # MNIST's well-known mean pixel.


def test_the_script_rebuilds_the_shipped_set(outside_data):
    outside_data("mnist")
    with np.load(SHIPPED_FILE) as shipped:
        for name, array in shrunk_mnist().items():
            np.testing.assert_array_equal(shipped[name], array)


def test_classes_are_numbered_as_listed(load):
    dataset = load(classes=[7, "1"]).dataset
    assert dataset.class_names == ("7", "1")
    assert np.bincount(dataset.train.labels).tolist() == [MNIST_TRAIN[7], MNIST_TRAIN[1]]


def test_the_seed_changes_the_partition_and_shares_the_samples(load):
    first, other, again = load(seed=1), load(seed=2), load(seed=1)
    np.testing.assert_array_equal(first.rows, again.rows)
    assert not np.array_equal(first.rows, other.rows)
    assert first.dataset is other.dataset
    assert not first.dataset.train.features.flags.writeable


def test_sizes(load):
    assert load(devices=3, samples_per_device=[5, 1, 33]).offsets.tolist() == [0, 5, 6, 39]
    everything = load(devices=7, samples_per_device="none")
    assert sorted(everything.rows) == list(range(sum(MNIST_TRAIN[:4])))
    assert np.ptp(np.diff(everything.offsets)) == 1


def test_validation_is_a_stratified_part_of_the_training_data(load):
    whole, tuning = load().dataset, load(evaluate_on="validation").dataset
    assert np.bincount(tuning.held_out.labels).tolist() == [round(0.2 * n) for n in MNIST_TRAIN[:4]]
    together = np.concatenate([tuning.train.features, tuning.held_out.features])
    assert sorted(map(bytes, together)) == sorted(map(bytes, whole.train.features))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"alpha": 0}, "data.alpha"),
        ({"devices": 30_000, "samples_per_device": "none"}, "more than the 24,754 training samples"),
        ({"samples_per_device": 2500}, "asks for 25,000 samples"),
        ({"classes": [1, 12]}, "no label '12'"),
        ({"classes": [1, "01"]}, "twice"),
        ({"components": 17}, "only 16 directions"),
    ],
)
def test_refusals(load, keys, message):
    with pytest.raises(InputError, match=message):
        load(**keys)


def test_the_shipped_set_needs_no_heavy_import():
    code = (
        "import sys; from simfl.scenario import read_scenario; data = read_scenario().data;"
        "assert 'numpy' not in sys.modules; from simfl.data import load_federated_data;"
        "from simfl.scenario.draws import Draws; load_federated_data(data, Draws(0, 10));"
        "print({'pandas', 'pooch', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_folder_of_idx_files(load, idx_folder):
    dataset = load(source=idx_folder, samples_per_device=3).dataset
    for samples in (dataset.train, dataset.held_out):
        np.testing.assert_allclose(samples.features, np.tile(samples.labels[:, None] * 50 / 255, 4), rtol=1e-6)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "damaged"),
        (lambda content: content + b"0", "damaged"),
        (lambda content: b"<html>", "not an IDX file"),
        (lambda content: b"", "cannot read"),
        (lambda content: content[:4] + b"\xff" * 12, "limit"),
        (lambda content: content[:7] + b"\x1d" + content[8:-4], "has 29 images"),
    ],
)
def test_a_damaged_idx_file_is_named(load, idx_folder, idx_set, damage, message):
    name = "train-images-idx3-ubyte"
    (idx_folder / name).write_bytes(damage(idx_set[name]))
    with pytest.raises(InputError, match=f"(?=.*{name}).*{message}"):
        load(source=idx_folder)


def test_a_missing_idx_file_is_named(load, idx_folder):
    (idx_folder / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(InputError, match="no file of test labels"):
        load(source=idx_folder)


def test_each_device_is_one_writer(load):
    data = load(partition="writers", classes="none")
    with np.load(WRITERS_FILE) as arrays:
        writers = arrays["train"]
    for rows in np.split(data.rows, data.offsets[1:-1]):
        assert rows.tolist() == np.flatnonzero(writers == writers[rows[0]]).tolist()
    assert len(set(writers[data.rows])) == 10
    assert set(data.rows) != set(load(partition="writers", classes="none", seed=1).rows)
    assert len(load(devices=539, partition="writers", classes="none").rows) == 60_000
    assert set(load(partition="writers", evaluate_on="validation").held_out_owners) == set(range(-1, 10))
    with pytest.raises(InputError, match="539 writers"):
        load(devices=540, partition="writers")
    with pytest.raises(InputError, match="device_column"):
        load(source="fashion-mnist", partition="writers")


def test_the_shipped_writers_are_those_of_qmnist(outside_data):
    with np.load(WRITERS_FILE) as shipped, np.load(outside_data("mnist-writers") / "writers.npz") as published:
        np.testing.assert_array_equal(shipped["train"], published["train"])


def test_the_paper_keeps_its_equal_mix_for_its_own_data():
    assert read_scenario("esqfl").data.mean_mix == "equal"
    assert read_scenario("esqfl", {"data.source": "synthetic"}).data.mean_mix == "data"


def test_the_synthetic_sets_follow_their_definition(load):
    data = load(devices=30, source="synthetic", beta=3)
    devices = np.split(data.dataset.train.features[data.rows], data.offsets[1:-1])
    centred = np.concatenate([features - features.mean(axis=0) for features in devices])
    np.testing.assert_allclose(centred.var(axis=0), np.arange(1, 61) ** -1.2, rtol=0.08)
    assert np.std([features.mean() for features in devices]) == pytest.approx(3, rel=0.3)
    sizes = np.diff(data.offsets)
    assert sizes.min() >= 45
    np.testing.assert_allclose(np.bincount(data.held_out_owners), sizes / 9, atol=1.2)
    assert np.diff(load(devices=5, source="synthetic").offsets).tolist() == sizes[:5].tolist()
    assert np.abs(load(devices=30, source="synthetic-iid").dataset.train.features.mean(axis=0)).max() < 0.05
