"""numba kernels, cached where simfl can write and rebuilt where the cache is damaged."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache

from simfl.io.storage import cache_folder


class _ForgivingCache(FunctionCache):
    """numba writes an entry's index before its code, so readers and writers take turns."""

    def _lock(self) -> FileLock:
        return FileLock(Path(self.cache_path) / ".lock")

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            with self._lock():
                return super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError), self._lock():
            super().save_overload(signature, result)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like `numba.njit(cache=True)`, with NumPy's arithmetic: division by zero gives inf or NaN.

    numba notices edits to a kernel's own file only, so keep what it calls and its constants in that file.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(error_model="numpy", **options)(function)
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder("kernels"))
        try:
            dispatcher._cache = _ForgivingCache(function)
        finally:
            numba.config.CACHE_DIR = users_folder
        return dispatcher

    return decorate
