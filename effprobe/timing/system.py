"""Refinements that only Linux offers. Other systems lose these and nothing else."""

import ctypes
import gc
import os
import platform
import sys
from pathlib import Path
from typing import Literal

import psutil

Allocator = Literal["pinned", "system"]

# Forked workers share the supervisor's imports. Elsewhere fork is missing or unsafe.
START_METHOD: Literal["fork", "spawn"] = "fork" if sys.platform == "linux" else "spawn"

# Both are needed: either alone can be worse than neither.
_PINNING = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def available_allocator(wanted: Allocator) -> Allocator:
    return wanted if platform.libc_ver()[0] == "glibc" else "system"


def allocator_environment(allocator: Allocator) -> dict[str, str]:
    """Stop glibc from returning freed memory, whose page faults look like memory access cost."""
    if allocator == "system":
        return {}
    # Fast bins keep scraps between freed tensors, so that new tensors keep landing in memory that
    # the caches have not seen.
    tunables = filter(None, [os.environ.get("GLIBC_TUNABLES"), "glibc.malloc.mxfast=0"])
    return _PINNING | {"GLIBC_TUNABLES": ":".join(tunables)}


def pinning_command() -> str:
    return " ".join(f"{name}={value}" for name, value in _PINNING.items())


def keep_freed_memory() -> None:
    """Pins this process's own allocator, for good."""
    if available_allocator("pinned") == "pinned":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, -1)


def page_faults() -> int | None:
    if sys.platform != "linux":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def restart_peak_memory() -> int | None:
    """Hands freed memory back, so that it is not counted. Returns the bytes that are in use."""
    if sys.platform != "linux":
        return None
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:  # some sandboxes
        return None
    return peak_memory()


def peak_memory() -> int:
    """Without the code of libraries, which all processes share."""
    status = Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return peak - sum(x.rss for x in psutil.Process().memory_maps() if ".so" in x.path)
