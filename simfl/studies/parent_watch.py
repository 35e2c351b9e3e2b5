"""Ties a worker's life to its parent's. It imports little, so that it takes effect as soon as a worker starts."""

import os
import signal
import threading
import time
from contextlib import suppress

import psutil


def end_with_parent(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it, so that no orphan keeps a run's folder locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)
