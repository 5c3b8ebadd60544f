"""What every backend offers, and the list of them."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from effprobe.models.base import Model
from effprobe.models.inputs import Input
from effprobe.results.records import Rewrite
from effprobe.results.target import DTYPE_NAMES, Mode, Target

BACKENDS = {
    "torch": "effprobe.backends.pytorch:TorchSession",
    "onnxruntime": "effprobe.backends.onnx_runtime:OrtSession",
}


@dataclass(frozen=True)
class Runner:
    """A loaded model in one mode."""

    call: Callable[[], object]
    """Runs the model once, and returns when the result is ready."""

    launch: Callable[[], object] | None = None
    """On CUDA: queues one run, and returns without waiting."""

    wait: Callable[[], object] = lambda: None
    """Returns when what `launch` queued is done."""

    activate: Callable[[], object] = lambda: None
    """Restores process-wide settings that another runner may have changed."""

    spin_s: float = 0.0
    """How long the runtime's idle threads keep a core busy after a call."""


class Session(ABC):
    """A model and its input, loaded on a device. One loaded for `graph` serves `eager` too."""

    runs_in_threads: ClassVar[bool] = False
    """On CUDA, the first eager calls of several sessions may overlap without changing them."""

    @abstractmethod
    def __init__(self, model: Model, target: Target, seed: int, *, inspect: bool = False) -> None:
        """With `inspect`, also find out what the runtime's optimizer did to the model."""
        self.rewrite: Rewrite | None = None

    @classmethod
    @abstractmethod
    def check(cls, target: Target) -> None:
        """Raise `CannotRun`, with the remedy, unless models would really run on the target."""

    @classmethod
    def prepare(cls, model: Model, target: Target, seed: int) -> Path | None:
        """Do, once, the slow work that every worker's session can reuse. Returns what it wrote."""
        return None

    @abstractmethod
    def runner(self, mode: Mode) -> Runner: ...

    @abstractmethod
    def feed(self, values: Sequence[NDArray[Any]]) -> None:
        """Other values, of the same shapes, for the calls that follow."""

    @abstractmethod
    def outputs(self) -> list[NDArray[Any]]:
        """The results of the latest call."""


def inputs_for(model: Model, target: Target) -> list[Input]:
    """An ONNX file's have the types that it states."""
    dtype = DTYPE_NAMES[target.precision]
    return [
        replace(each, dtype=dtype) if "float" in str(each.dtype) and not model.onnx_file else each
        for each in model.inputs(target.batch)
    ]


def session_type(backend: str) -> type[Session]:
    """Imports the runtime, so only workers call this."""
    module, name = BACKENDS[backend].split(":")
    found: type[Session] = getattr(importlib.import_module(module), name)
    return found
