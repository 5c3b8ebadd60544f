"""Tensors with a shape, a type and strides, but no values."""

from collections.abc import Sequence

import torch
from torch import Tensor

META = torch.device("meta")


def blank(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=META)


def blank_as(tensor: Tensor) -> Tensor:
    """With the very same strides."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def blank_in_order_of(tensor: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Dense, with its axes in memory in the same order as the tensor's."""
    if tensor.is_contiguous():
        return blank(shape, dtype)
    strides, step = list(tensor.stride()), 1
    for axis in sorted(range(len(shape) - 1, -1, -1), key=tensor.stride):
        strides[axis] = step
        step *= shape[axis]
    return torch.empty_strided(shape, strides, dtype=dtype, device=META)


def blank_image(shape: Sequence[int], dtype: torch.dtype, *, channels_last: bool) -> Tensor:
    if channels_last:
        return torch.empty(shape, dtype=dtype, device=META, memory_format=torch.channels_last)
    return blank(shape, dtype)


def looks_channels_last(tensor: Tensor) -> bool:
    """Torch's guess from the strides, by which most image operators lay out their result."""
    strides = tensor.stride()
    if len(strides) != 4 or not 0 < strides[1] <= strides[3]:
        return False
    shape, least = tensor.shape, 0
    for axis in (1, 3, 2):
        if strides[axis] < least:
            return False
        least = strides[axis] * shape[axis]
    return strides[0] >= least != strides[1]
