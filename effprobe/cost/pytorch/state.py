"""Lends a model out for inference, and takes it back exactly as it was."""

import copy
import operator
import sys
import types
import warnings
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from effprobe.cost.pytorch.inventory import Inventory, storage_of

_CONTAINERS = frozenset({dict, OrderedDict, defaultdict, list, set, deque})
_PLAIN = frozenset({int, float, bool, str, type(None), torch.dtype, Tensor, nn.Parameter})
_NOT_STATE = (nn.Module, Tensor, type, types.ModuleType, torch.fx.Graph)
_MODULE_FIELDS = frozenset(vars(nn.Module()))
_module_containers = operator.itemgetter(
    *(name for name, value in vars(nn.Module()).items() if type(value) in _CONTAINERS)
)
# Far enough for a cache in a helper object, and short of a whole program behind a back reference.
_DEPTH = 3


@contextmanager
def borrowed(inventory: Inventory) -> Iterator[None]:
    """Whatever `forward` assigns or caches is dropped afterwards. Writes into tensors are not seen
    here: the runners undo those.
    """
    snapshot = _Snapshot(inventory)
    scripted = [x for x in inventory.modules if inventory.scripted and _trains_in_script(x)]
    with ExitStack() as stack:
        stack.callback(snapshot.restore)
        # Not `eval()`: models override it, and some merge weights there.
        for module in inventory.modules:
            if "training" in vars(module):
                vars(module)["training"] = False
        for module in scripted:
            module.training = False
            stack.callback(setattr, module, "training", True)
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        # The fused path hides the modules inside a transformer layer.
        mha = torch.backends.mha
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        stack.enter_context(torch.jit.optimized_execution(False))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if "torch._dynamo" in sys.modules and any(map(_is_compiled, inventory.modules)):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def scratch_copy(module: nn.Module) -> nn.Module:
    """For runs that no tracer watches over. It has buffers of its own, and the same parameters."""
    attributes = (value for each in module.modules() for value in vars(each).values())
    # `deepcopy` refuses tensors that were computed from parameters, as by weight normalisation.
    derived = [x for x in attributes if isinstance(x, Tensor) and not x.is_leaf]
    shared = [x for x in module.parameters() if not nn.parameter.is_lazy(x)]
    return copy.deepcopy(module, {id(each): each for each in (*shared, *derived)})


def _trains_in_script(module: nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule) and getattr(module, "training", False)


def _is_compiled(module: nn.Module) -> bool:
    return "_orig_mod" in module._modules or "_compiled_call_impl" in vars(module)


class _Snapshot:
    def __init__(self, inventory: Inventory) -> None:
        self._empty: list[Any] = []
        self._filled: list[tuple[Any, Any]] = []
        self._seen: set[int] = set()
        tensors = [*(each for each, _ in inventory.parameters.values()), *inventory.buffers]
        self._data = [(tensor, tensor.data) for tensor in tensors]
        for module in inventory.modules:
            fields = vars(module)
            self._filled.append((fields, fields.copy()))
            if not (inventory.scripted and isinstance(module, torch.jit.ScriptModule)):
                containers = _module_containers(fields)
                self._empty += [each for each in containers if not each]
                self._filled += [(each, each.copy()) for each in containers if each]
                self._add([fields[name] for name in fields.keys() - _MODULE_FIELDS], _DEPTH)
        for kind in {type(module) for module in inventory.modules}:
            self._add([x for x in vars(kind).values() if type(x) in _CONTAINERS], 1)

    def _add(self, values: Iterable[Any], depth: int) -> None:
        for value in values:
            kind = type(value)
            if kind in _PLAIN or kind is tuple or id(value) in self._seen:
                continue
            self._seen.add(id(value))
            if kind not in _CONTAINERS:
                if isinstance(value, _NOT_STATE) or not kind.__dictoffset__:
                    continue
                value = vars(value)
            self._filled.append((value, value.copy()))
            if depth > 1:
                self._add(value.values() if isinstance(value, dict) else value, depth - 1)

    def restore(self) -> None:
        for container in filter(None, self._empty):
            container.clear()
        for container, before in self._filled:
            mapping = isinstance(container, dict)
            now, then = (container.values(), before.values()) if mapping else (container, before)
            if len(now) != len(then) or not all(map(operator.is_, now, then)):
                container.clear()
                (container.update if mapping or type(before) is set else container.extend)(before)
        for tensor, data in self._data:
            if tensor.shape != data.shape or (
                tensor.layout is torch.strided and storage_of(tensor) != storage_of(data)
            ):
                tensor.data = data
