"""numba kernels, cached where simfl can write and rebuilt where the cache is damaged."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.types import unliteral

from simfl.interrupts import handled_by
from simfl.io.locks import taking_turns
from simfl.io.storage import cache_folder


class _ForgivingCache(FunctionCache):
    """numba writes an entry's index before its code, so readers and writers take turns."""

    def _lock(self) -> AbstractContextManager[Any]:
        return taking_turns(Path(self.cache_path) / ".lock", 20)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, of which stored code on numbers and arrays needs only this.
        rtsys.initialize(context)
        try:
            with self._lock():
                return self._load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError), self._lock():
            super().save_overload(signature, result)


class _Interrupt(event.Listener):
    """Remembers a Ctrl-C, and raises it when the compiler starts its next pass."""

    pressed = False

    def remember(self, *details: Any) -> None:
        self.pressed = True

    def on_start(self, started: event.Event | None = None) -> None:
        if self.pressed and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Keep Ctrl-C out of LLVM's callbacks and finalisers, where it would be lost or become another error."""
    interrupt = _Interrupt()
    try:
        with handled_by(interrupt.remember), event.install_listener("numba:run_pass", interrupt):
            yield
    finally:
        interrupt.on_start()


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
        dispatcher.compile = _stopping_cleanly()(dispatcher.compile)
        # numba would compile a kernel anew, with all that it calls, for each constant that another passes to it.
        for_types = dispatcher.get_call_template
        dispatcher.get_call_template = lambda arguments, named: for_types(tuple(map(unliteral, arguments)), named)
        return dispatcher

    return decorate
