"""Pictures, pages and exports: written whole, and never over a user's file unless asked."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from simfl.errors import InputError
from simfl.io.storage import replacing


def check_free(paths: Iterable[Path], force: bool) -> None:
    """Refuse, before any work, names that are taken."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder; name a file")
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another name, or replace it with --force (force=True)")


@contextmanager
def writing(path: Path, force: bool) -> Iterator[Path]:
    """Yield a draft that becomes `path`, in a folder that is made if need be."""
    check_free([path], force)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
