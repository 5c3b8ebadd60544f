"""`effprobe compare`"""

import functools
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.options import TARGETS, TIMING, option
from effprobe.cli.showing import show_timing

Models = Annotated[
    list[str],
    typer.Argument(metavar="MODEL...", help=f"{options.MODEL_FORMS} The first is the baseline."),
]
Provider = Annotated[
    list[str] | None,
    option(help="Another execution provider, such as openvino.", metavar="NAME", panel=TARGETS),
]
Mode = Annotated[
    list[str] | None,
    option(
        help="eager, compile, or graph on CUDA. Default: all but compile.",
        metavar="NAME",
        panel=TARGETS,
    ),
]
Transfers = Annotated[
    bool,
    option("--include-transfers", help="Time the copies to and from the GPU too.", panel=TARGETS),
]
Calls = Annotated[
    int, option(help="Time at least this many; p99 needs 500.", metavar="N", panel=TIMING)
]


def compare(
    models: Models,
    input: options.Input = None,
    name: options.Name = None,
    classes: options.Classes = None,
    weights: options.WeightsEach = None,
    trust: options.Trust = False,
    data: options.Data = None,
    preprocess: options.Preprocess = None,
    metric: options.Metric = None,
    output_kind: options.OutputKind = None,
    device: options.Device = None,
    backend: options.Backend = None,
    provider: Provider = None,
    mode: Mode = None,
    precision: options.AnyPrecision = None,
    batch: options.OwnBatch = None,
    threads: options.Threads = None,
    channels_last: options.ChannelsLast = False,
    include_transfers: Transfers = False,
    no_tf32: options.NoTf32 = False,
    no_cudnn_search: options.NoCudnnSearch = False,
    calls: Calls = 0,
    seed: options.Seed = 0,
    allocator: options.Allocator = "pinned",
    timeout: options.Timeout = None,
    max_time: options.MaxTime = None,
    accuracy: options.Accuracy = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Time whole models against the first, or one model on several targets."""
    run = functools.partial(effprobe.compare, *models, **options.as_keywords(locals(), "models"))
    show_timing(run, out, as_json=json)
