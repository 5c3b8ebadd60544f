"""Refinements that only Linux and glibc offer. Other systems lose these and nothing else."""

import contextlib
import ctypes
import gc
import os
import platform
import re
import sys
from pathlib import Path
from typing import Literal

ON_LINUX = sys.platform == "linux"

Allocator = Literal["pinned", "system"]

# Both are needed: either alone can be worse than neither.
_PINNING = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_CONTAINER = Path("/sys/fs/cgroup")


def start_method() -> Literal["fork", "spawn"]:
    """Forked workers share the supervisor's imports. Elsewhere fork is missing or unsafe."""
    return "fork" if ON_LINUX else "spawn"


def has_glibc() -> bool:
    return ON_LINUX and platform.libc_ver()[0] == "glibc"


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if ON_LINUX else os.cpu_count() or 1


def cpu_name() -> str | None:
    found = ON_LINUX and re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else None


def free_in_container() -> int | None:
    with contextlib.suppress(OSError, ValueError):  # no container, or no limit
        if ON_LINUX:
            limit = int((_CONTAINER / "memory.max").read_text())
            counters = dict(map(str.split, (_CONTAINER / "memory.stat").read_text().splitlines()))
            return limit - int(counters["anon"])
    return None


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
    if has_glibc():
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, -1)


def page_faults() -> int | None:
    if not ON_LINUX:
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def restart_peak_memory() -> int | None:
    """Hands freed memory back, so that it is not counted. Returns the bytes that are in use."""
    if not ON_LINUX:
        return None
    gc.collect()
    if has_glibc():
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:  # some sandboxes
        return None
    return peak_memory()


def peak_memory() -> int:
    """Without the code of libraries, which all processes share.

    A mapped file of weights counts in full: other inputs would read the rest of it.
    """
    import psutil

    status = Path("/proc/self/status").read_text()
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    for mapped in psutil.Process().memory_maps():
        if re.search(r"\.so(\.|$)", mapped.path):
            peak -= mapped.rss
        elif os.path.isfile(mapped.path):  # noqa: PTH113
            peak += mapped.size - mapped.rss
    return peak
