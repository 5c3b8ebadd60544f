"""Tells whether two models hold the same weights, whatever their names and order."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from effprobe.models.onnx_proto import TYPES

if TYPE_CHECKING:
    from torch import Tensor, nn

    from effprobe.models.onnx_file import OnnxFile

Stored = TypeVar("Stored")

# Beside larger ones, smaller tensors are settings, which change with the code around the weights.
_MIN_ELEMENTS = 32


def onnx_weights_digest(file: "OnnxFile") -> str:
    tensors = [x for x in file.stored_tensors() if x.dims and TYPES[x.data_type].name != "int64"]
    weights = map(file.content, _large(tensors, lambda tensor: math.prod(tensor.dims)))
    # Trees and linear models keep what they have learnt in their attributes.
    classical = (node for node in file.nodes() if node.domain == "ai.onnx.ml")
    attributes = [each for node in classical for each in node.attribute]
    numbers = [each for each in attributes if each.floats or each.HasField("t")]
    learnt = (each.SerializeToString() for each in numbers or attributes)
    return _digest(weights) + _digest(learnt)


def torch_weights_digest(module: "nn.Module", *, every_one: bool = False) -> str:
    import torch

    def content(tensor: "Tensor") -> Any:
        plain = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
        return plain.cpu().contiguous().view(-1).view(torch.uint8).numpy()

    tensors = list(_tensors(module.state_dict().values()))
    return _digest(map(content, tensors if every_one else _large(tensors, torch.numel)))


def _tensors(values: Iterable[object]) -> Iterator["Tensor"]:
    import torch

    for value in values:
        if isinstance(value, tuple):  # as quantized layers pack theirs
            yield from _tensors(value)
        elif isinstance(value, torch.Tensor) and not torch.nn.parameter.is_lazy(value):
            yield value


def _large(tensors: Sequence[Stored], size: Callable[[Stored], int]) -> Sequence[Stored]:
    return [each for each in tensors if size(each) >= _MIN_ELEMENTS] or tensors


def _digest(contents: Iterable[Any]) -> str:
    each = {hashlib.sha256(content).digest() for content in contents}
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()
