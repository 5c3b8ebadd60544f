"""`effprobe report`"""

from pathlib import Path
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.showing import show

Results = Annotated[
    list[Path], typer.Argument(metavar="RESULT...", help="A result.json, or its folder.")
]


def report(
    results: Results,
    accuracy: options.Accuracy = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Draw a saved result again, several side by side, or the history of vets. Nothing is timed."""
    show(
        effprobe.report(*results, accuracy=accuracy, out=out, overwrite=overwrite),
        out,
        as_json=json,
    )
