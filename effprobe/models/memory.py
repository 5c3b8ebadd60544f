"""Refuses what would not fit in memory, before any of it is allocated."""

from effprobe.errors import UsageError

_ALWAYS_FITS = 2**26


def require_memory(size: int, what: str, remedy: str = "Use a smaller input or batch.") -> None:
    if size <= _ALWAYS_FITS:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > free:
        raise UsageError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )
