"""A user's samples in a .npz file."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simfl import limits
from simfl.data.records import LABEL_HINT, LABEL_NAMES, Parts, Records, check_numbers
from simfl.errors import InputError
from simfl.scenario.sections.data import Data

_FEATURE_NAMES = ("x", "features", "data", "images")


def read_archives(files: list[Path], settings: Data) -> Parts:
    """Read arrays x and y, or parts such as Keras's x_train and MedMNIST's val_images. A second file is for testing."""
    first, *second = map(_Archive, files)
    label_names = LABEL_NAMES if settings.label_column is None else (str(settings.label_column),)
    device = None if settings.device_column is None else str(settings.device_column)
    train = first.records(first.part("train") or "", label_names, device)

    def held_out(archive: _Archive, part: str | None) -> Records | None:
        if part is None:
            return None
        records = archive.records(part, label_names, device if device and archive.find((device,), part) else None)
        types = train.features.dtype, records.features.dtype
        if np.uint8 in types and any(kind.kind == "f" for kind in types):
            raise InputError(
                f"{archive.file}: training features are {types[0]} but {part or 'test'} features are {types[1]}, so "
                "they may be on different scales. Save both alike"
            )
        return records

    test = held_out(second[0], second[0].part("test") or "") if second else held_out(first, first.part("test"))
    tuning = settings.evaluate_on == "validation"
    return Parts(train, test, held_out(first, first.part("val", "valid", "validation") if tuning else None))


class _Archive:
    """A .npz file, whose arrays are found by name in any letter case, and are never unpickled."""

    def __init__(self, file: Path) -> None:
        self.file = file
        try:
            with zipfile.ZipFile(file) as archive:
                self._members = {Path(member).stem.lower(): member for member in archive.namelist()}
        except (OSError, zipfile.BadZipFile) as error:
            raise InputError(f"cannot read {file} as .npz: {error}") from None

    def part(self, *spellings: str) -> str | None:
        """Give the first of these names of a part for which the file has features."""
        return next((part for part in spellings if self.find(_FEATURE_NAMES, part)), None)

    def find(self, names: tuple[str, ...], part: str) -> str | None:
        """Find the array with one of these names, which has the part's name before or after it."""
        spellings = (f"{a}_{b}".strip("_").lower() for name in names for a, b in ((name, part), (part, name)))
        return next((spelling for spelling in spellings if spelling in self._members), None)

    def records(self, part: str, label_names: tuple[str, ...], device: str | None) -> Records:
        """Read the samples of a part, whose name is "" in a file that is not split."""
        features = self._array(_FEATURE_NAMES, part)
        check_numbers(features, str(self.file))
        if len(found := [name for label in label_names if (name := self.find((label,), part))]) > 1:
            raise InputError(f"{self.file}: the labels could be {' or '.join(map(repr, found))}{LABEL_HINT}")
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
