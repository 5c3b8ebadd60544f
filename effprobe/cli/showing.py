"""Prints a result, or what there is of it after Ctrl-C."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import effprobe
from effprobe.cli.console import say, summary_console
from effprobe.errors import CannotRun, NotSaved


def run_and_show(run: Callable[[], Any], out: Path | None, *, as_json: bool, **view: object) -> Any:
    """What was measured is printed even if the run was stopped, or the disk is full."""
    try:
        result = run()
    except effprobe.Interrupted as stopped:
        show(stopped.result, stopped.folder, as_json=as_json, **view)
        raise
    except NotSaved as unsaved:
        _print(unsaved.result, as_json=as_json, **view)
        raise
    show(result, out, as_json=as_json, **view)
    return result


def show_timing(run: Callable[[], Any], out: Path | None, *, as_json: bool) -> None:
    if all(row.latency_ms is None for row in run_and_show(run, out, as_json=as_json).rows):
        raise CannotRun("Nothing could be timed.")


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from what was saved.")
        raise


def show(result: Any, folder: Path | None, *, as_json: bool, **view: object) -> None:
    _print(result, as_json=as_json, **view)
    if folder:
        say(f"Report: {folder / 'report.html'}")
    elif not (as_json or _is_count(result)):
        say("Add --out DIR for the plots, every row and the reasons.")


def _print(result: Any, *, as_json: bool, **view: object) -> None:
    if not as_json:
        result.show(console=summary_console(), **view)
        return
    print(json.dumps(result.as_dict()) if _is_count(result) else result.model_dump_json())
    for notice in getattr(result, "notices", []):
        say(notice)


def _is_count(result: object) -> bool:
    return hasattr(result, "as_dict")
