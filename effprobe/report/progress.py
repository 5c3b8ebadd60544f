"""A progress bar with the time remaining, or in a log, a line every few seconds."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeRemainingColumn

_REDRAW_S = 0.5
_LINE_S = 5.0


@contextmanager
def progress_bar(*, shown: bool) -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes a phase's name and the share of it that is done."""
    console = Console(stderr=True)
    # In a notebook, rich draws through ipywidgets.
    can_draw = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
    if shown and not can_draw and not console.is_jupyter:
        with _progress_lines() as update_line:
            yield update_line
        return
    bar = Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        "left",
        console=console,
        auto_refresh=False,  # a thread that redraws would take a core from the timing
        speed_estimate_period=math.inf,
        transient=True,
        disable=not (shown and can_draw),
    )
    phases: dict[str, TaskID] = {}
    drawn_at = monotonic()

    def update(phase: str, share: float) -> None:
        nonlocal drawn_at
        if phase not in phases:
            for earlier in phases.values():
                bar.update(earlier, visible=False)
            phases[phase] = bar.add_task(phase, total=1.0)
        # The estimate of the whole can grow, and a bar that went back would skew rich's speed.
        done = max(share, bar.tasks[phases[phase]].completed)
        due = monotonic() - drawn_at >= _REDRAW_S
        bar.update(phases[phase], completed=done, refresh=due)
        if due:
            drawn_at = monotonic()

    bar.start()
    try:
        update("Starting", 0.0)
        yield update
    finally:
        with suppress(OSError):  # the terminal may be gone, and the result is yet to be saved
            bar.stop()


@contextmanager
def _progress_lines() -> Iterator[Callable[[str, float], None]]:
    """A thread writes them, since one step can take minutes. It sleeps in between."""
    began, finished, latest = monotonic(), threading.Event(), "Starting"

    def update(phase: str, share: float) -> None:
        nonlocal latest
        latest = f"{phase}: {share:.0%}" if share else phase

    def write() -> None:
        with suppress(OSError, ValueError):  # the log may be closed
            while not finished.wait(_LINE_S):
                print(f"[{monotonic() - began:4.0f} s] {latest}", file=sys.stderr, flush=True)

    threading.Thread(target=write, daemon=True).start()
    try:
        yield update
    finally:
        finished.set()
