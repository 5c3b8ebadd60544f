"""The weights that torch's quantized operators keep packed in opaque objects."""

from typing import Any

import torch
from torch import Tensor


def unpacked(packed: Any) -> list[Tensor]:
    """Each weight, followed by its bias if it has one. Empty for an object of another kind."""
    kind = packed._type().name()
    if kind.startswith("Conv"):
        tensors = packed.unpack()
    elif kind == "LinearPackedParamsBase":
        tensors = torch.ops.quantized.linear_unpack(packed)
    elif kind == "EmbeddingPackedParamsBase":
        tensors = [torch.ops.quantized.embedding_bag_unpack(packed)]
    elif kind == "CellParamsBase":
        tensors = [tensor for linear in packed.__getstate__()[0][4] for tensor in unpacked(linear)]
    else:
        tensors = []
    return [tensor for tensor in tensors if tensor is not None]


def packed_in(args: Any) -> list[Any]:
    found = []
    for arg in args:
        if isinstance(arg, torch.ScriptObject):
            found.append(arg)
        elif isinstance(arg, list):
            found += packed_in(arg)
    return found
