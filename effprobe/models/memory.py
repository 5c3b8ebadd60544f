"""Refuses what would not fit in memory, before any of it is allocated."""

import contextlib
from pathlib import Path

from effprobe.errors import UsageError

_ALWAYS_FITS = 2**26
_CONTAINER = Path("/sys/fs/cgroup")


def free_bytes() -> int:
    """In a container, the host's figure can be far more than this process may take."""
    import psutil

    free = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # no container, or no limit
        limit = int((_CONTAINER / "memory.max").read_text())
        counters = dict(map(str.split, (_CONTAINER / "memory.stat").read_text().splitlines()))
        free = min(free, limit - int(counters["anon"]))
    return free


def require_memory(size: int, what: str, remedy: str = "Use a smaller input or batch.") -> None:
    if size <= _ALWAYS_FITS:
        return
    free = free_bytes()
    if size > free:
        raise UsageError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )
