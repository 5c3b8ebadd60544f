"""What the tracer needs to know of a torch operator, worked out once for each."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tag, Tensor

from effprobe.cost.pytorch import kinds
from effprobe.cost.pytorch.products import PRODUCTS, Product
from effprobe.cost.pytorch.rules import RULES
from effprobe.results.counts import Kind

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# They carry the pointwise tag, but do not lay out their result as the others do.
_IRREGULAR = {"clone", "equal", "masked_fill", "frexp", "rrelu", "isfinite", "isinf", "ldexp"}
# Where the running statistics are, and the flag that makes them change. Schemas do not say so.
_STATISTICS = {"batch_norm", "native_batch_norm", "cudnn_batch_norm", "instance_norm"}
# The commonest views, which are three times as quick to call as methods.
_METHODS = {
    f"aten::{name}"
    for name in ("view", "reshape", "transpose", "permute", "select", "unsqueeze", "chunk", "t")
}


class Role(enum.Enum):
    FREE = "costs nothing, and needs no values"
    CONSTANT = "turns Python numbers into a tensor"
    REPOINTS = "gives its first argument another shape or other memory, at no cost"
    BRANCH = "is counted as the branch that it takes"
    PARTS = "is counted as the operators that it calls"
    WHOLE = "is counted as one operator"


@dataclass(frozen=True, slots=True)
class Op:
    func: Any
    name: str
    """Without `aten::` and the underscore of an in-place variant."""
    full_name: str
    role: Role
    kind: Kind | None
    """None if it may hold products."""
    product: Product | None
    rule: Callable[..., Any] | None
    in_parts: Any
    """Calls the operators that it is made of, if it is made of others."""
    broadcasts: bool
    reads_values: bool
    """Its result is a Python value, or has a shape that follows from values."""
    takes_objects: bool
    predictable: bool
    """Its result and its cost follow from the shapes of its tensors and its other arguments."""
    writes: tuple[tuple[int, str], ...]
    """The position and name of each argument that it changes."""

    def written(self, args: Any, kwargs: dict[str, Any]) -> list[Tensor]:
        if self.name in _STATISTICS:
            return tensors_in(args[3:5]) if args[5] else []
        return tensors_in([args[i] if i < len(args) else kwargs.get(x) for i, x in self.writes])


KNOWN: dict[int, Op] = {}
"""By the identity of the overload, which is quicker to look up than its hash."""


def describe(func: Any) -> Op:
    higher_order = isinstance(func, torch._ops.HigherOrderOperator)
    op = _describe_higher_order(func) if higher_order else _describe_overload(func)
    KNOWN[id(func)] = op
    return op


def tensors_in(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and type(value[0]) is not int:
            found += tensors_in(value)
    return found


def _describe_higher_order(func: Any) -> Op:
    name = f"higher_order::{func.name()}"
    return Op(
        func=func,
        name=name,
        full_name=name,
        role=Role.BRANCH if func.name() == "cond" else Role.WHOLE,
        kind=None,
        product=PRODUCTS.get(name),
        rule=None,
        in_parts=None,
        broadcasts=False,
        reads_values=False,
        takes_objects=False,
        predictable=False,
        writes=(),
    )


def _describe_overload(func: Any) -> Op:
    schema, tags = func._schema, func.tags
    name = schema.name.removeprefix("aten::")
    if not name.endswith("__"):
        name = name.removesuffix("_")
    pointwise = (Tag.pointwise in tags or name in kinds.BROADCASTING) and name not in _IRREGULAR
    kind = "element-wise" if pointwise else kinds.KINDS.get(name)
    if kind is None and (Tag.pointwise in tags or Tag.view_copy in tags):
        kind = "element-wise" if Tag.pointwise in tags else "data movement"
    composite = torch._C._dispatch_has_kernel(func.name()) and (
        func.has_kernel_for_dispatch_key(_COMPOSITE)
    )
    if name in ("lift_fresh", "scalar_tensor"):
        role = Role.CONSTANT
    elif Tag.inplace_view in tags or name in kinds.REPOINTING:
        role = Role.REPOINTS
    elif name in PRODUCTS or (kind and not (composite and name == "repeat_interleave")):
        role = Role.WHOLE
    elif func.is_view or name in kinds.FREE or "prim::" in name:
        role = Role.FREE
    else:
        role = Role.PARTS if composite else Role.WHOLE
    reads_values = Tag.data_dependent_output in tags or Tag.dynamic_output_shape in tags
    arguments = list(enumerate(schema.arguments))
    writes = [(i, x.name) for i, x in arguments if x.alias_info and x.alias_info.is_write]
    return Op(
        func=getattr(Tensor, name) if schema.name in _METHODS else func._op,
        name=name,
        full_name=schema.name,
        role=role,
        kind=kind,
        product=PRODUCTS.get(name),
        rule=RULES.get(schema.name.removeprefix("aten::")),
        in_parts=partial(func._op_dk, _COMPOSITE) if composite else None,
        broadcasts=pointwise and schema.name.startswith("aten::"),
        reads_values=reads_values,
        predictable="::" not in name and "quantize" not in name and not reads_values,
        takes_objects="quantized" in name,
        writes=((3, ""),) if name in _STATISTICS else tuple(writes),
    )
