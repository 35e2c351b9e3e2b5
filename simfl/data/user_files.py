"""A user's own samples, in a table or a .npz file."""

import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.records import Parts, Records
from simfl.errors import InputError, Notice
from simfl.scenario.sections.data import TABLE_ENDINGS, Data

if TYPE_CHECKING:
    from simfl.io.table_reader import Table

_LABEL_NAMES = ("label", "labels", "target", "class", "y")
_FEATURE_NAMES = ("x", "features", "data", "images")
_NAME_THE_LABELS = ". Name the labels in data.label_column"
_ID_NAMES = ("id", "index", "idx")
_SAVED_INDEX = r"Unnamed: [0-9.]+"
"""What pandas calls a nameless index that it has read back."""
_LARGEST = float(np.finfo(np.float32).max)


def read_user_files(settings: Data) -> Parts:
    """The samples in `data.source` and, if set, `data.test_source`."""
    files = [Path(name) for name in (settings.source, settings.test_source) if name]
    parts = _read_files(files, settings)
    if parts.test and np.array_equal(parts.train.features, parts.test.features):
        warnings.warn(f"{files[-1]}: the test samples are the training samples", Notice, stacklevel=2)
    return parts


def _read_files(files: list[Path], settings: Data) -> Parts:
    if all(file.suffix.lower() in TABLE_ENDINGS for file in files):
        return _read_tables(files, settings)
    if all(file.suffix.lower() == ".npz" for file in files):
        return _read_archives(files, settings)
    raise InputError(
        f"cannot read {' with '.join(map(str, files))}: a data set is a folder of IDX files, .npz files, or "
        f"tables ({', '.join(TABLE_ENDINGS)})"
    )


def _label_names(settings: Data) -> tuple[str, ...]:
    return (settings.label_column,) if settings.label_column else _LABEL_NAMES


def _label_column(table: "Table", settings: Data, left_out: set[int | None]) -> int:
    if settings.label_column:
        return _column(table, settings.label_column)
    # Beside x or z, y is a coordinate.
    names = set(_LABEL_NAMES) - ({"y"} if {"x", "z"} & set(table.keys) else set())
    found = [column for column, key in enumerate(table.keys) if key in names and column not in left_out]
    if len(found) != 1:
        listed = " or ".join(repr(table.names[column]) for column in found)
        doubt = f"the labels could be {listed}" if found else "no column is clearly the labels"
        raise InputError(f"{table.file}: {doubt}{_NAME_THE_LABELS}")
    return found[0]


def _column(table: "Table", name: str) -> int:
    """The exact name comes first, as only punctuation tells x+ from x-."""
    return table.names.index(name) if table.names.count(name) == 1 else table.require(name)


def _warn_of_an_id(table: "Table", column: int, values: NDArray[np.float64]) -> None:
    """In a file that is or was sorted by label, a row number gives the answer away."""
    distinct = len(values) > 20 and len(np.unique(values)) == len(values) and (values % 1 == 0).all()
    if distinct or table.keys[column] in _ID_NAMES:
        place = f"{table.file}: column {table.names[column]!r}"
        warnings.warn(f"{place} looks like an ID; if so, list it in data.ignore_columns", Notice, stacklevel=2)


def _read_tables(files: list[Path], settings: Data) -> Parts:
    from simfl.io.table_reader import FLAGS, read_table  # Only tables pay for importing pandas.

    label_names, device = _label_names(settings), settings.device_column
    hint = "" if settings.label_column else _NAME_THE_LABELS
    train, *test = (read_table(file, label_names, as_text=[*label_names, device or ""], hint=hint) for file in files)
    owner = _column(train, device) if device else None
    left_out = {owner, *(_column(train, name) for name in settings.ignore_columns)}
    label = _label_column(train, settings, left_out)
    left_out |= {label, *(column for column, name in enumerate(train.names) if re.fullmatch(_SAVED_INDEX, name))}
    columns = [column for column in range(len(train.names)) if column not in left_out]
    if not columns:
        raise InputError(f"{train.file} has no column of features")

    def feature(table: "Table", column: int) -> NDArray[Any]:
        if str(table.cells.iat[0, column]).strip().lower() in FLAGS:
            flags = np.char.lower(table.text(column))
            table.refuse(column, ~np.isin(flags, FLAGS), "true or false is needed, as in the first row")
            return flags == "true"
        values = table.numbers(column, hint=". If this is not a feature, list it in data.ignore_columns")
        table.refuse(column, np.abs(values) > _LARGEST, "it is too large for single precision")
        if table is train:
            _warn_of_an_id(table, column, values)
        return values

    def records(table: "Table") -> Records:
        def place(column: int) -> int:
            return column if table.names == train.names else _column(table, train.names[column])

        features = np.array([feature(table, place(column)) for column in columns], dtype=float).T
        labels = table.text(place(label))
        return Records(features, labels, None if owner is None or table is not train else table.text(owner))

    return Parts(records(train), records(test[0]) if test else None)


def _read_archives(files: list[Path], settings: Data) -> Parts:
    """Arrays x and y, or x_train, y_train, x_test and y_test as Keras saves them."""
    first, *second = map(_Archive, files)
    label_names = _label_names(settings)
    part = "train" if first.find(_FEATURE_NAMES, "train") else ""
    train = first.records(part, label_names, settings.device_column)
    last = second[0] if second else first
    test_part = "test" if last.find(_FEATURE_NAMES, "test") else ""
    if not (second or test_part):
        return Parts(train, None)
    test = last.records(test_part, label_names)
    types = train.features.dtype, test.features.dtype
    if np.uint8 in types and any(kind.kind == "f" for kind in types):
        raise InputError(
            f"{last.file}: training features are {types[0]} but test features are {types[1]}, so they may be on "
            "different scales. Save both alike"
        )
    return Parts(train, test)


class _Archive:
    """A .npz file, whose arrays are found by name in any letter case, and are never unpickled."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            with zipfile.ZipFile(file) as archive:
                self._members = {Path(member).stem.lower(): member for member in archive.namelist()}
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {file} as .npz: {error}") from None

    def find(self, names: tuple[str, ...], part: str) -> str | None:
        spellings = (f"{a}_{b}".strip("_").lower() for name in names for a, b in ((name, part), (part, name)))
        return next((spelling for spelling in spellings if spelling in self._members), None)

    def records(self, part: str, label_names: tuple[str, ...], device: str | None = None) -> Records:
        features = self._array(_FEATURE_NAMES, part)
        if features.dtype.kind not in "biuf" or not features.ndim or not features.size:
            raise InputError(f"{self.file}: features must be numbers, not {features.dtype} {features.shape}")
        if features.dtype.kind == "f":
            faulty = ~(np.abs(features) <= np.float32(_LARGEST)).reshape(len(features), -1).all(axis=1)
            if faulty.any():
                raise InputError(f"{self.file}: sample {faulty.argmax()} has a feature that is not finite")
        if len(found := [name for label in label_names if (name := self.find((label,), part))]) > 1:
            raise InputError(f"{self.file}: the labels could be {' or '.join(map(repr, found))}{_NAME_THE_LABELS}")
        owners = self._per_sample((device,), part, len(features)) if device else None
        return Records(features, self._per_sample(label_names, part, len(features)), owners)

    def _per_sample(self, names: tuple[str, ...], part: str, count: int) -> NDArray[Any]:
        values = self._array(names, part)
        if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biufSU":
            raise InputError(
                f"{self.file}: array {self.find(names, part)!r} is {values.dtype} of shape {values.shape}; "
                f"it needs one number or text for each of the {count} samples (not one-hot rows)"
            )
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"{self.file}: array {self.find(names, part)!r} holds NaN or infinity")
        return np.char.decode(values.ravel(), errors="replace") if values.dtype.kind == "S" else values.ravel()

    def _array(self, names: tuple[str, ...], part: str) -> NDArray[Any]:
        if (name := self.find(names, part)) is None:
            wanted = " or ".join(f"{name}_{part}".strip("_") for name in names)
            raise InputError(f"{self.file} has no array {wanted}; it has {', '.join(self._members) or 'none'}")
        try:
            with zipfile.ZipFile(self.file) as archive:
                if archive.getinfo(self._members[name]).file_size > limits.DATA_BYTES:
                    raise ValueError(f"it is larger than the limit of {limits.DATA_BYTES // 2**30} GiB")
                with archive.open(self._members[name]) as stream:
                    return np.lib.format.read_array(stream, allow_pickle=False)
        except (OSError, ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            hint = ". Save text with dtype=str, not as objects" if "pickle" in str(error) else ""
            raise InputError(f"cannot read array {name!r} of {self.file}: {error}{hint}") from None
