"""Where the command line prints."""

import shutil

from rich.console import Console

from effprobe.report.text import WIDTH


def summary_console() -> Console:
    return Console(width=min(shutil.get_terminal_size((WIDTH, 0)).columns, WIDTH))


def say(message: str) -> None:
    """One unwrapped line on standard error, so that a command in it can be copied."""
    Console(stderr=True).out(message, highlight=False)
