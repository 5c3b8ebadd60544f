"""A model's modules and parameters, and which module is running."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

_storage_id: Callable[[Tensor], int] = torch._C._storage_id  # type: ignore[attr-defined]
_CALL = nn.Module._wrapped_call_impl.__code__
# Enough for any real sharing. Nested sharing would otherwise multiply the names without end.
_MOST_NAMES = 256


class Inventory:
    def __init__(self, root: nn.Module) -> None:
        self.modules: list[nn.Module] = []
        self.parameters: dict[int, tuple[Tensor, str]] = {}
        """By identity, each with the name of its first owner."""
        self.graph_scope = ""
        """Inside an exported graph: the module that the running node came from."""
        self._names: dict[int, list[str]] = {}
        self._add("", root)
        kinds = set(map(type, self.modules))
        self.scripted = any(issubclass(kind, torch.jit.ScriptModule) for kind in kinds)
        self.exported = any(issubclass(kind, torch.fx.GraphModule) for kind in kinds)

    def _add(self, name: str, module: nn.Module) -> None:
        if names := self._names.get(id(module)):
            if len(names) == _MOST_NAMES or name.startswith(names[0] and f"{names[0]}."):
                return  # or it holds its own parent
            names.append(name)
        else:
            self._names[id(module)] = [name]
            self.modules.append(module)
            for _, parameter in module._parameters.items():
                if parameter is not None:
                    self.parameters.setdefault(id(parameter), (parameter, name))
        for key, child in module._modules.items():
            if child is not None:
                self._add(f"{name}.{key}" if name else key, child)

    def parameters_by_storage(self) -> dict[int, tuple[int, str]]:
        """How many parameters each storage holds, and their owner. Views lead to the same entry."""
        found: dict[int, tuple[int, str]] = {}
        for parameter, owner in self.parameters.values():
            key = storage_of(parameter)
            found[key] = (parameter.numel() + (found[key][0] if key in found else 0), owner)
        return found

    def only_name(self, module: nn.Module) -> str | None:
        names = self._names[id(module)]
        return names[0] if len(names) == 1 else None

    def running(self, frame: FrameType | None = None) -> str:
        """Read off the call stack: hooks would be slower, and would change the model."""
        frame = frame or sys._getframe(3)
        while frame:
            if frame.f_code is _CALL and (names := self._names.get(id(frame.f_locals["self"]))):
                if len(names) > 1 and frame.f_back:  # shared: named after the parent that calls it
                    parent = self.running(frame.f_back) + "."
                    return next((name for name in names if name.startswith(parent)), names[0])
                if self.graph_scope:
                    return f"{names[0]}.{self.graph_scope}".lstrip(".")
                return names[0]
            frame = frame.f_back
        return ""


def storage_of(tensor: Tensor) -> int:
    try:
        return _storage_id(tensor)
    except RuntimeError:  # sparse, and other tensors that are not one block of memory
        return id(tensor)


def storages_of(tensors: list[Tensor]) -> list[int]:
    try:
        return list(map(_storage_id, tensors))
    except RuntimeError:
        return list(map(storage_of, tensors))


def follow_exported_graphs(inventory: Inventory) -> None:
    """An exported graph calls no submodules, but each node says which one it came from."""
    for module in inventory.modules if inventory.exported else ():
        if isinstance(module, torch.fx.GraphModule) and "range_constraints" in vars(module):
            vars(module)["forward"] = _GraphWalker(module, inventory)


class _GraphWalker(torch.fx.Interpreter):
    def __init__(self, module: torch.fx.GraphModule, inventory: Inventory) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._inventory = inventory

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        exported_order = self.module._in_spec.child(1).context  # type: ignore[union-attr, operator]
        try:
            return self.run(*args, *(kwargs[name] for name in exported_order))
        finally:
            self._inventory.graph_scope = ""

    def run_node(self, n: torch.fx.Node) -> Any:
        stack = list(n.meta.get("nn_module_stack", {}).values())
        self._inventory.graph_scope = stack[-1][0] if stack else ""
        return super().run_node(n)
