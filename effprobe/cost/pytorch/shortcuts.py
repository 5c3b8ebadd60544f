"""The commonest layers hand their operator straight to the tracer.

The way through `forward`, the argument parser and the dispatcher takes longer than the count.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from effprobe.cost.pytorch.disguise import Disguised
from effprobe.cost.pytorch.inventory import Inventory
from effprobe.cost.pytorch.operators import KNOWN, describe
from effprobe.cost.pytorch.tracer import Tracer

Fields = dict[str, Any]
Call = tuple[Any, tuple[Any, ...]] | None
"""An operator and its arguments, or None to let `forward` decide."""
Shortcut = Callable[[Fields, Tensor], Call]

aten = torch.ops.aten


def _conv(own: Fields, x: Tensor) -> Call:
    if own["padding_mode"] != "zeros" or type(own["padding"]) is str:
        return None
    weights = own["_parameters"]
    sizes = own["stride"], own["padding"], own["dilation"], own["groups"]
    return aten.conv2d.default, (x, weights["weight"], weights["bias"], *sizes)


def _batch_norm(own: Fields, x: Tensor) -> Call:
    weights, statistics = own["_parameters"], own["_buffers"]
    if own["training"] or statistics["running_mean"] is None or x.dim() != 4:
        return None
    tensors = (
        x,
        weights["weight"],
        weights["bias"],
        statistics["running_mean"],
        statistics["running_var"],
    )
    return aten.batch_norm.default, (*tensors, False, 0.0, own["eps"], False)


def _linear(own: Fields, x: Tensor) -> Call:
    return aten.linear.default, (x, own["_parameters"]["weight"], own["_parameters"]["bias"])


def _layer_norm(own: Fields, x: Tensor) -> Call:
    weights = own["_parameters"]
    return aten.layer_norm.default, (x, own["normalized_shape"], weights["weight"], weights["bias"])


def _activation(name: str) -> Shortcut:
    return lambda own, x: (getattr(aten, name + "_" * own["inplace"]).default, (x,))


_SHORTCUTS: dict[type, Shortcut] = {
    nn.Conv2d: _conv,
    nn.BatchNorm2d: _batch_norm,
    nn.Linear: _linear,
    nn.LayerNorm: _layer_norm,
    nn.ReLU: _activation("relu"),
    nn.SiLU: _activation("silu"),
    nn.Hardswish: _activation("hardswish"),
}


def take_shortcuts(inventory: Inventory, tracer: Tracer) -> None:
    """Changes the modules, so they must be borrowed."""
    if not tracer.follows_shapes or nn.modules.module._has_any_global_hook():
        return
    for module in inventory.modules:
        if (arguments := _SHORTCUTS.get(type(module))) and (name := inventory.only_name(module)):
            call = partial(_call, tracer, module, name, arguments)
            vars(module).setdefault("_compiled_call_impl", call)


def _call(
    tracer: Tracer, module: nn.Module, name: str, arguments: Shortcut, *args: Any, **kwargs: Any
) -> Any:
    own = vars(module)
    changed = own["_forward_hooks"] or own["_forward_pre_hooks"] or "forward" in own
    if changed or kwargs or len(args) != 1 or type(args[0]) is not Disguised:
        return module._call_impl(*args, **kwargs)
    if not (call := arguments(own, args[0])):
        return module._call_impl(*args)
    with torch._C._DisableTorchDispatch():
        return tracer.call(KNOWN.get(id(call[0])) or describe(call[0]), call[1], {}, name)
