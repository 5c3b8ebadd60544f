"""Tells whether two models hold the same weights, whatever their names and order."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

    from effprobe.models.onnx_file import OnnxFile

# Smaller tensors are settings and shapes, which change with the code around the weights.
_MIN_ELEMENTS = 32


def onnx_weights_digest(file: "OnnxFile") -> str:
    large = (each for each in file.stored_tensors() if math.prod(each.dims) >= _MIN_ELEMENTS)
    return _digest(file.content(each) for each in large)


def torch_weights_digest(module: "nn.Module") -> str:
    """Of the parameters and the floating-point buffers."""
    import torch

    def content(tensor: "Tensor") -> Any:
        plain = tensor.dequantize() if tensor.is_quantized else tensor.detach().to_dense()
        return plain.cpu().contiguous().view(-1).view(torch.uint8).numpy()

    return _digest(content(each) for each in _weights(module.state_dict().values()))


def _weights(values: Iterable[object]) -> Iterator["Tensor"]:
    import torch

    for value in values:
        if isinstance(value, tuple):  # as quantized layers pack theirs
            yield from _weights(value)
        elif not isinstance(value, torch.Tensor) or torch.nn.parameter.is_lazy(value):
            continue
        elif value.is_floating_point() or value.numel() >= _MIN_ELEMENTS:
            yield value


def _digest(contents: Iterable[Any]) -> str:
    each = {hashlib.sha256(content).digest() for content in contents}
    return hashlib.sha256(b"".join(sorted(each))).hexdigest()
