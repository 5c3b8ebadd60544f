"""Remembers the result and the cost of an operator by its arguments' shapes: layers repeat."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from effprobe.cost.pytorch.disguise import Disguised
from effprobe.cost.pytorch.footprints import UNCOUNTED, Footprint
from effprobe.cost.pytorch.layouts import META

_MOST_REMEMBERED = 20_000
_SCALARS = frozenset({int, float, bool, type(None)})
_TENSORS = frozenset({Disguised, Tensor, torch.nn.Parameter})


class Remembered(NamedTuple):
    footprint: Footprint | None
    """None for a view."""
    layout: tuple[torch.Size, tuple[int, ...], torch.dtype] | None
    """Of the result. None if that is the first argument."""

    def result(self, first: Tensor) -> Tensor:
        if self.layout is None:
            return first
        shape, strides, dtype = self.layout
        result = torch.empty_strided(shape, strides, dtype=dtype, device=META)
        result.__class__ = Disguised
        return result


MEMO: dict[tuple[object, ...], Remembered] = {}


def signature(values: Any, key: list[object], tensors: list[Tensor]) -> None:
    """Adds to `key` all that the result can depend on, and to `tensors` each tensor."""
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            key += (kind, value)  # 1 and 1.0 are equal, and give other types
        elif kind is list or kind is tuple:
            key.append(len(value))
            if value and type(value[0]) is int:
                key += value
            else:
                signature(value, key, tensors)
        elif kind in _TENSORS or isinstance(value, Tensor):
            tensors.append(value)
            key += value.shape
            key += value.stride()
            key.append(value.dtype)
        else:
            key.append(value)


def remember(
    key: tuple[object, ...], found: Footprint | None, result: Tensor, first: Tensor
) -> None:
    if found and found.work is UNCOUNTED:
        return  # a sparse tensor has the signature of a broadcast one
    if len(MEMO) > _MOST_REMEMBERED:
        MEMO.clear()
    layout = None if result is first else (result.shape, result.stride(), result.dtype)
    MEMO[key] = Remembered(found, layout)
