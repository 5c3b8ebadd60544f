"""Connects the verbs, and turns errors into exit codes."""

import signal
import sys
from typing import Annotated

import typer

from effprobe.cli.blockswap import blockswap
from effprobe.cli.compare import compare
from effprobe.cli.console import ignore_closed_pipes, say
from effprobe.cli.count import count
from effprobe.cli.doctor import doctor
from effprobe.cli.guidelines import guidelines
from effprobe.cli.profile import profile
from effprobe.cli.report import report
from effprobe.cli.run import run
from effprobe.cli.train import train
from effprobe.cli.vet import vet
from effprobe.errors import (
    CannotRun,
    EffprobeError,
    described,
    is_verbose,
    show_traceback_if_verbose,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(guidelines)
app.command()(count)
app.command()(compare)
app.command()(profile)
app.command()(vet)
app.command()(blockswap)
app.command()(train)
app.command()(run)
app.command()(report)
app.command()(doctor)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version as installed_version

        print(f"effprobe {installed_version('effprobe')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """How fast a neural network really is on your hardware, and why."""


def main() -> None:
    # Being told to stop, or losing the terminal, saves and tidies up as Ctrl-C does.
    for stop in signal.Signals:
        if stop.name in ("SIGTERM", "SIGHUP") and signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    ignore_closed_pipes()
    try:
        app(prog_name="effprobe")
    except Exception as error:
        show_traceback_if_verbose()
        if isinstance(error, EffprobeError):
            say(f"Error: {error}")
            sys.exit(error.exit_code)
        hint = "" if is_verbose() else " Add --verbose to see where it happened."
        say(f"Error: {described(error)}{hint}")
        sys.exit(CannotRun.exit_code)  # Python's own 1 would read as a failed gate
