"""Tensors with a shape, a type and strides, but no values."""

from collections.abc import Sequence

import torch
from torch import Tensor

META = torch.device("meta")


def blank(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return torch.empty(size=shape, dtype=dtype, device=META)


def blank_as(tensor: Tensor) -> Tensor:
    """With the very same strides."""
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=META)


def blank_in_order_of(
    tensors: Sequence[Tensor], shape: Sequence[int], dtype: torch.dtype
) -> Tensor:
    """Dense, with the axes in memory ordered as by the first tensor that has a say on each pair.

    Element-wise operators lay out their result so. An axis that is broadcast has no say.
    """
    if all(map(Tensor.is_contiguous, tensors)):
        return blank(shape, dtype)
    rank = len(shape)
    all_strides = [
        [0] * (rank - x.dim())
        + [
            step if n == whole else 0
            for step, n, whole in zip(x.stride(), x.shape, shape[rank - x.dim() :], strict=True)
        ]
        for x in tensors
    ]

    def lies_outside(a: int, b: int) -> bool | None:
        for strides in all_strides:
            if strides[a] and strides[b] and (strides[a] != strides[b] or shape[a] > shape[b]):
                return strides[a] >= strides[b]
        return None

    order = list(range(rank - 1, -1, -1))
    for start in range(1, rank):
        moving = start
        for place in range(start - 1, -1, -1):
            outside = lies_outside(order[place], order[moving])
            if outside:
                order[place], order[moving] = order[moving], order[place]
                moving = place
            elif outside is not None:
                break
    return torch.empty_strided(shape, dense_strides(shape, order), dtype=dtype, device=META)


def inner_first(tensor: Tensor) -> list[int]:
    """The axes, from the one whose elements lie closest together in memory."""
    return sorted(range(tensor.dim() - 1, -1, -1), key=tensor.stride)


def dense_strides(shape: Sequence[int], inner_first: Sequence[int]) -> list[int]:
    strides, step = [0] * len(shape), 1
    for axis in inner_first:
        strides[axis] = step
        step *= shape[axis]
    return strides


def shrunk(tensor: Tensor) -> Tensor:
    """Real zeros in the same layout, with no axis longer than two."""
    shape = [min(size, 2) for size in tensor.shape]
    strides = dense_strides(shape, inner_first(tensor))
    return torch.empty_strided(shape, strides, dtype=tensor.dtype, device="cpu").zero_()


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
