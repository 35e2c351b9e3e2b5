import gzip
import struct

import numpy as np
import pytest

from simfl.data import load_federated_data, loading
from simfl.scenario import read_scenario
from simfl.scenario.draws import Draws


@pytest.fixture
def load():
    """Load the default scenario's data, with `data.` keys given by their leaf."""

    def load(devices=10, seed=0, **keys):
        overrides = {f"data.{name}": value for name, value in keys.items()}
        scenario = read_scenario("default", {"devices.count": devices, "seed": seed, **overrides})
        return load_federated_data(scenario.data, Draws(seed, devices))

    loading._prepared.cache_clear()
    yield load
    loading._prepared.cache_clear()


@pytest.fixture
def idx_set():
    """The four files of a tiny set, by name. Each pixel of an image is 50 times its label."""

    def pack(array):
        return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype("u1").tobytes()

    files = {}
    for part, count in (("train", 30), ("t10k", 9)):
        labels = np.arange(count) % 3
        files[f"{part}-images-idx3-ubyte"] = pack(50 * labels[:, None, None] * np.ones((1, 2, 2)))
        files[f"{part}-labels-idx1-ubyte"] = pack(labels)
    return files


@pytest.fixture
def idx_folder(tmp_path, idx_set):
    folder = tmp_path / "tiny"
    folder.mkdir()
    for name, content in idx_set.items():
        (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder
