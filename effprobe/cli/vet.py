"""`effprobe vet`"""

from pathlib import Path
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.options import BUDGETS, MODEL, TARGET, TIMING, option
from effprobe.cli.showing import run_and_show
from effprobe.errors import EXIT_CODES

_CHECKS = "Checks and findings"

Model = Annotated[str, typer.Argument(metavar="MODEL", help=options.MODEL_FORMS)]
Baseline = Annotated[
    str | None,
    option(help="In use today; git:REF for this MODEL at a commit.", metavar="MODEL", panel=MODEL),
]
Original = Annotated[
    str | None, option(help="What it was converted from.", metavar="MODEL", panel=MODEL)
]
Config = Annotated[
    Path | None,
    option(help="Options in TOML. Default: pyproject.toml's.", metavar="FILE", panel=BUDGETS),
]
MaxLatency = Annotated[
    str | None, option(help="The median, as in 5ms.", metavar="TIME", panel=BUDGETS)
]
MaxP99 = Annotated[str | None, option(help="As in 8ms.", metavar="TIME", panel=BUDGETS)]
MinThroughput = Annotated[
    str | None, option(help="Items, as in 500/s.", metavar="RATE", panel=BUDGETS)
]
MaxSlowdown = Annotated[
    str | None, option(help="Against the baseline, as in 5%.", metavar="SHARE", panel=BUDGETS)
]
MaxMemory = Annotated[
    str | None, option(help="The peak, as in 200MB.", metavar="SIZE", panel=BUDGETS)
]
MaxFileSize = Annotated[str | None, option(help="As in 10MB.", metavar="SIZE", panel=BUDGETS)]
Tolerance = Annotated[
    str | None,
    option(
        help="For the outputs, as in 1%. Default: by precision.", metavar="SHARE", panel=_CHECKS
    ),
]
MinAgreement = Annotated[
    str | None,
    option(help="Answers that must stay the same, as in 95%.", metavar="SHARE", panel=_CHECKS),
]
MaxDrop = Annotated[
    str | None,
    option(help="Points of accuracy that may be lost, as in 2%.", metavar="SHARE", panel=_CHECKS),
]
ShowSamples = Annotated[
    bool,
    option(
        "--show-samples", help="Put changed samples' text or pictures in reports.", panel=_CHECKS
    ),
]
Ignore = Annotated[
    list[str] | None, option(help="A finding or a check; repeats.", metavar="CODE", panel=_CHECKS)
]
Explore = Annotated[
    bool, option("--explore", help="Try the settings that need no retraining.", panel=_CHECKS)
]
Provider = Annotated[
    list[str] | None,
    option(help="Another execution provider, such as openvino.", metavar="NAME", panel=TARGET),
]
MaxTime = Annotated[
    str | None,
    option(
        help="Keep timing an undecided gate until then. Default: 1min.",
        metavar="TIME",
        panel=TIMING,
    ),
]


def vet(
    context: typer.Context,
    model: Model,
    baseline: Baseline = None,
    original: Original = None,
    input: options.Input = None,
    classes: options.Classes = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    data: options.Data = None,
    preprocess: options.Preprocess = None,
    metric: options.Metric = None,
    output_kind: options.OutputKind = None,
    config: Config = None,
    max_latency: MaxLatency = None,
    max_p99: MaxP99 = None,
    min_throughput: MinThroughput = None,
    max_slowdown: MaxSlowdown = None,
    max_memory: MaxMemory = None,
    max_file_size: MaxFileSize = None,
    max_params: options.MaxParams = None,
    max_flops: options.MaxFlops = None,
    max_memory_access: options.MaxMemoryAccess = None,
    min_agreement: MinAgreement = None,
    max_drop: MaxDrop = None,
    tolerance: Tolerance = None,
    show_samples: ShowSamples = False,
    ignore: Ignore = None,
    explore: Explore = False,
    device: options.OneDevice = None,
    backend: options.OneBackend = None,
    provider: Provider = None,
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
    max_time: MaxTime = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Say whether a model is fit to deploy, and what to change if it is not."""
    # Only what was typed, so that a file can give the rest.
    typed = {
        name: value
        for name, value in locals().items()
        if getattr(context.get_parameter_source(name), "name", None) == "COMMANDLINE"
    }
    result = run_and_show(lambda: effprobe.vet(**options.as_keywords(typed)), out, as_json=json)
    raise typer.Exit(EXIT_CODES[result.verdict])
