"""Prints a result, or what there is of it after Ctrl-C."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import effprobe
from effprobe.cli.console import say, summary_console
from effprobe.errors import CannotRun


def show_timing(run: Callable[[], Any], out: Path | None, *, as_json: bool) -> None:
    try:
        result = run()
    except effprobe.Interrupted as stopped:
        show(stopped.result, stopped.folder, as_json=as_json)
        raise
    show(result, out, as_json=as_json)
    if all(row.latency_ms is None for row in result.rows):
        raise CannotRun("Nothing could be timed.")


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. The same command goes on from what was saved.")
        raise


def show(result: Any, folder: Path | None, *, as_json: bool, **view: object) -> None:
    is_count = hasattr(result, "as_dict")
    if as_json:
        print(json.dumps(result.as_dict()) if is_count else result.model_dump_json())
        for notice in getattr(result, "notices", []):
            say(notice)
    else:
        result.show(console=summary_console(), **view)
    if folder:
        say(f"Report: {folder / 'report.html'}")
    elif not (as_json or is_count):
        say("Add --out DIR for the plots, every row and the reasons.")
