"""Temporary folders. Those of a run that was killed are removed by the next run."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

_PREFIX, _IN_USE = "effprobe-", ".in-use"


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_IN_USE}"):
        # The system lets go of a lock when its process dies. Another user's is not ours to open.
        with contextlib.suppress(OSError), filelock.FileLock(mark.with_suffix(".lock"), timeout=0):
            shutil.rmtree(mark.parent, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        mark = Path(name, _IN_USE)
        with filelock.FileLock(mark.with_suffix(".lock")):
            mark.touch()  # only now, so that no other run finds it unlocked
            yield Path(name)
