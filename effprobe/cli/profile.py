"""`effprobe profile`"""

from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.options import TARGETS, option
from effprobe.cli.showing import run_and_show
from effprobe.options import whole_number

_LAYERS = "Layers"

Models = Annotated[list[str], typer.Argument(metavar="MODEL...", help=options.MODEL_FORMS)]
Mode = Annotated[
    list[str] | None,
    option(help="eager (default), or graph on CUDA.", metavar="NAME", panel=TARGETS),
]
Top = Annotated[int, option(help="How many of the slowest to show.", metavar="N", panel=_LAYERS)]
Depth = Annotated[
    int | None, option(help="Add layers up to modules of this depth.", metavar="N", panel=_LAYERS)
]
Calibrate = Annotated[
    bool, option("--calibrate", help="Measure the machine's limits again.", panel=_LAYERS)
]


def profile(
    models: Models,
    input: options.Input = None,
    name: options.Name = None,
    classes: options.Classes = None,
    weights: options.WeightsEach = None,
    trust: options.Trust = False,
    data: options.Data = None,
    preprocess: options.Preprocess = None,
    top: Top = 10,
    depth: Depth = None,
    calibrate: Calibrate = False,
    device: options.Device = None,
    backend: options.Backend = None,
    mode: Mode = None,
    precision: options.AnyPrecision = None,
    batch: options.OwnBatch = None,
    threads: options.Threads = None,
    channels_last: options.ChannelsLast = False,
    no_tf32: options.NoTf32 = False,
    no_cudnn_search: options.NoCudnnSearch = False,
    seed: options.Seed = 0,
    allocator: options.Allocator = "pinned",
    timeout: options.Timeout = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Time each layer, and say whether arithmetic, memory or overhead holds it back."""
    whole_number("--top", top, 1, 1_000_000)
    if depth is not None:
        whole_number("--depth", depth, 1, 1000)
    keywords = options.as_keywords(locals(), "models", "top", "depth")
    run_and_show(
        lambda: effprobe.profile(*models, **keywords), out, as_json=json, top=top, depth=depth
    )
