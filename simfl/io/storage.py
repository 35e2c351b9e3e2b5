"""Files that appear whole or not at all, and the folder for what can be rebuilt."""

import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs

from simfl.errors import InputError


class NewerFormatError(InputError):
    """A stored file that is sound, but was written by a later simfl."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes `path` only once it is complete and on disk."""
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def home_expanded(path: str | os.PathLike[str]) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, this leaves the name of an unknown user as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def unused_path(folder: Path, stem: str, suffix: str = "") -> Path:
    """Give the first of stem-1, stem-2 and so on that the folder lacks."""
    paths = (folder / f"{stem}-{number}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def remove_drafts(folder: Path) -> None:
    """Clear what a killed process left half written."""
    for draft in folder.rglob(f".{'[0-9a-f]' * 8}.*.*"):
        draft.unlink()


def cache_folder(topic: str) -> Path:
    """Give a writable folder under `SIMFL_CACHE` or the user's cache; a temporary one where those are read-only."""
    folder = home_expanded(os.environ.get("SIMFL_CACHE") or platformdirs.user_cache_dir("simfl")) / topic
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(_scratch().name) / topic
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="simfl-")


def check_format_version(file: Path, found: object, supported: int) -> None:
    """Refuse a stored file that is damaged, or was written by a later simfl."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{file} is damaged: its format version is {found!r}")
    if found > supported:
        raise NewerFormatError(
            f"{file} has format version {found}, and this simfl reads up to {supported}; upgrade simfl to open it"
        )


def check_unused(folder: Path) -> None:
    """Refuse a place for new results that holds anything but hidden files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    if folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise InputError(f"{folder} is not empty, and simfl does not overwrite results; name a new folder")
