"""One thread for each library's arithmetic, because the order of a sum depends on the number of threads."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

_releases: ContextVar[ExitStack] = ContextVar("releases")
_torch_is_held = ContextVar("torch_is_held", default=False)


@contextmanager
def holding_torch() -> Iterator[None]:
    """Let a `hold_torch` within last to the end of this block. Each change of threads empties torch's caches."""
    with ExitStack() as releases:
        if _releases.get(None) is None:
            releases.callback(_releases.reset, _releases.set(releases))
        yield


def hold_torch() -> None:
    """Keep torch on one thread until the outermost `holding_torch` ends."""
    if _torch_is_held.get():
        return
    import torch

    # This thread may be under a limit on OpenMP, which torch would report as its own setting. A new one is not.
    with ThreadPoolExecutor(1) as elsewhere:
        threads = elsewhere.submit(torch.get_num_threads).result()
    releases = _releases.get()
    releases.callback(torch.set_num_threads, threads)
    releases.callback(_torch_is_held.reset, _torch_is_held.set(True))
    torch.get_num_threads()  # The first question in a thread resets its count, so it must come before ours.
    torch.set_num_threads(1)
