from functools import partial

import numpy as np
import pandas as pd
import pytest

from simfl.errors import InputError, Notice
from simfl.scenario import read_scenario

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
        (FRAME.assign(mass=["3 kg", "4 kg"] * 20), "categories and not as numbers"),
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
        (FRAME.replace(3.0, "3.o"), {}, "row 4, column 'size' holds '3.o'.*text_columns"),
        (FRAME.assign(name=[f"n{row}" for row in ROWS]), {}, "column 'name' holds 'n0'.*ignore_columns"),
        (FRAME.assign(mass=[f"{row} kg" for row in ROWS]), {}, "'0 kg'.*numbers with a unit"),
        (FRAME.assign(hue=["Red", *["red"] * 39]), {}, "row 3, column 'hue' holds 'red'.*'Red'"),
        (FRAME.assign(label=ROWS % 13 / 10), {}, "13 different labels.*regression target"),
        (FRAME.assign(label=ROWS % 22 + 30), {}, "regression target"),
        (FRAME.assign(user=["Ann", "ann"] * 20), {"device_column": "user"}, "'Ann' and 'ann'"),
        (FRAME.assign(user=["ann.", "ann"] * 20), {"device_column": "user"}, "'ann' and 'ann.'"),
        (FRAME, {"label_column": 3}, "data.header = false"),
        (FRAME, {"label_column": -1, "header": False}, "looks like a header"),
        (FRAME, {"label_column": 4, "header": False}, "columns are 0 to 3"),
        (FRAME, {"header": False}, "needs data.label_column"),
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


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("d.data", {}),
        ("d.csv.gz", {}),
        ("d.txt", {"sep": " "}),
        ("d.csv", {"sep": ";", "decimal": ","}),
        ("d.csv", {"lineterminator": ",\n"}),
    ],
)
@pytest.mark.parametrize("label_column", [3, -1, "3"])
def test_a_table_without_a_header_is_read_by_position(load, tmp_path, name, form, label_column):
    FRAME.to_csv(file := tmp_path / name, header=False, index=False, **form)
    data = load(devices=3, source=file, header=False, label_column=label_column, device_column=2, scaling="none")
    both = data.dataset.train, data.dataset.held_out
    rows = np.concatenate([np.column_stack([part.features, part.labels]) for part in both])
    assert sorted(rows.tolist()) == np.column_stack([FEATURES, ROWS % 2]).tolist()
    users = FRAME["user"].to_numpy()[(both[1].features[:, 0] / 1.5).astype(int)]
    assert np.array([2, 7, 10])[data.held_out_owners].tolist() == users.tolist()


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        ("5,3,1\n4,2,0\n", {"label_column": "3"}),
        ("5,4,1\n4,3,0\n", {"label_column": "3"}),
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n", {}),
        ("5.1,3.5,n\n4.9,3.0,y\n", {}),
    ],
)
def test_a_sample_never_becomes_the_header(load_all, tmp_path, rows, keys):
    (file := tmp_path / "d.csv").write_text(rows * 20)
    with pytest.raises(InputError, match=r"data\.header = false"):
        load_all(source=file, **keys)


def test_columns_that_pandas_numbered_are_a_header(load_all, tmp_path):
    FRAME.assign(label=ROWS % 4).set_axis(range(4), axis=1).to_csv(file := tmp_path / "d.csv", index=False)
    assert load_all(source=file, label_column="3").dataset.class_names == ("0", "1", "2", "3")


def test_text_and_gaps_are_fitted_on_the_training_file(load_all, tmp_path):
    (train := tmp_path / "train.csv").write_text("colour,size,label\nred,1,y\nblue,2,n\nred,9,y\n?,NA,n\n")
    (test := tmp_path / "test.csv").write_text("colour,size,label\nblue,,y\ngreen,500,n\n,?,n\n")
    for _ in range(2):
        with pytest.warns(Notice) as notices:
            dataset = load_all(source=train, test_source=test, scaling="none").dataset
        assert ["2 in all" in str(notices[0].message), "3 in all" in str(notices[1].message)] == [True, True]
    assert dataset.train.features.tolist() == [[0, 1, 1], [1, 0, 2], [0, 1, 9], [0, 1, 2]]
    assert dataset.held_out.features.tolist() == [[1, 0, 2], [0, 0, 500], [0, 1, 2]]


def test_numbers_can_be_named_as_categories(load_all, tmp_path):
    (file := tmp_path / "d.csv").write_text("doors,label\n" + "2,a\n4,b\n5more,a\n" * 9)
    dataset = load_all(source=file, text_columns=["doors"]).dataset
    assert set(map(tuple, dataset.train.features)) == set(map(tuple, np.eye(3)))


def test_a_test_file_with_a_class_that_training_lacks(load_all, tmp_path):
    FRAME.to_csv(train := tmp_path / "train.csv")
    FRAME.replace("cat", "ox").iloc[:3].to_csv(test := tmp_path / "other.csv")
    with pytest.raises(InputError, match=r"other\.csv.*'ox'.*data\.classes"):
        load_all(source=train, test_source=test)
    assert load_all(source=train, test_source=test, classes=["cat", "dog"]).dataset.held_out.labels.tolist() == [1]


def test_an_archive_as_medmnist_saves_it(load_all, tmp_path):
    parts = {"train": 40, "val": 6, "test": 8}
    arrays = {f"{part}_images": np.full((count, 2, 2, 3), count, np.uint8) for part, count in parts.items()}
    arrays |= {f"{part}_labels": ROWS[:count, None] % 2 for part, count in parts.items()}
    np.savez(file := tmp_path / "pathmnist.npz", **arrays)
    for evaluate_on, count in (("test", 8), ("validation", 6)):
        dataset = load_all(source=file, evaluate_on=evaluate_on).dataset
        assert (len(dataset.train.labels), dataset.shape) == (40, (2, 2, 3))
        np.testing.assert_allclose(dataset.held_out.features, np.full((count, 12), count / 255))


def test_tokens_arrive_as_they_are(load_all, tmp_path):
    tokens = np.column_stack([ROWS % 7, ROWS % 3 + 2**24])
    np.savez(file := tmp_path / "t.npz", x_train=tokens, y_train=LABELS, x_test=tokens[:2] + 1, y_test=LABELS[:2])
    dataset = load_all(source=file).dataset.as_tokens()
    assert dataset.train.features.dtype == np.int64
    assert (dataset.train.features.tolist(), dataset.held_out.features[1, 1]) == (tokens.tolist(), 2**24 + 2)
    FRAME.to_csv(file := tmp_path / "d.csv")
    with pytest.raises(InputError, match="whole number"):
        load_all(source=file).dataset.as_tokens()


@pytest.mark.parametrize("path", [r"C:\Users\someone\samples.csv", r"D:\data\x.csv", r"C:\temp\new.csv"])
def test_a_windows_path_in_double_quotes(tmp_path, path):
    (file := tmp_path / "s.toml").write_text(f'data.source = "{path}"')
    with pytest.raises(InputError, match="with / or in single quotes"):
        read_scenario(file)
