"""The grouped product of a mixture of experts, which torch's exporter cannot translate."""

from collections.abc import Callable
from typing import Any

import torch
from onnx import TensorProto
from onnxscript import opset18

op: Any = opset18


def translations() -> dict[Any, Callable[..., Any]]:
    """transformers has an operator of its own for it, once one of its models has been built."""
    fallback = getattr(torch.ops.transformers, "grouped_mm_fallback", None)
    return {each.default: _grouped_mm for each in (torch.ops.aten._grouped_mm, fallback) if each}


def _grouped_mm(tokens: Any, experts: Any, offs: Any = None, *unused: Any, **more: Any) -> Any:
    """Each expert gets its own run of the sorted tokens, so an idle one does no work."""
    if (len(tokens.shape), len(experts.shape)) != (2, 3) or any(unused) or any(more.values()):
        raise NotImplementedError("only a plain product of tokens and experts can be grouped")
    ends, first_axis = op.Cast(offs, to=TensorProto.INT64), op.Constant(value_ints=[0])
    start, results = first_axis, []
    for expert in range(experts.shape[0]):
        end = op.Gather(ends, op.Constant(value_ints=[expert]))
        weights = op.Gather(experts, op.Constant(value_int=expert))
        results.append(op.MatMul(op.Slice(tokens, start, end, first_axis), weights))
        start = end
    return op.Concat(*results, axis=0)
