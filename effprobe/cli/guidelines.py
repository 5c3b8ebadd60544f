"""`effprobe guidelines`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.console import say, summary_console
from effprobe.errors import CannotRun
from effprobe.guidelines.guideline import PAPER_DEPTH, PAPER_SIZE

if TYPE_CHECKING:
    from effprobe import Result

_NETWORKS = "Networks"

Names = Annotated[
    list[str] | None,
    typer.Argument(metavar="NAME", help="g1, g2, g3, g4 or align. Default: all five."),
]
Quick = Annotated[
    bool, options.option("--quick", help="The narrowest width, and no controls.", panel=_NETWORKS)
]
Width = Annotated[
    list[int] | None,
    options.option(
        help="The baseline's channels; repeats. Default: the paper's.", metavar="N", panel=_NETWORKS
    ),
]
Size = Annotated[int, options.option(help="Input height and width.", metavar="N", panel=_NETWORKS)]
Depth = Annotated[int, options.option(help="Blocks per network.", metavar="N", panel=_NETWORKS)]


def guidelines(
    names: Names = None,
    quick: Quick = False,
    width: Width = None,
    size: Size = PAPER_SIZE,
    depth: Depth = PAPER_DEPTH,
    device: options.Device = None,
    backend: options.Backend = None,
    mode: options.Mode = None,
    precision: options.Precision = None,
    batch: options.Batch = None,
    threads: options.Threads = None,
    channels_last: options.ChannelsLast = False,
    no_tf32: options.NoTf32 = False,
    no_cudnn_search: options.NoCudnnSearch = False,
    seed: options.Seed = 0,
    allocator: options.Allocator = "pinned",
    timeout: options.Timeout = None,
    max_time: options.MaxTime = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Test the ShuffleNet v2 design guidelines on this machine."""

    try:
        result = effprobe.guidelines(
            *(names or []),
            quick=quick,
            width=width,
            size=size,
            depth=depth,
            device=device,
            backend=backend,
            mode=mode,
            precision=precision,
            batch=batch,
            threads=threads,
            channels_last=channels_last,
            tf32=not no_tf32,
            cudnn_search=not no_cudnn_search,
            seed=seed,
            allocator=allocator,
            timeout=timeout,
            max_time=max_time,
            out=out,
            overwrite=overwrite,
        )
    except effprobe.Interrupted as stopped:
        _show(stopped.result, stopped.folder, as_json=json)
        raise
    _show(result, out, as_json=json)
    if all(row.latency_ms is None for row in result.rows):
        raise CannotRun("Nothing could be timed.")


def _show(result: "Result", folder: Path | None, *, as_json: bool) -> None:
    from effprobe.report.terminal import show_run

    if as_json:
        print(result.model_dump_json())
        for notice in result.notices:
            say(notice)
    else:
        show_run(result, summary_console())
    if folder:
        say(f"Report: {folder / 'report.html'}")
    elif not as_json:
        say("Add --out DIR for the plots, every row and the reasons.")
