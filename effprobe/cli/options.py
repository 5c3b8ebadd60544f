"""Options that are spelt the same in every verb. The Python API checks their values."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from effprobe.errors import VERBOSE


def option(*names: str, help: str, panel: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel=panel)


MODEL_FORMS = (
    "A built-in name, torchvision:NAME, timm:NAME, hf:NAME, file.py:factory, module:factory, "
    "a candidate, a checkpoint, or an ONNX, .pt2 or TorchScript file."
)

MODEL = "Model"
TARGETS = "Targets (repeat an option to time several)"
TARGET = "Target"
TIMING = "Timing"
BUDGETS = "Budgets"
DATA = "Data"
OUTPUT = "Output"

Input = Annotated[
    list[str] | None,
    option(
        help="1x3x224x224, NAME=1x128:int64 or FILE.npz; repeats.", metavar="SHAPE", panel=MODEL
    ),
]
Classes = Annotated[int | None, option(help="Outputs of a classifier.", metavar="N", panel=MODEL)]
Weights = Annotated[
    str | None,
    option(help="A file of weights, or pretrained or random.", metavar="FILE", panel=MODEL),
]
Trust = Annotated[bool, option("--trust", help="Load files that can run code.", panel=MODEL)]

Data = Annotated[
    Path | None,
    option(help="Real samples: arrays, text, images or audio.", metavar="PATH", panel=DATA),
]
Preprocess = Annotated[
    str | None,
    option(
        help="hf:NAME, timm:NAME, a folder or file.py:function. Default: the model's own.",
        metavar="HOW",
        panel=DATA,
    ),
]
Metric = Annotated[
    str | None,
    option(help="Your own score, in place of accuracy.", metavar="FILE.py:FUNCTION", panel=DATA),
]
OutputKind = Annotated[
    list[str] | None,
    option(
        help="classes, multilabel, language, embedding, detections, tensor or ignore; repeats.",
        metavar="[NAME=]KIND",
        panel=DATA,
    ),
]

Device = Annotated[
    list[str] | None, option(help="cpu (default), cuda or cuda:N.", metavar="NAME", panel=TARGETS)
]
Backend = Annotated[
    list[str] | None,
    option(help="torch or onnxruntime. Default: both.", metavar="NAME", panel=TARGETS),
]
Mode = Annotated[
    list[str] | None,
    option(help="eager, or graph on CUDA. Default: both.", metavar="NAME", panel=TARGETS),
]
Precision = Annotated[
    list[str] | None, option(help="fp32 (default), fp16 or bf16.", metavar="NAME", panel=TARGETS)
]
Batch = Annotated[
    list[int] | None, option(help="Default: 1, and on CUDA also 32.", metavar="N", panel=TARGETS)
]
Threads = Annotated[
    list[int] | None, option(help="CPU threads. Default: 1.", metavar="N", panel=TARGETS)
]


def _switch(name: str, help: str) -> tuple[Any, Any]:
    return option(name, help=help, panel=TARGETS), option(name, help=help, panel=TARGET)


_LAYOUT = _switch("--channels-last", "Use the NHWC layout in torch.")
_NO_TF32 = _switch("--no-tf32", "Keep fp32 exact on CUDA.")
_NO_SEARCH = _switch("--no-cudnn-search", "Take cuDNN's first guess.")
ChannelsLast = Annotated[bool, _LAYOUT[0]]
NoTf32 = Annotated[bool, _NO_TF32[0]]
NoCudnnSearch = Annotated[bool, _NO_SEARCH[0]]

# For the verbs that work on one target. The lists let them refuse a second value.
OneChannelsLast = Annotated[bool, _LAYOUT[1]]
OneNoTf32 = Annotated[bool, _NO_TF32[1]]
OneNoCudnnSearch = Annotated[bool, _NO_SEARCH[1]]
OneDevice = Annotated[
    list[str] | None, option(help="cpu (default), cuda or cuda:N.", metavar="NAME", panel=TARGET)
]
OneBackend = Annotated[
    list[str] | None,
    option(help="torch (default for its models) or onnxruntime.", metavar="NAME", panel=TARGET),
]
OneMode = Annotated[
    list[str] | None, option(help="eager, compile, or graph on CUDA.", metavar="NAME", panel=TARGET)
]
OnePrecision = Annotated[
    list[str] | None,
    option(help="fp32 (default), fp16, bf16 or int8.", metavar="NAME", panel=TARGET),
]
OneBatch = Annotated[
    list[int] | None, option(help="Default: the input's, or 1.", metavar="N", panel=TARGET)
]
OneThreads = Annotated[
    list[int] | None, option(help="CPU threads. Default: 1.", metavar="N", panel=TARGET)
]

MaxParams = Annotated[str | None, option(help="As in 400K.", metavar="N", panel=BUDGETS)]
MaxFlops = Annotated[str | None, option(help="Mult-adds, as in 150M.", metavar="N", panel=BUDGETS)]
MaxMemoryAccess = Annotated[
    str | None, option(help="MAC, as in 20MB.", metavar="SIZE", panel=BUDGETS)
]

ImageSize = Annotated[
    str | None, option(help="Another size, as in 1x3x64x64.", metavar="SHAPE", panel=MODEL)
]
Download = Annotated[
    str | None,
    option(help="cifar10, cifar100, mnist or fashion-mnist.", metavar="NAME", panel=DATA),
]

Name = Annotated[
    list[str] | None,
    option(help="For the report; one for each model.", metavar="TEXT", panel=MODEL),
]
WeightsEach = Annotated[
    list[str] | None,
    option(help="A file for each model, or pretrained or random.", metavar="FILE", panel=MODEL),
]
AnyPrecision = Annotated[
    list[str] | None,
    option(help="fp32 (default), fp16, bf16 or int8.", metavar="NAME", panel=TARGETS),
]
OwnBatch = Annotated[
    list[int] | None, option(help="Default: the input's, or 1.", metavar="N", panel=TARGETS)
]

Seed = Annotated[int, option(help="For weights, inputs and order.", metavar="N", panel=TIMING)]
Allocator = Annotated[
    str, option(help="pinned, or system to include page faults.", metavar="NAME", panel=TIMING)
]
Timeout = Annotated[
    str | None,
    option(help="Give up on a variant that stalls. Default: 2min.", metavar="TIME", panel=TIMING),
]
MaxTime = Annotated[
    str | None,
    option(help="Keep timing undecided rows until then, as in 5min.", metavar="TIME", panel=TIMING),
]

Accuracy = Annotated[
    Path | None, option(help="A name and a score per row.", metavar="FILE.csv", panel=OUTPUT)
]
Out = Annotated[
    Path | None, option(help="Save the result and its reports.", metavar="DIR", panel=OUTPUT)
]
Overwrite = Annotated[
    bool, option("--overwrite", help="Replace an earlier result in DIR.", panel=OUTPUT)
]
Json = Annotated[bool, option("--json", help="Print JSON and nothing else.", panel=OUTPUT)]


def _be_verbose(asked: bool) -> None:
    if asked:
        os.environ[VERBOSE] = "1"


Verbose = Annotated[
    bool,
    typer.Option(
        "--verbose",
        callback=_be_verbose,
        help="Show tracebacks, and the runtimes' own logs.",
        rich_help_panel=OUTPUT,
    ),
]


def as_keywords(parameters: dict[str, Any], *without: str) -> dict[str, Any]:
    """A command's parameters under the names that its Python function has for them."""
    keywords = {
        name: x for name, x in parameters.items() if name not in ("json", "verbose", *without)
    }
    if "input" in keywords:
        keywords["inputs"] = keywords.pop("input") or None
    for name in [name for name in keywords if name.startswith("no_")]:
        keywords[name.removeprefix("no_")] = not keywords.pop(name)
    return keywords
