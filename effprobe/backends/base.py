"""What every backend offers, and the list of them."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from effprobe.models.base import Model
from effprobe.models.inputs import Input
from effprobe.results.records import Rewrite
from effprobe.results.target import DTYPE_NAMES, Mode, Precision, Target

BACKENDS = {
    "torch": "effprobe.backends.pytorch:TorchSession",
    "onnxruntime": "effprobe.backends.onnx_runtime:OrtSession",
}

Outputs = dict[str, NDArray[Any]]
"""By name. The parts of a list or a dict have names such as `0.boxes`."""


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

    prepare: Callable[[int], object] | None = None
    """Before a call, and untimed: hands it the sample at a position."""

    work_varies: bool = False
    """One sample may take longer than another."""


class Session(ABC):
    """A model and its input, loaded on a device. One loaded for `graph` serves `eager` too."""

    runs_in_threads: ClassVar[bool] = False
    """On CUDA, the first eager calls of several sessions may overlap without changing them."""

    runs_python: ClassVar[bool] = False
    """The model is code, which can remember its inputs or keep more with each call."""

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
        """Other values for the calls that follow. Graph mode takes only the same shapes."""

    @abstractmethod
    def outputs(self) -> Outputs:
        """Copies of the latest call's results."""

    @classmethod
    def tensor_bytes(cls) -> int:
        """What all the tensors that Python code holds in this process take."""
        return 0

    @classmethod
    def start_libraries(cls, target: Target) -> None:
        """On CUDA: let them take the memory that they take once for the whole process."""
        return

    def reseed(self, seed: int) -> None:  # noqa: B027
        """Make the model draw the same random numbers again, if the runtime allows it."""


def is_finite(values: NDArray[Any]) -> bool:
    """Masked scores are minus infinity on purpose, but never all of them."""
    if values.dtype.kind not in "fc" or np.isfinite(values).all():
        return True
    return bool((np.isfinite(values) | (values == -np.inf)).all() and np.isfinite(values).any())


def original_target(model: Model, target: Target) -> Target:
    """Where the model runs as it was written."""
    backend = "onnxruntime" if model.onnx_file else "torch"
    if target.on_cuda and getattr(model, "needs_gpu", False):
        return target.model_copy(update={"backend": backend, "precision": "fp32"})
    return Target(backend=backend, batch=target.batch, threads=target.threads)


def own_precision(model: Model) -> Precision | None:
    """That of a model in half precision, which runs as it is."""
    stored = getattr(model, "stored_precision", None)
    return stored if stored in ("fp16", "bf16") else None


def inputs_for(model: Model, target: Target) -> list[Input]:
    """An ONNX file's have the types that it states."""
    dtype = DTYPE_NAMES[own_precision(model) or target.precision]
    return [
        replace(each, dtype=dtype) if "float" in str(each.dtype) and not model.onnx_file else each
        for each in model.inputs(target.batch)
    ]


def session_type(backend: str) -> type[Session]:
    """Imports the runtime, so only workers call this."""
    module, name = BACKENDS[backend].split(":")
    found: type[Session] = getattr(importlib.import_module(module), name)
    return found


def takes(backend: str, *, is_file: bool) -> bool:
    """Whether it runs an ONNX file, or else a PyTorch model."""
    return backend != "torch" or not is_file
