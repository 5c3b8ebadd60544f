"""Refinements that only Linux and glibc offer. Other systems lose these and nothing else."""

import ctypes
import gc
import os
import platform
import re
import sys
from pathlib import Path
from typing import Literal

from effprobe import containers

ON_LINUX = sys.platform == "linux"

Allocator = Literal["pinned", "system"]

# Both are needed: either alone can be worse than neither.
_PINNING = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_CPU_INFO = Path("/proc/cpuinfo")


def start_method() -> Literal["fork", "spawn"]:
    """Forked workers share the supervisor's imports. Elsewhere fork is missing or unsafe."""
    return "fork" if ON_LINUX else "spawn"


def has_glibc() -> bool:
    return ON_LINUX and platform.libc_ver()[0] == "glibc"


def usable_cpus() -> int:
    """Whole cores that this process can keep busy."""
    cores = len(os.sched_getaffinity(0)) if ON_LINUX else os.cpu_count() or 1
    return max(min(cores, int(containers.cpu_quota() or cores)), 1)


def cpu_name() -> str | None:
    """Linux on Arm gives only the numbers of the core's maker and design."""
    facts = cpu_facts()
    if "CPU part" in facts and "model name" not in facts:
        return f"Arm CPU {facts.get('CPU implementer')}:{facts['CPU part']}"
    return facts.get("model name")


def cpu_facts() -> dict[str, str]:
    """What tells one design from another. A virtual machine's name for it often does not."""
    text = _CPU_INFO.read_text() if ON_LINUX else ""
    found = {}
    for name in ("model name", "cpu family", "model", "CPU implementer", "CPU part"):
        if values := re.findall(rf"^{name}\s*: (.+)", text, re.MULTILINE):
            found[name] = "+".join(dict.fromkeys(values))  # big and little cores differ
    return found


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
