"""Lets the runs on one machine know of each other, since each would disturb the others' timings."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import filelock

from effprobe.backends.cache import digest
from effprobe.errors import CannotRun, UsageError

# A waiting run must not be what disturbs the other.
_POLL_S = 1.0


@contextmanager
def timing() -> Iterator[list[str]]:
    """Waits for any other timing. Training can take days, so it yields a notice of that instead."""
    with _turn():
        marks = _lock_file().parent.glob(f"{_lock_file().name}.training-*")
        busy = any(not _is_free(mark) for mark in marks)
        notice = "effprobe train was running on this machine, which disturbs timings."
        if busy:
            print(notice.replace("was", "is"), file=sys.stderr)
        yield [notice] * busy


@contextmanager
def training_in(folder: Path) -> Iterator[None]:
    mark = filelock.FileLock(f"{_lock_file()}.training-{digest(folder.resolve())}")
    with _turn():
        try:
            held = mark.acquire(blocking=False)
        except filelock.Timeout:
            raise UsageError(f"Another run is training in {folder}. Let it finish.") from None
    with held:
        yield


def _lock_file() -> Path:
    """Not in the cache, which the machines of a cluster may share."""
    usual = Path(tempfile.gettempdir(), f"effprobe-{digest(Path.home())[:8]}.lock")
    return Path(os.environ.get("EFFPROBE_LOCK") or usual)


def _is_free(path: Path) -> bool:
    try:
        with filelock.FileLock(path, timeout=0):
            return True
    except filelock.Timeout:
        return False


def _turn() -> AbstractContextManager[object]:
    lock = filelock.FileLock(_lock_file())
    try:
        return lock.acquire(blocking=False)
    except filelock.Timeout:
        print(
            "Another effprobe run is timing on this machine, and each would disturb the other. "
            "Waiting for it to finish.",
            file=sys.stderr,
        )
        return lock.acquire(poll_interval=_POLL_S)
    except OSError as error:
        raise CannotRun(
            f"Cannot lock {lock.lock_file}: {error.strerror}. Set EFFPROBE_LOCK to another file."
        ) from None
