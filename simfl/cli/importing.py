"""Importing large libraries without the garbage collector, which would walk their objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Hide all that exists by the end of the block from the collector, which then also skips it at exit.

    Load no user's code before or in the block: a file that it left open might never be flushed.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
