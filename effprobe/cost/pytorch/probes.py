"""Asks torch what an operator returns, by running it on stand-ins."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from effprobe.cost.pytorch.layouts import META, blank_as, blank_in_order_of
from effprobe.cost.pytorch.operators import Op
from effprobe.cost.pytorch.rules import broadcast

# Up to here a run on zeros beats a meta kernel, the first of which imports sympy and dynamo.
_QUICK_ELEMENTS = 2**21
_QUICK_FACTORS = 2**12

_types: dict[object, torch.dtype] = {}


def element_wise(op: Op, args: Any, kwargs: Any, tensors: list[Tensor]) -> Tensor | None:
    """The shape by broadcasting, and the type from a run on one element."""
    first = tensors[0]
    shape: Sequence[int] | None = first.shape
    for other in tensors[1:]:
        shape = None if shape is None else broadcast(shape, other.shape)
    if shape is None or (op.writes and shape != first.shape):
        return None
    kinds = [(x.dtype, not x.dim()) if isinstance(x, Tensor) else type(x) for x in args]
    key = (id(op), *kinds, *kwargs.items())
    if (dtype := _types.get(key)) is None:
        ones = [
            torch.ones([1][: x.dim()], dtype=x.dtype, device="cpu") if isinstance(x, Tensor) else x
            for x in args
        ]
        dtype = _types[key] = op.func(*ones, **kwargs).dtype
    if op.writes:
        return None if 0 in first.stride() else first
    return blank_in_order_of(tensors[::-1] if op.name == "rsub" else tensors, shape, dtype)


def probe(
    op: Op, args: Any, kwargs: Any, tensors: list[Tensor], known: Callable[[Tensor], bool]
) -> Any:
    """The result, with a blank for each new tensor. Integers that are known keep their values."""
    written = {id(x) for x in op.written(args, kwargs)}
    kept = {id(x) for x in tensors if not x.is_floating_point() and known(x)} - written
    real = is_quick(op, tensors) and _zeros_serve(op, tensors, kept)
    make = _zeros_as if real else blank_as
    stand_ins = {id(x): x if id(x) in kept else make(x) for x in tensors}
    originals = {id(stand_ins[id(x)]): x for x in tensors}
    args, kwargs = tree_map_only(Tensor, lambda x: stand_ins[id(x)], (args, kwargs))
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu") if real else META
    output = op.func(*args, **kwargs)
    return tree_map_only(
        Tensor, lambda x: originals[id(x)] if id(x) in originals else blank_as(x), output
    )


def is_quick(op: Op, tensors: list[Tensor]) -> bool:
    return sum(map(Tensor.numel, tensors)) <= (_QUICK_FACTORS if op.product else _QUICK_ELEMENTS)


def _zeros_serve(op: Op, tensors: list[Tensor], kept: set[int]) -> bool:
    """Zeros must not decide a shape, so only operators that are known not to look at them."""
    if "::" in op.name or not (op.kind or op.product):
        return False
    if op.name == "index":
        return all(id(x) in kept or x.dtype in (torch.int64, torch.int32) for x in tensors[1:])
    return not op.reads_values and op.name not in ("multinomial", "_pack_padded_sequence")


def _zeros_as(tensor: Tensor) -> Tensor:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return torch.zeros(max(last, 0) + 1, dtype=tensor.dtype, device="cpu").as_strided(
        tensor.shape, tensor.stride()
    )
