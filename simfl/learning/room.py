"""Refusing a run whose arrays would outgrow the memory, before it has spent hours finding that out."""

from simfl.errors import InputError

ALWAYS_ROOM_BYTES = 2**26


def check_room(needed_bytes: int, cause: str) -> None:
    """Allow three quarters of the memory that is free, as jobs in flight and checkpoints need some too."""
    if needed_bytes <= ALWAYS_ROOM_BYTES:
        return
    import psutil

    if needed_bytes > (allowed := 0.75 * psutil.virtual_memory().available):
        raise InputError(
            f"{cause}. That is {needed_bytes / 1e9:,.1f} GB, and this machine has room for {allowed / 1e9:,.1f} GB. "
            "Use fewer devices or a smaller model"
        )
