"""Where the command line prints."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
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


def _forgiving(stream: TextIO) -> TextIO:
    if stream not in (sys.__stdout__, sys.__stderr__) or stream is None or stream.isatty():
        return stream
    pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)


class _Pipe(io.FileIO):
    has_failed = False

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            # A full disk is told of once, and not again when Python flushes on its way out.
            is_news, self.has_failed = not self.has_failed, True
            if is_news and not isinstance(error, BrokenPipeError):
                raise
            return len(content)


@contextmanager
def output_on_stderr() -> Iterator[None]:
    """Models print, and so do the libraries and programs that they call."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
