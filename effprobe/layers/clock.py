"""What a runtime's profiler offers."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from effprobe.backends.base import Runner
from effprobe.models.base import Model
from effprobe.results.counts import Operator
from effprobe.results.profile import Layer
from effprobe.results.target import Target

CLOCKS = {
    "torch": "effprobe.layers.torch_clock:TorchClock",
    "onnxruntime": "effprobe.layers.onnx_clock:OrtClock",
}

NO_OPERATORS = "The model does no work that could be timed."

GpuTrace = dict[str, Any] | None
"""What torch's profiler saw of the calls, in Chrome's format. None on the CPU."""


class LayerClock(ABC):
    plain: Runner
    """The model as it is deployed."""
    profiled: Runner

    @abstractmethod
    def __init__(self, model: Model, target: Target, seed: int, scratch: Path) -> None: ...

    @abstractmethod
    def layers(self, trace: GpuTrace) -> list[Layer]:
        """In the order that they ran, timed over the profiled calls or the trace's kernels."""


def clock_modules(targets: Sequence[Target]) -> set[str]:
    return {CLOCKS[target.backend].partition(":")[0] for target in targets}


def clock_type(backend: str) -> type[LayerClock]:
    module, name = CLOCKS[backend].split(":")
    found: type[LayerClock] = getattr(importlib.import_module(module), name)
    return found


def timed(layer: Layer, calls_ms: Sequence[float]) -> Layer:
    """The mean of the middle half: as steady as a median, and finer than the clock's steps."""
    ordered = sorted(calls_ms)
    quarter = len(ordered) // 4
    middle = fmean(ordered[quarter : len(ordered) - quarter])
    return layer.model_copy(update={"time_ms": middle, "best_ms": ordered[0]})


def summed(parts: Sequence[Sequence[float]]) -> list[float]:
    """For each call, the time of several operators together."""
    return [sum(each) for each in zip(*parts, strict=False)] or [0.0]


def layer_of(operators: Sequence[Operator], op: str, members: Sequence[str] = ()) -> Layer:
    """Named after the operator that does most, and of its kind."""
    main = max(
        operators,
        key=lambda x: (
            x.madds,
            x.op == "NonMaxSuppression",  # it compares every pair of boxes
            "Quantize" not in x.op,
            x.kind != "data movement",
            x.weight_bytes,
        ),
    )
    return Layer(
        name=main.module,
        op=op,
        kind=main.kind,
        members=list(members) if len(members) > 1 else [],
        madds=sum(each.madds for each in operators),
        memory_bytes=sum(each.activation_bytes + each.weight_bytes for each in operators),
    )
