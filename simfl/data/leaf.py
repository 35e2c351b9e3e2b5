"""LEAF's JSON, in which FEMNIST, Shakespeare and FedProx's sets are published. Its users become devices."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from simfl import limits
from simfl.data.features import are_whole
from simfl.data.records import Parts, Records, check_numbers, code_points
from simfl.errors import InputError

_LAYOUT = 'LEAF\'s JSON has "users", and "user_data" with the lists "x" and "y" for each of them'


def read_leaf(source: Path, test_source: Path | None = None) -> Parts:
    """Read a file, a folder of files, or a folder that holds `train/` and `test/`. `test_source` replaces `test/`."""
    if (source / "train").is_dir():
        if test_source is None and (source / "test").is_dir():
            test_source = source / "test"
        source = source / "train"
    train = _read_files(source)
    # A few users may hold only some of FEMNIST's classes, and Shakespeare's include "a", "A" and "?".
    sure = train.labels.dtype.kind != "f" or are_whole(train.labels)
    return Parts(train, _read_files(test_source) if test_source else None, classes_are_sure=sure)


def _read_files(path: Path) -> Records:
    files = sorted(path.glob("[!.]*.json")) if path.is_dir() else [path]
    if sum(file.stat().st_size for file in files) > limits.DATA_BYTES:
        raise InputError(f"{path} is larger than the limit of {limits.DATA_BYTES // 2**30} GiB")
    users = [records for file in files for records in _read_file(file)]
    if not users:
        raise InputError(f"{path} has no samples. {_LAYOUT}")
    if len(shapes := {user.features.shape[1:] for user in users}) > 1:
        raise InputError(f"{path} has samples of different shapes: {' and '.join(map(str, sorted(shapes)[:2]))}")
    return Records(*(np.concatenate(arrays) for arrays in zip(*users, strict=True)))


def _read_file(file: Path) -> list[Records]:
    try:
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not valid JSON: {error}") from None
    try:
        users = [str(user) for user in content["users"]]
        samples = [(content["user_data"][user]["x"], content["user_data"][user]["y"]) for user in users]
        counts = [len(labels) for _, labels in samples]
    except (KeyError, TypeError) as error:
        raise InputError(f"{file} lacks {error if isinstance(error, KeyError) else 'the layout'}. {_LAYOUT}") from None
    if len(set(users)) < len(users):
        raise InputError(f'{file} lists a user twice in "users"')
    if content.get("num_samples", counts) != counts:
        raise InputError(f'{file}: "num_samples" does not match the lengths of the lists "y"')
    return [_records(f"{file}, user {user!r}", user, *own) for user, own in zip(users, samples, strict=True) if own[1]]


def _records(place: str, user: str, x: Any, y: Any) -> Records:
    try:
        features, labels = np.array(x), np.array(y)
    except ValueError:
        raise InputError(f"{place}: the samples differ in length") from None
    if labels.ndim != 1 or labels.dtype.kind not in "biufU" or features.shape[:1] != labels.shape:
        raise InputError(f'{place}: "y" must hold one number or text for each sample in "x"')
    if features.dtype.kind == "U" and features.ndim == 1:
        features = code_points(features)
    check_numbers(features, place)
    return Records(
        features.astype(np.float32) if features.dtype.kind == "f" else features, labels, np.full(len(y), user)
    )
