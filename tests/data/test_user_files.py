from functools import partial

import numpy as np
import pandas as pd
import pytest

from simfl.errors import InputError, Notice

ROWS = np.arange(40)
FRAME = pd.DataFrame(
    {
        "size": ROWS * 1.5,
        "flag": ROWS % 3 == 0,
        "user": np.array([10, 2, 2, 2, 7])[ROWS % 5],
        "label": np.where(ROWS % 2, "dog", "cat"),
    }
)
FEATURES, LABELS = FRAME[["size", "flag"]].to_numpy(float), FRAME["label"].to_numpy(str)
WRITERS = {
    "plain.csv": lambda file: FRAME.to_csv(file, index=False),
    "indexed.CSV": FRAME.to_csv,
    "tabs.tsv": lambda file: FRAME.astype({"flag": int}).to_csv(file, sep="\t", index=False),
    "comma.csv": lambda file: FRAME.to_csv(file, sep=";", decimal=",", index=False),
    "table.parquet": FRAME.to_parquet,
    "indexed.parquet": FRAME.set_index("user").to_parquet,
    "arrays.npz": lambda file: np.savez(file, X=FEATURES, y=LABELS.astype("S"), user=FRAME["user"]),
}


@pytest.fixture
def load_all(load):
    return partial(load, devices=2, samples_per_device="none")


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_each_device_its_own_rows(load, tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = load(devices=3, source=tmp_path / name, device_column="User", scaling="none")
    train, held_out = data.dataset.train, data.dataset.held_out
    assert data.dataset.class_names == ("cat", "dog")
    assert np.bincount(held_out.labels).tolist() == [4, 4]
    rows = (train.features[:, 0] / 1.5).astype(int)
    assert sorted([*rows, *held_out.features[:, 0] / 1.5]) == list(ROWS)
    np.testing.assert_array_equal(train.features, FEATURES[rows])
    np.testing.assert_array_equal(train.labels, rows % 2)
    users = np.split(FRAME["user"].to_numpy()[rows[data.rows]], data.offsets[1:-1])
    assert [set(part) for part in users] == [{2}, {7}, {10}]


def test_a_device_with_one_sample_keeps_it(load, tmp_path):
    FRAME.assign(user=ROWS.clip(max=20)).to_csv(file := tmp_path / "d.csv")
    assert np.diff(load(devices=21, source=file, device_column="user", test_fraction=0.4).offsets).min() == 1


def test_a_test_file_is_matched_by_column_name(load_all, tmp_path):
    FRAME.to_csv(train := tmp_path / "train.csv")
    FRAME.iloc[1:2, ::-1].to_parquet(test := tmp_path / "test.parquet")
    dataset = load_all(source=train, test_source=test, ignore_columns=["user"]).dataset
    assert len(dataset.train.labels) == 40
    np.testing.assert_allclose(dataset.held_out.features, [[1 / 39, 0]])
    assert dataset.held_out.labels.tolist() == [1]


def test_an_archive_as_keras_saves_it(load_all, tmp_path):
    images = np.full((40, 3, 3), 51, dtype=np.uint8)
    labels = np.array([10, 9] * 20)[:, None]
    np.savez(file := tmp_path / "k.npz", x_train=images, y_train=labels, x_test=images[:1], y_test=[10.0])
    dataset = load_all(source=file).dataset
    assert dataset.class_names == ("9", "10")
    assert dataset.held_out.labels.tolist() == [1]
    np.testing.assert_allclose(dataset.held_out.features, np.full((1, 9), 0.2))


def test_an_edited_file_is_read_again(load_all, tmp_path):
    FRAME.to_csv(file := tmp_path / "d.csv")
    load_all(source=file)
    FRAME.replace("dog", "hen").to_csv(file)
    assert load_all(source=file).dataset.class_names == ("cat", "hen")


def test_labels_that_differ_by_case_can_be_listed(load_all, tmp_path):
    FRAME.replace("dog", "Cat").to_csv(file := tmp_path / "d.csv")
    with pytest.raises(InputError, match="'Cat' and 'cat'"):
        load_all(source=file)
    assert load_all(source=file, classes=["cat", "Cat"]).dataset.class_names == ("cat", "Cat")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(Id=ROWS // 2), "'Id' looks like an ID"),
        (FRAME.assign(serial=ROWS * 7 % 40), "'serial' looks like an ID"),
        (FRAME.assign(label=["cta", *LABELS[1:]]), "'cta'"),
    ],
)
def test_likely_slips_get_a_notice(load_all, tmp_path, frame, message):
    frame.to_csv(file := tmp_path / "d.csv")
    with pytest.warns(Notice, match=message):
        load_all(source=file)


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (FRAME.replace(3.0, np.nan), {}, "row 4, column 'size' is empty"),
        (FRAME.assign(note="new"), {}, "column 'note' holds 'new'.*ignore_columns"),
        (FRAME.assign(label=["", *LABELS[1:]]), {}, "row 2, column 'label' is empty"),
        (FRAME.rename(columns={"label": "kind"}).replace("dog", "y"), {}, "label_column"),
        (FRAME, {"label_column": "size", "ignore_columns": ["label"]}, "40 different labels"),
        (FRAME, {"device_column": "user"}, "names 3 devices"),
        (FRAME, {"device_column": "owner"}, "no column 'owner'"),
        (FRAME, {"test_fraction": 0.001}, "too few samples"),
        (FRAME.assign(target=1), {}, "'label' or 'target'.*label_column"),
        (FRAME.set_axis(["x", "z", "y", "activity"], axis=1), {}, "label_column"),
        *((FRAME.replace("dog", word), {}, "missing value") for word in ("NA", "N/A", "?", "-", "null")),
        (FRAME[["label"]], {}, "no column of features"),
    ],
)
def test_faulty_tables(load_all, tmp_path, frame, keys, message):
    frame.to_csv(file := tmp_path / "d.csv", index=False)
    with pytest.raises(InputError, match=message):
        load_all(source=file, **keys)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": FEATURES, "y": LABELS.astype(object)}, "not as objects"),
        ({"x": FEATURES, "y": np.eye(2)[ROWS % 2]}, "one-hot"),
        ({"x": np.where(FEATURES == 3, np.nan, FEATURES), "y": LABELS}, "sample 2"),
        ({"x": FEATURES, "y": LABELS, "target": LABELS}, "label_column"),
        ({"x_train": FEATURES.astype("u1"), "y_train": LABELS, "x_test": FEATURES / 255, "y_test": LABELS}, "scales"),
        ({"a": FEATURES, "y": LABELS}, "no array x"),
        ({"x_train": FEATURES, "y_train": LABELS, "x_test": FEATURES[:2], "y_test": ["ox"] * 2}, "'ox'.*data.classes"),
        ({"x_train": FEATURES, "y_train": LABELS, "x_test": ROWS, "y_test": LABELS}, "test samples have 1"),
    ],
)
def test_faulty_archives(load_all, tmp_path, arrays, message):
    np.savez(file := tmp_path / "d.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_all(source=file)


@pytest.mark.parametrize("name", ["d.npz", "d.parquet", "d.xlsx"])
def test_a_file_of_another_kind(load_all, tmp_path, name):
    (tmp_path / name).write_text("hello")
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        load_all(source=tmp_path / name)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(**{"Unnamed: 0": ROWS * 7 % 40}),
        FRAME.set_axis(["x", "y", "z", "label"], axis=1),
        FRAME.assign(label=ROWS % 2 * 1.0),
    ],
)
def test_features_and_labels_are_told_apart(load_all, tmp_path, frame):
    frame.to_csv(file := tmp_path / "d.csv", sep=";", decimal=",", index=False)
    dataset = load_all(source=file).dataset
    assert dataset.train.features.shape[1] == 3
    assert dataset.class_names in (("cat", "dog"), ("0", "1"))


def test_a_label_y_beside_flags_is_not_a_header(load_all, tmp_path):
    FRAME[["flag", "label"]].replace("cat", "y").to_csv(file := tmp_path / "d.csv", index=False)
    assert load_all(source=file).dataset.class_names == ("dog", "y")


def test_a_word_for_no_value_is_a_class_if_listed(load_all, tmp_path):
    FRAME.replace("dog", "none").to_csv(file := tmp_path / "d.csv")
    assert load_all(source=file, classes=["none", "cat"]).dataset.class_names == ("none", "cat")


def test_test_columns_that_differ_only_in_punctuation(load_all, tmp_path):
    frame = pd.DataFrame({"x+": ROWS / 2, "x-": -ROWS / 2, "label": LABELS})
    frame.to_csv(train := tmp_path / "train.csv")
    frame.loc[2:2, ["x-", "x+", "label"]].to_csv(test := tmp_path / "test.csv")
    assert load_all(source=train, test_source=test, scaling="none").dataset.held_out.features.tolist() == [[1, -1]]


def test_testing_on_the_training_samples_gets_a_notice(load_all, tmp_path):
    FRAME.to_csv(file := tmp_path / "d.csv")
    with pytest.warns(Notice, match="are the training samples"):
        load_all(source=file, test_source=file)
