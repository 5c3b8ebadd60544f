"""Lends a model out for inference, and takes it back exactly as it was."""

import copy
import operator
import sys
import types
import warnings
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, filterfalse
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from effprobe.cost.pytorch.inventory import Inventory

_CONTAINERS = frozenset({dict, OrderedDict, defaultdict, list, set, deque})
_PLAIN = frozenset({int, float, bool, str, tuple, type(None), Tensor, nn.Parameter})
_NOT_STATE = (nn.Module, Tensor, type, types.ModuleType, torch.fx.Graph)
_MODULE_FIELDS = frozenset(vars(nn.Module()))
_hook_tables = operator.itemgetter(*(name for name in _MODULE_FIELDS if "hooks" in name))
_call_hooks = operator.itemgetter("_forward_pre_hooks", "_forward_hooks")  # some remove themselves
_registries = operator.itemgetter(
    "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"
)
# Far enough for a cache in a helper object, and short of a whole program behind a back reference.
_DEPTH = 4


@contextmanager
def borrowed(inventory: Inventory, arguments: Sequence[object] = ()) -> Iterator[None]:
    """What `forward` assigns or caches is dropped afterwards. Runners undo writes to tensors."""
    snapshot = _Snapshot(inventory.modules, arguments)
    scripted = list(filter(_trains_in_script, inventory.modules)) if inventory.scripted else []
    with ExitStack() as stack:
        stack.callback(snapshot.restore)
        # Not `eval()`: models override it, and some merge weights there.
        for fields in map(vars, inventory.modules):
            if "training" in fields:
                fields["training"] = False
        for module in scripted:
            module.training = False
            stack.callback(setattr, module, "training", True)
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        # The fused path hides the modules inside a transformer layer.
        mha = torch.backends.mha
        stack.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        stack.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if "torch._dynamo" in sys.modules:  # a part of the model may be compiled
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


class _Snapshot:
    """Shallow copies of every container that modules and arguments reach, a level at a time."""

    def __init__(self, modules: list[nn.Module], arguments: Sequence[object]) -> None:
        self._fields = list(map(vars, modules))
        self._fields_before = list(map(dict.copy, self._fields))
        self._first_new_hook = RemovableHandle.next_id
        # TorchScript keeps its own in C++.
        self._eager = [x for x in self._fields if type(x.get("_parameters")) in _CONTAINERS]
        own = list(chain.from_iterable(map(_registries, self._eager)))
        self._empty: list[Any] = list(filterfalse(None, own))
        own += [table for table in chain.from_iterable(map(_call_hooks, self._eager)) if table]
        self._filled = [(each, each.copy()) for each in filter(None, own)]
        shared = [x for kind in set(map(type, modules)) for x in vars(kind).values()]
        level = [each for each in shared if type(each) in _CONTAINERS]
        level += [
            fields[name] for fields in self._fields for name in fields.keys() - _MODULE_FIELDS
        ]
        level += arguments
        seen: set[int] = set()
        for _ in range(_DEPTH):
            level = [each for each in level if type(each) not in _PLAIN]
            objects = [each for each in level if type(each) not in _CONTAINERS]
            if objects:
                level = [each for each in level if type(each) in _CONTAINERS]
                level += [vars(each) for each in objects if holds_state(each)]
            self._empty += filterfalse(None, level)
            filled = {id(each): each for each in filter(None, level) if id(each) not in seen}
            seen.update(filled)
            self._filled += [(each, each.copy()) for each in filled.values()]
            level = list(chain.from_iterable(map(_members, filled.values())))

    def restore(self) -> None:
        for fields, before in zip(self._fields, self._fields_before, strict=True):
            fields.clear()
            fields.update(before)
        # Every hook takes the next number, so the many tables of hooks need no copies.
        if RemovableHandle.next_id > self._first_new_hook:
            for table in chain.from_iterable(map(_hook_tables, self._eager)):
                for number in [each for each in table if each >= self._first_new_hook]:
                    del table[number]
        for container in filter(None, self._empty):
            container.clear()
        for container, before in self._filled:
            now, then = _members(container), _members(before)
            if len(now) != len(then) or any(map(operator.is_not, now, then)):
                container.clear()
                refill = container.extend if isinstance(before, list | deque) else container.update
                refill(before)


def holds_state(value: object) -> bool:
    return not isinstance(value, _NOT_STATE) and bool(type(value).__dictoffset__)


def _members(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container
