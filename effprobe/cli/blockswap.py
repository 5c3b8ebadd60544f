"""`effprobe blockswap`"""

from pathlib import Path
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.console import say
from effprobe.cli.options import BUDGETS, DATA, option
from effprobe.cli.showing import resumable, run_and_show
from effprobe.errors import EXIT_CODES

_SEARCH = "Search"

Backbone = Annotated[
    str,
    typer.Argument(
        metavar="BACKBONE",
        help="The teacher: wrn_D_K, preact_resnet18, preact_resnet34, or a checkpoint of one.",
    ),
]
Data = Annotated[
    Path | None, option(help="Images to rank the candidates on.", metavar="DIR", panel=DATA)
]
MaxLatency = Annotated[
    str | None, option(help="As in 5ms, or 0.7x the teacher's.", metavar="TIME", panel=BUDGETS)
]
Pool = Annotated[
    list[str] | None,
    option(help='As in "S G(4) B(2)". Default: the paper\'s.', metavar="BLOCKS", panel=_SEARCH),
]
Samples = Annotated[int, option(help="How many candidates.", metavar="N", panel=_SEARCH)]
Finalists = Annotated[int, option(help="How many to time.", metavar="N", panel=_SEARCH)]
Minibatch = Annotated[int, option(help="Images in the minibatch.", metavar="N", panel=_SEARCH)]
ScoreDevice = Annotated[
    str | None, option(help="Where to score. Default: --device.", metavar="NAME", panel=_SEARCH)
]
Calibrate = Annotated[
    bool, option("--calibrate", help="Measure the latency table again.", panel=_SEARCH)
]


def blockswap(
    backbone: Backbone,
    data: Data = None,
    download: options.Download = None,
    input: options.ImageSize = None,
    classes: options.Classes = None,
    max_params: options.MaxParams = None,
    max_flops: options.MaxFlops = None,
    max_memory_access: options.MaxMemoryAccess = None,
    max_latency: MaxLatency = None,
    pool: Pool = None,
    samples: Samples = 1000,
    finalists: Finalists = 5,
    minibatch: Minibatch = 128,
    score_device: ScoreDevice = None,
    calibrate: Calibrate = False,
    device: options.OneDevice = None,
    backend: options.OneBackend = None,
    mode: options.OneMode = None,
    precision: options.OnePrecision = None,
    batch: options.OneBatch = None,
    threads: options.OneThreads = None,
    channels_last: options.OneChannelsLast = False,
    no_tf32: options.OneNoTf32 = False,
    no_cudnn_search: options.OneNoCudnnSearch = False,
    seed: options.Seed = 0,
    allocator: options.Allocator = "pinned",
    timeout: options.Timeout = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Find the best mix of cheap blocks under a budget, which can be one of real latency."""
    keywords = options.as_keywords(locals())
    with resumable():
        result = run_and_show(lambda: effprobe.blockswap(**keywords), out, as_json=json)
    if json and not result.data:
        say("The candidates are unranked: Fisher potential needs real images, in --data.")
    if result.winner and out:
        say(f"Winner: {out / 'winner.json'}")
    if result.data and not result.winner:
        raise typer.Exit(EXIT_CODES["fail"])
