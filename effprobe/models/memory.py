"""Refuses what would not fit in memory, before any of it is allocated."""

from effprobe import containers
from effprobe.errors import UsageError

_ALWAYS_FITS = 2**26


def free_bytes() -> int:
    """In a container, the host's figure can be far more than this process may take."""
    import psutil

    free, allowed = int(psutil.virtual_memory().available), containers.free_memory()
    return free if allowed is None else min(free, allowed)


def require_memory(size: int, what: str, remedy: str = "Use a smaller input or batch.") -> None:
    if size <= _ALWAYS_FITS:
        return
    free = free_bytes()
    if size > free:
        raise UsageError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )
