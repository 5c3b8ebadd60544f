"""`effprobe guidelines`"""

import functools
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.showing import show_timing
from effprobe.guidelines.guideline import PAPER_DEPTH, PAPER_SIZE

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
    verbose: options.Verbose = False,
) -> None:
    """Test the ShuffleNet v2 design guidelines on this machine."""
    keywords = options.as_keywords(locals(), "names")
    run = functools.partial(effprobe.guidelines, *(names or []), **keywords)
    show_timing(run, out, as_json=json)
