"""Exports by tracing, for models that torch.export cannot follow, such as detectors."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from effprobe.errors import ExportFailed
from effprobe.models.inputs import Input
from effprobe.models.network import Flat, Network
from effprobe.models.onnx_file import OnnxFile

_LEAVING_TORCH = ("__bool__", "__int__", "__float__", "__index__", "item", "tolist", "numpy")
_MEASURING = ("aten::size", "aten::numel", "aten::dim", "aten::len", "aten::_shape_as_tensor")


def write(
    network: Network, inputs: list[Input], tensors: Sequence[Tensor], opset: int, path: Path
) -> None:
    names = [f"input_{place}" for place in range(len(inputs))]
    axes = {
        name: {axis: f"{name}_{axis}" for axis in each.varying}
        for name, each in zip(names, inputs, strict=True)
    }
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Watched(network, inputs),
            tuple(tensors),
            path,
            input_names=names,
            dynamic_axes=axes,
            opset_version=opset,
            dynamo=False,
        )
    if len(OnnxFile.read(path).inputs) < len(inputs):
        raise ExportFailed("The trace has lost an input.")


class _Watched(Flat):
    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with _RefusingValues(tensors):
            return super().forward(*tensors)


class _RefusingValues(TorchFunctionMode):
    """What Python decides from an input's values would be frozen, and wrong for other inputs."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self._inputs = {_traced(each).unique() for each in inputs}
        self._cleared: set[int] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        leaves = getattr(func, "__name__", "") in _LEAVING_TORCH and torch.onnx.is_in_onnx_export()
        if leaves and self._follows_from_values(args[0]):
            raise ExportFailed("Its Python code takes decisions on the values of its input.")
        return func(*args, **(kwargs or {}))

    def _follows_from_values(self, tensor: Tensor) -> bool:
        pending = [_traced(tensor)]
        while pending:
            value = pending.pop()
            if value.unique() in self._inputs:
                return True
            if value.unique() not in self._cleared and value.node().kind() not in _MEASURING:
                self._cleared.add(value.unique())
                pending += value.node().inputs()
        return False


def _traced(tensor: Tensor) -> Any:
    return torch._C._get_value_trace(tensor)  # type: ignore[attr-defined]
