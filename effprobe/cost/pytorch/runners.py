"""Two ways to get an operator's result: by running it, and by following shapes alone."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from effprobe.cost.pytorch import kinds, probes
from effprobe.cost.pytorch.inventory import storage_of
from effprobe.cost.pytorch.layouts import blank, blank_as
from effprobe.cost.pytorch.operators import Op

# Masks, positions and other small things are worked out for real, since models branch on them.
_MOST_INTEGERS = 2**20
_MOST_FLOATS = 2**12

_CPU = torch.device("cpu")

IN_PARTS = object()
"""Returned for an operator whose result is best found through the operators that it calls."""


class NeedsValues(Exception):
    """Shapes alone do not say what happens next."""


class RealRunner:
    """Use as a context manager: leaving it undoes every write to a tensor that was there before."""

    def __init__(self) -> None:
        self.made: set[int] = set()
        """The storages that came into being during the call."""
        self._undo: list[tuple[Tensor, Tensor]] = []
        self._repointed: dict[int, tuple[Tensor, Tensor]] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        for tensor, before in reversed(self._undo):
            tensor.copy_(before)
        for tensor, data in self._repointed.values():
            tensor.data = data

    def will_repoint(self, tensor: Tensor) -> None:
        """It is about to get another shape or other memory, as by `resize_` or `.data =`."""
        if storage_of(tensor) not in self.made and not tensor.is_inference():
            self._repointed.setdefault(id(tensor), (tensor, tensor.data))

    def run(self, op: Op, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        for tensor in op.written(args, kwargs) if op.writes else ():
            if storage_of(tensor) not in self.made:
                self._undo.append((tensor.detach(), tensor.clone()))
        return op.func(*args, **kwargs)


class ShapeRunner(RealRunner):
    def __init__(self) -> None:
        super().__init__()
        self._spoiled: dict[int, Tensor] = {}
        """Real tensors that would have been written to, and so hold values that are not true."""

    def run(self, op: Op, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        if not tensors:
            return _create(op, args, kwargs)
        if not op.predictable and ("quantize" in op.name or "higher_order" in op.name):
            raise NeedsValues(op.full_name)
        if op.name in kinds.MAY_BE_FREE:
            return self._view_or_copy(op, args, kwargs)
        result = None
        if op.broadcasts:
            result = probes.element_wise(op, args, kwargs, tensors)
        elif op.rule and "out" not in kwargs:
            result = op.rule(*args, **kwargs)
        if tensors[0].is_cpu and not op.product and all(map(self._known, tensors)):
            if "device" in kwargs:
                kwargs["device"] = _CPU
            if _stays_small(op, args, result):
                return super().run(op, args, kwargs, tensors)
        if op.writes:
            self._spoil(op.written(args, kwargs))
        if result is not None:
            return result
        if op.product and len({each.dtype for each in tensors[:3]}) > 1:
            raise NeedsValues  # wrong, or right under autocast: meta kernels would accept either
        if op.product and op.in_parts and not probes.is_quick(op, tensors):
            return IN_PARTS
        return probes.probe(op, args, kwargs, tensors, self._known)

    def _known(self, tensor: Tensor) -> bool:
        real = tensor.is_cpu and _small(tensor.numel(), tensor.dtype)
        return real and not (self._spoiled and storage_of(tensor) in self._spoiled)

    def _spoil(self, written: list[Tensor]) -> None:
        for tensor in written:
            if tensor.is_meta:
                continue
            if not tensor.is_floating_point():
                raise NeedsValues  # `tolist` would read it unseen
            self._spoiled[storage_of(tensor)] = tensor

    def _view_or_copy(self, op: Op, args: Any, kwargs: Any) -> Any:
        """Nothing changes device: which tensors are on the meta one is no part of the model."""
        tensor, *rest = args
        func = op.func
        if op.name in kinds.CONVERTING:
            kwargs.pop("device", None)
            if rest and isinstance(rest[0], Tensor):
                func, rest[0] = torch.ops.aten.to.dtype, rest[0].dtype
            elif rest and isinstance(rest[0], torch.device):
                rest[0] = tensor.device
        if tensor.is_meta or self._known(tensor):
            return func(tensor, *rest, **kwargs)
        stand_in = blank_as(tensor)
        moved = [stand_in.device if isinstance(x, torch.device) else x for x in rest]
        copy = func(stand_in, *moved, **kwargs)
        return func(tensor, *rest, **kwargs) if storage_of(copy) == storage_of(stand_in) else copy


def _small(elements: int, dtype: torch.dtype) -> bool:
    return elements <= (_MOST_FLOATS if dtype.is_floating_point else _MOST_INTEGERS)


def _stays_small(op: Op, args: Any, result: Any) -> bool:
    if isinstance(result, Tensor):
        return _small(result.numel(), result.dtype)
    return op.name != "repeat" or prod(args[1]) <= _MOST_FLOATS


def _create(op: Op, args: Any, kwargs: Any) -> Any:
    """A tensor from nothing: real unless it is large, whichever device the model asks for."""
    if "device" in kwargs:
        kwargs["device"] = _CPU
    shapes = [arg for arg in args if isinstance(arg, list)]
    if len(shapes) != 1 or prod(shapes[0]) <= _MOST_FLOATS:
        return op.func(*args, **kwargs)
    tiny = [[1] * len(arg) if arg is shapes[0] else arg for arg in args]
    dtype = op.func(*tiny, **kwargs).dtype
    return op.func(*args, **kwargs) if _small(prod(shapes[0]), dtype) else blank(shapes[0], dtype)
