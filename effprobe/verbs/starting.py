"""Where a verb has checked all that it was given, and starts to work."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from effprobe.report.progress import progress_bar
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings


@contextmanager
def started(
    settings: Settings,
    imports: tuple[Iterable[str], Iterable[str]],
    destination: Path | None,
    *,
    progress: bool,
) -> Iterator[Engine]:
    """`imports` are the backends and the libraries that its workers need."""
    with (
        progress_bar(shown=progress) as on_progress,
        Engine(settings, on_progress, *imports) as engine,
    ):
        # The supervisor takes seconds to import the runtimes, so do our own imports now.
        for name in ("scipy.stats", "pandas", *["matplotlib.figure"] * bool(destination)):
            import_module(name)
        yield engine
