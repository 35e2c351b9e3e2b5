import json

import numpy as np
import pytest

from simfl.data import load_federated_data
from simfl.errors import InputError
from simfl.scenario import read_scenario
from simfl.scenario.draws import Draws

ANN = {"x": [[1, 0.5], [2, 0.5], [3, 0.5], [4, 0.5]], "y": [0.0, 1.0, 0.0, 1.0]}
BO = {"x": [[5, 0.5], [6, 0.5]], "y": [1.0, 0.0]}


def write(file, **users):
    file.parent.mkdir(parents=True, exist_ok=True)
    counts = [len(user["y"]) for user in users.values()]
    file.write_text(json.dumps({"users": list(users), "num_samples": counts, "user_data": users}))
    return file


def test_a_folder_with_its_users_as_devices(load, tmp_path):
    write(tmp_path / "train/a.json", bo=BO)
    write(tmp_path / "train/b.json", ann=ANN)
    write(tmp_path / "test/a.json", bo=BO, cy=BO, ann={"x": [], "y": []})
    data = load(devices=2, source=tmp_path, scaling="none")
    assert data.dataset.train.features[data.rows].tolist() == ANN["x"] + BO["x"]
    assert data.dataset.train.labels[data.rows].tolist() == ANN["y"] + BO["y"]
    assert (data.offsets.tolist(), data.held_out_owners.tolist()) == ([0, 4, 6], [1, 1, -1, -1])
    write(tmp_path / "train/c.json", cy=BO)
    with pytest.raises(InputError, match=r"names 3 devices, but devices\.count is 2"):
        load(devices=2, source=tmp_path, scaling="none")


def test_a_file_of_next_characters(load, tmp_path):
    lines = {"x": ["To", "be", "or", "no"] * 5, "y": [" ", "?", "A", "a"] * 5}
    dataset = load(devices=1, source=write(tmp_path / "plays.json", hamlet=lines)).dataset.as_tokens()
    assert dataset.class_names == (" ", "?", "A", "a")
    assert ["".join(map(chr, row)) for row in dataset.held_out.features[np.argsort(dataset.held_out.labels)]] == lines[
        "x"
    ][:4]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[1]", "lacks the layout"),
        ({"users": ["a"], "user_data": {}}, "lacks 'a'"),
        ({"users": [], "user_data": {}}, "no samples"),
        ({"users": ["a", "a"], "user_data": {"a": BO}}, "twice"),
        ({"users": ["a"], "num_samples": [3], "user_data": {"a": BO}}, "num_samples"),
        ({"users": ["a"], "user_data": {"a": BO | {"x": [[1], [1, 2]]}}}, "user 'a'.*differ in length"),
        ({"users": ["a"], "user_data": {"a": BO | {"x": [[1], [None]]}}}, "must be numbers"),
        ({"users": ["a"], "user_data": {"a": BO | {"y": [1]}}}, "for each sample"),
    ],
)
def test_faults(load, tmp_path, content, message):
    (file := tmp_path / "d.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match=f"d.json.*{message}"):
        load(source=file)


@pytest.mark.filterwarnings("error::simfl.Notice")
def test_names_and_a_test_source_apply_to_a_folder(tmp_path):
    write(tmp_path / "set/train/a.json", ann=ANN, bo=BO)
    write(tmp_path / "set/test/a.json", ann=ANN)
    keys = {"source": tmp_path / "set", "test_source": write(tmp_path / "other.json", bo=BO), "scaling": "none"}
    scenario = read_scenario({"data": keys, "devices": {"count": 2, "names": ["bo", "ann"]}})
    data = load_federated_data(scenario.data, Draws(0, 2), scenario.devices.names)
    assert (data.offsets.tolist(), data.dataset.held_out.features.tolist()) == ([0, 2, 6], BO["x"])
