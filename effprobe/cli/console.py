"""Where the command line prints."""

import io
import shutil
import sys
from typing import Any, TextIO

from rich.console import Console

from effprobe.report.text import WIDTH


def summary_console() -> Console:
    return Console(width=min(shutil.get_terminal_size((WIDTH, 0)).columns, WIDTH))


def say(message: str) -> None:
    """One unwrapped line on standard error, so that a command in it can be copied."""
    Console(stderr=True).out(message, highlight=False)


def ignore_closed_pipes() -> None:
    """A reader such as `head` may leave early. The run goes on, and ends with its own exit code."""
    sys.stdout, sys.stderr = _forgiving(sys.stdout), _forgiving(sys.stderr)


def _forgiving(stream: TextIO | None) -> TextIO:
    if stream is None:  # closed before the program began
        return io.StringIO()
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


class _Pipe(io.FileIO):
    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except BrokenPipeError:
            return len(content)
