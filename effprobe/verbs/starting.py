"""Where a verb has checked all that it was given, and starts to work."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path

import filelock

from effprobe.backends.cache import digest
from effprobe.errors import CannotRun
from effprobe.report.progress import progress_bar
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings

_REHEARSING = ContextVar("rehearsing", default=False)
# A waiting run must not be what disturbs the other.
_POLL_S = 1.0


class _Rehearsed(Exception):
    pass


@contextmanager
def started(
    settings: Settings,
    imports: tuple[Iterable[str], Iterable[str]],
    destination: Path | None,
    *,
    progress: bool,
) -> Iterator[Engine]:
    """`imports` are the backends and the libraries that its workers need."""
    if _REHEARSING.get():
        raise _Rehearsed
    with (
        _turn(),
        progress_bar(shown=progress) as on_progress,
        Engine(settings, on_progress, *imports) as engine,
    ):
        # The supervisor takes seconds to import the runtimes, so do our own imports now.
        for name in ("scipy.stats", "pandas", *["matplotlib.figure"] * bool(destination)):
            import_module(name)
        yield engine


@contextmanager
def rehearsal() -> Iterator[None]:
    """A verb that is called in here makes its checks, and leaves the block instead of starting."""
    before = _REHEARSING.set(True)
    try:
        with suppress(_Rehearsed):
            yield
    finally:
        _REHEARSING.reset(before)


@contextmanager
def _turn() -> Iterator[None]:
    """Not in the cache, which the machines of a cluster may share."""
    usual = Path(tempfile.gettempdir(), f"effprobe-{digest(Path.home())[:8]}.lock")
    lock = filelock.FileLock(os.environ.get("EFFPROBE_LOCK") or usual)
    try:
        held = lock.acquire(blocking=False)
    except filelock.Timeout:
        print(
            "Another effprobe run is timing on this machine, and each would disturb the other. "
            "Waiting for it to finish.",
            file=sys.stderr,
        )
        held = lock.acquire(poll_interval=_POLL_S)
    except OSError as error:
        raise CannotRun(
            f"Cannot lock {lock.lock_file}: {error.strerror}. Set EFFPROBE_LOCK to another file."
        ) from None
    with held:
        yield
