"""Where a verb has checked all that it was given, and starts to work."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module

from effprobe.backends.targets import Request
from effprobe.report.progress import progress_bar
from effprobe.system import usable_cpus
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings
from effprobe.verbs import turns

_REHEARSING = ContextVar("rehearsing", default=False)


class _Rehearsed(Exception):
    pass


@contextmanager
def started(
    settings: Settings,
    imports: tuple[Iterable[str], Iterable[str]],
    request: Request,
    *,
    draws: bool,
    progress: bool,
) -> Iterator[Engine]:
    """`imports` are the backends and the libraries that its workers need."""
    if _REHEARSING.get():
        raise _Rehearsed
    request.require_cores(usable_cpus())  # not before: a sweep's entry may run elsewhere
    with (
        turns.timing() as notices,
        progress_bar(shown=progress) as on_progress,
        Engine(settings, on_progress, *imports) as engine,
    ):
        engine.notices += notices
        # The supervisor takes seconds to import the runtimes, so do our own imports now.
        import_module("scipy.stats")
        import_module("pandas")
        if draws:
            import_module("matplotlib.figure")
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
