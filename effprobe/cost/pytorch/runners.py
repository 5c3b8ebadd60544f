"""Two ways to get an operator's result: by running it, and by following shapes alone."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from effprobe.cost.pytorch import kinds, probes
from effprobe.cost.pytorch.disguise import CPU, NeedsValues
from effprobe.cost.pytorch.inventory import storage_of
from effprobe.cost.pytorch.layouts import META, blank, blank_as
from effprobe.cost.pytorch.operators import Op, tensors_in

# Whatever follows from constants, integer inputs and small weights is worked out for real: models
# branch on masks, and keep tables in caches that outlive the count.
_MOST_WORKED_OUT = 2**22
_SMALL_WEIGHT = 2**12

IN_PARTS = object()
"""Returned for an operator whose result is best found through the operators that it calls."""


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
                self.will_repoint(tensor)  # observers resize theirs inside the kernel
        if op.writes or op.name in kinds.MAY_BE_FREE:
            return op.func(*args, **kwargs)
        # An inference tensor that stayed in a cache would break training later.
        with torch.inference_mode(False), torch.no_grad():
            return op.func(*args, **kwargs)


class ShapeRunner(RealRunner):
    def __init__(self) -> None:
        super().__init__()
        self._spoiled: dict[int, Tensor] = {}
        """Real tensors that would have been written to, and so hold values that are not true."""

    def run(self, op: Op, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        if not tensors:
            return self._create(op, args, kwargs)
        if not op.predictable and ("quantize" in op.name or "higher_order" in op.name):
            raise NeedsValues(op.full_name)
        if op.name in kinds.MAY_BE_FREE:
            return self._view_or_copy(op, args, kwargs)
        result = by_rule(op, args, kwargs, tensors)
        if all(map(self._known, tensors)) and _stays_small(op, args, result):
            return self._work_out(op, args, kwargs, tensors)
        if op.writes:
            self._spoil(op.written(args, kwargs))
        if result is not None:
            return result
        if op.product and len({each.dtype for each in tensors[:3]}) > 1:
            raise NeedsValues  # wrong, or right under autocast: meta kernels would accept either
        if op.product and op.in_parts and not probes.is_quick(op, tensors):
            return IN_PARTS
        try:
            return probes.probe(op, args, kwargs, tensors, self._known)
        except Exception as error:
            if op.reads_values or "::" in op.name:
                raise NeedsValues from error
            raise

    def _work_out(self, op: Op, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
        if "device" in kwargs:
            kwargs["device"] = CPU
        return super().run(op, args, kwargs, tensors)

    def _create(self, op: Op, args: Any, kwargs: Any) -> Any:
        """A tensor from nothing: real unless it is large, whichever device the model asks for."""
        shapes = [arg for arg in args if isinstance(arg, list)]
        if len(shapes) != 1 or prod(shapes[0]) <= _MOST_WORKED_OUT:
            return self._work_out(op, args, kwargs, [])
        tiny = [[1] * len(arg) if arg is shapes[0] else arg for arg in args]
        return blank(shapes[0], self._work_out(op, tiny, kwargs, []).dtype)

    def _known(self, tensor: Tensor) -> bool:
        if tensor.is_meta or not tensor.is_cpu:
            return False
        storage = storage_of(tensor)
        weight = tensor.is_floating_point() and storage not in self.made
        most = _SMALL_WEIGHT if weight else _MOST_WORKED_OUT
        return tensor.numel() <= most and storage not in self._spoiled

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
                rest[0] = META if tensor.is_meta else tensor.device
        if tensor.is_meta or self._known(tensor):
            return func(tensor, *rest, **kwargs)
        stand_in = blank_as(tensor)
        moved = [stand_in.device if isinstance(x, torch.device) else x for x in rest]
        copy = func(stand_in, *moved, **kwargs)
        return func(tensor, *rest, **kwargs) if storage_of(copy) == storage_of(stand_in) else copy


def by_rule(op: Op, args: Any, kwargs: Any, tensors: list[Tensor]) -> Any:
    """None if there is no rule for these arguments."""
    if "out" in kwargs:
        return None
    if op.broadcasts:
        return probes.element_wise(op, args, kwargs, tensors)
    return op.rule and op.rule(*args, **kwargs)


def _stays_small(op: Op, args: Any, result: Any) -> bool:
    if isinstance(result, Tensor):
        return result.numel() <= _MOST_WORKED_OUT
    if op.name == "repeat":
        return bool(args[0].numel() * prod(args[1]) <= _MOST_WORKED_OUT)
    return not op.product or prod(map(Tensor.numel, tensors_in(args))) <= _MOST_WORKED_OUT
