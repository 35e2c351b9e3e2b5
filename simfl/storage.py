"""Files that appear whole or not at all, and the folder for what can be rebuilt."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import platformdirs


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


def cache_folder(topic: str) -> Path:
    """A writable folder under `SIMFL_CACHE` or the user's cache; a temporary one where those are read-only."""
    folder = Path(os.environ.get("SIMFL_CACHE") or platformdirs.user_cache_dir("simfl")) / topic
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
