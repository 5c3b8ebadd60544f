"""Counts a PyTorch module by following shapes through it, with no arithmetic done."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from effprobe.cost import formulas
from effprobe.results.records import Cost


def _convolution(args: Sequence[Any], output: Tensor) -> int:
    input_, weight, transposed = args[0], args[1], args[6]
    if transposed:
        return formulas.transposed_conv_madds(input_.shape, weight.shape)
    return formulas.conv_madds(output.shape, weight.shape)


def _product(left: int) -> Callable[[Sequence[Any], Tensor], int]:
    return lambda args, output: formulas.matmul_madds(output.shape, args[left].shape)


_MADDS = {
    "aten::convolution": _convolution,
    "aten::mm": _product(left=0),
    "aten::bmm": _product(left=0),
    "aten::addmm": _product(left=1),
    "aten::baddbmm": _product(left=1),
}

# Besides what torch tags as pointwise. Anything else may hold products, so it is `uncounted`.
_WITHOUT_PRODUCTS = {"aten::cat", "aten::clone", "aten::_to_copy", "aten::mean", "aten::sum"}


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


class _Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.madds = 0
        self.operator_bytes: list[int] = []
        self.uncounted: set[str] = set()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing here is compiled, and guarding against it would import dynamo: a second lost."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(Tensor, lambda t: t.to("meta"), (args, kwargs or {}))
        output = func(*args, **kwargs)
        name = func._schema.name
        if func.is_view or name == "aten::_unsafe_view":
            return output
        inputs, outputs = _tensors_in((args, kwargs)), _tensors_in(output)
        self.operator_bytes.append(sum(tensor.nbytes for tensor in inputs + outputs))
        if name in _MADDS:
            self.madds += _MADDS[name](args, output)
        elif inputs and torch.Tag.pointwise not in func.tags and name not in _WITHOUT_PRODUCTS:
            self.uncounted.add(name)
        return output


def count(module: nn.Module, *inputs: Tensor) -> Cost:
    """The cost of one call. The inputs may be on the meta device."""
    with torch.no_grad(), _Counter() as counter:
        module(*inputs)
    return Cost(
        params=sum(parameter.numel() for parameter in module.parameters()),
        madds=counter.madds,
        memory_bytes=sum(counter.operator_bytes),
        weight_bytes=sum(parameter.nbytes for parameter in module.parameters()),
        largest_operator_bytes=max(counter.operator_bytes, default=0),
        operators=len(counter.operator_bytes),
        uncounted=sorted(counter.uncounted),
    )
