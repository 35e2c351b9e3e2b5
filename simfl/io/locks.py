"""Locks between processes, which also work on file systems without `flock`, such as some NFS and Lustre mounts."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from simfl.errors import InputError


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep every other simfl process out of a results folder. The hold ends with the process, however it dies."""
    from filelock import Timeout

    try:
        # A soft lock may need a second try, once it has cleared the mark of a holder that died.
        held = _acquire(folder / ".lock", 0, 0.3)
    except Timeout as error:
        # A soft lock cannot tell whether a process on another machine still lives.
        is_soft = error.lock_file.endswith("-soft")
        hint = f". If none is running on any machine, delete {error.lock_file}" if is_soft else ""
        raise InputError(f"{folder} is in use by another simfl process{hint}") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    with held:
        yield


def taking_turns(file: Path, longest_s: float) -> AbstractContextManager[Any]:
    """Wait for a turn at a cache. A soft lock that stays held for `longest_s` was left by a process that died."""
    from filelock import Timeout

    while True:
        try:
            return _acquire(file, -1, longest_s)
        except Timeout as error:
            Path(error.lock_file).unlink(missing_ok=True)


def _acquire(file: Path, wait_s: float, soft_wait_s: float) -> AbstractContextManager[Any]:
    """Take the system's lock or, where that fails, a soft one: a file that names its holder."""
    from filelock import FileLock, SoftFileLock, Timeout

    try:
        return FileLock(file).acquire(wait_s)
    except Timeout:
        raise
    except (OSError, NotImplementedError):
        return SoftFileLock(f"{file}-soft").acquire(soft_wait_s)
