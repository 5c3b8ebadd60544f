"""Where the command line prints."""

import shutil

from rich.console import Console


def summary_console() -> Console:
    from effprobe.report.terminal import WIDTH

    return Console(width=min(shutil.get_terminal_size((WIDTH, 0)).columns, WIDTH))


def say(message: str) -> None:
    """One unwrapped line on standard error, so that a command in it can be copied."""
    Console(stderr=True).out(message, highlight=False)
