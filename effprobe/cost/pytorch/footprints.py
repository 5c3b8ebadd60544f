"""What one call of a torch operator costs, from its arguments and its result."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from effprobe.cost import custom
from effprobe.cost.formulas import ELEMENT_KINDS, Work, experts_read
from effprobe.cost.pytorch import kinds
from effprobe.cost.pytorch.operators import Op

_PARTIAL_READERS = kinds.OVERWRITING | kinds.SELECTING | kinds.BAGS
_EXPERT_PRODUCTS = ("_grouped_mm", "_scaled_grouped_mm", "transformers::grouped_mm_fallback")


class Footprint(NamedTuple):
    work: Work
    read_bytes: list[int]
    """For each tensor among the arguments."""
    written_bytes: int


def footprint(
    op: Op, args: Any, kwargs: Any, inputs: list[Tensor], outputs: list[Tensor]
) -> Footprint:
    read, written = list(map(bytes_of, inputs)), sum(map(bytes_of, outputs))
    if op.name in _PARTIAL_READERS and inputs and not op.takes_objects:
        read[0] = _elements_read(op, args, outputs) * inputs[0].element_size()
    elif op.name in kinds.SCATTERING and op.writes:
        read[0], written = 0, read[-1]
    elif op.name in _EXPERT_PRODUCTS and (inputs[0].dim(), inputs[1].dim()) == (2, 3):
        experts = inputs[1].shape[0]
        read[1] = read[1] * experts_read(inputs[0].shape[0], experts) // max(experts, 1)
    if "out" in kwargs:
        read[-1] = 0
    return Footprint(_work(op, args, kwargs, inputs, outputs), read, written)


def packed_bytes(op: Op, args: Any, weights: list[Tensor], outputs: list[Tensor]) -> int:
    """What is read of quantized weights. The rows of a table hold a byte for each element."""
    if op.name in _PARTIAL_READERS:
        return _elements_read(op, args, outputs)
    return sum(map(bytes_of, weights))


def bytes_of(tensor: Tensor) -> int:
    """An axis that is only broadcast is read once."""
    try:
        size, strides = tensor.nbytes, tensor.stride()
    except RuntimeError:  # sparse or nested
        return tensor.numel() * tensor.element_size()
    if size and 0 in strides:
        for length, stride in zip(tensor.shape, strides, strict=True):
            size //= 1 if stride else length
    return size


def _work(op: Op, args: Any, kwargs: Any, inputs: list[Tensor], outputs: list[Tensor]) -> Work:
    if op.full_name in custom.FORMULAS:
        shapes = tree_map_only(Tensor, lambda x: tuple(x.shape), (list(args), outputs, kwargs))
        return custom.apply_formula(op.full_name, custom.Call(*shapes))
    if op.product and all(x.layout is torch.strided and not x.is_nested for x in inputs):
        return op.product(args, outputs[0])
    if op.kind in ELEMENT_KINDS:
        return Work(op.kind, 0, max(map(Tensor.numel, inputs + outputs)))
    return Work(op.kind) if op.kind else UNCOUNTED


UNCOUNTED = Work("other")


def _elements_read(op: Op, args: Any, outputs: list[Tensor]) -> int:
    """Of the first argument, by an operator that does not read all of it."""
    if op.name in kinds.BAGS:
        return int(args[1].numel() * outputs[0].shape[-1])
    return outputs[0].numel() if op.name in kinds.SELECTING else 0
