"""The limits that Docker, Kubernetes or Slurm set on this process, through control groups."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def cpu_quota() -> float | None:
    """In cores. Threads beyond it are throttled."""
    quotas = []
    for folder in _folders("cpu"):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (folder / "cpu.max").read_text().split()
            quotas.append(int(quota) / int(period))
        with contextlib.suppress(OSError, ValueError):
            quotas.append(
                _number(folder, "cpu.cfs_quota_us") / _number(folder, "cpu.cfs_period_us")
            )
    return min((each for each in quotas if each > 0), default=None)


def free_memory() -> int | None:
    """Cached files do not count as used, since the system drops them when it needs the room."""
    free = []
    for folder in _folders("memory"):
        for limit, used in (("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")):
            with contextlib.suppress(OSError, ValueError, KeyError):
                counters = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                free.append(_number(folder, limit) - int(counters[used]))
    return min(free, default=None)


def _folders(controller: str) -> Iterator[Path]:
    """The process's own group and all above it, in version 2 and in version 1."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            top = _GROUPS / controller if controllers else _GROUPS
            own = Path(group.lstrip("/"))
            yield from (top / each for each in (own, *own.parents))


def _number(folder: Path, name: str) -> int:
    return int((folder / name).read_text())
