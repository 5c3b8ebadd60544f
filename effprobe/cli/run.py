"""`effprobe run`"""

from pathlib import Path
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.console import summary_console
from effprobe.cli.options import OUTPUT, option
from effprobe.cli.showing import resumable, show
from effprobe.errors import EXIT_CODES

_WORK = "Work"

Sweep = Annotated[Path, typer.Argument(metavar="SWEEP.toml", help="What to measure.")]
DryRun = Annotated[bool, option("--dry-run", help="List the work, and do none.", panel=_WORK)]
Ray = Annotated[
    str | None, option(help="A cluster, or local to start one.", metavar="ADDRESS", panel=_WORK)
]
Out = Annotated[Path | None, option(help="Default: results/SWEEP.", metavar="DIR", panel=OUTPUT)]
Overwrite = Annotated[bool, option("--overwrite", help="Measure everything again.", panel=OUTPUT)]


def run(
    sweep: Sweep,
    dry_run: DryRun = False,
    ray: Ray = None,
    out: Out = None,
    overwrite: Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Run a saved set of comparisons. A second run does only what is missing or changed."""
    keywords = options.as_keywords(locals())
    with resumable():
        result = effprobe.run(**keywords)
    if isinstance(result, effprobe.Sweep):
        show(result, result.folder, as_json=json)
        raise typer.Exit(EXIT_CODES[result.verdict])
    if json:
        print(result.model_dump_json())
    else:
        result.show(summary_console())
