"""`effprobe train`"""

from pathlib import Path
from typing import Annotated

import typer

import effprobe
from effprobe.cli import options
from effprobe.cli.console import output_on_stderr, say
from effprobe.cli.options import DATA, OUTPUT, TARGET, option
from effprobe.cli.showing import resumable, show
from effprobe.system import keep_freed_memory

_RECIPE = "Recipe"

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A built-in, a candidate, a checkpoint, torchvision:NAME, timm:NAME or a factory.",
    ),
]
Data = Annotated[
    Path, option(help="CIFAR files, IDX files or image folders.", metavar="DIR", panel=DATA)
]
Images = Annotated[int | None, option(help="Train on only so many.", metavar="N", panel=DATA)]
Teacher = Annotated[
    Path | None, option(help="A checkpoint, for attention transfer.", metavar="FILE", panel=_RECIPE)
]
Beta = Annotated[
    float | None, option(help="The weight of that. Default: 1000.", metavar="X", panel=_RECIPE)
]
Recipe = Annotated[
    str | None,
    option(help="cifar, or imagenet: the default over 64 pixels.", metavar="NAME", panel=_RECIPE),
]
Epochs = Annotated[int | None, option(help="Default: 200 or 100.", metavar="N", panel=_RECIPE)]
Batch = Annotated[int | None, option(help="Default: 128 or 256.", metavar="N", panel=_RECIPE)]
LearningRate = Annotated[float | None, option(help="Default: 0.1.", metavar="X", panel=_RECIPE)]
WeightDecay = Annotated[
    float | None, option(help="Default: 5e-4 or 1e-4.", metavar="X", panel=_RECIPE)
]
NoAugment = Annotated[
    bool, option("--no-augment", help="No crops, flips or Cutout.", panel=_RECIPE)
]
Seed = Annotated[int, option(help="For weights, order and crops.", metavar="N", panel=_RECIPE)]
Precision = Annotated[
    str | None, option(help="fp32 (default), or mixed bf16 or fp16.", metavar="NAME", panel=TARGET)
]
Threads = Annotated[int | None, option(help="Default: every core.", metavar="N", panel=TARGET)]
Out = Annotated[
    Path | None, option(help="Default: results/train-MODEL.", metavar="DIR", panel=OUTPUT)
]


def train(
    model: Model,
    data: Data,
    download: options.Download = None,
    images: Images = None,
    input: options.ImageSize = None,
    weights: options.Weights = None,
    trust: options.Trust = False,
    teacher: Teacher = None,
    beta: Beta = None,
    recipe: Recipe = None,
    epochs: Epochs = None,
    batch: Batch = None,
    learning_rate: LearningRate = None,
    weight_decay: WeightDecay = None,
    no_augment: NoAugment = False,
    seed: Seed = 0,
    device: options.OneDevice = None,
    precision: Precision = None,
    threads: Threads = None,
    out: Out = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
    verbose: options.Verbose = False,
) -> None:
    """Train a classifier of images, from scratch or by attention transfer from a teacher."""
    keywords = options.as_keywords(locals())
    keep_freed_memory()  # or each step on a CPU would fault its maps in again
    with resumable(), output_on_stderr():
        result = effprobe.train(**keywords)
    if result.checkpoint:
        show(result, result.folder, as_json=json)
        say(f"Checkpoint: {result.checkpoint}")
