"""Sees each operator that a model calls, and writes down what it costs."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from effprobe.cost.custom import FORMULAS
from effprobe.cost.pytorch import kinds
from effprobe.cost.pytorch.disguise import disguised
from effprobe.cost.pytorch.footprints import UNCOUNTED, Footprint, bytes_of, footprint, packed_bytes
from effprobe.cost.pytorch.inventory import Inventory, storage_of, storages_of
from effprobe.cost.pytorch.memo import MEMO, remember, signature
from effprobe.cost.pytorch.operators import KNOWN, Op, Role, describe, tensors_in
from effprobe.cost.pytorch.packed import packed_in, unpacked
from effprobe.cost.pytorch.runners import IN_PARTS, RealRunner, ShapeRunner, by_rule
from effprobe.cost.tally import LAST_USE, Tally

_NO_PARAMETERS = (0, "")
_WHOLE, _FREE = Role.WHOLE, Role.FREE


class Tracer(TorchDispatchMode):
    """Needs inference mode, in which operators such as `linear` and `lstm` arrive whole."""

    supports_higher_order_operators = True

    def __init__(self, inventory: Inventory, runner: RealRunner, inputs: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tally = Tally()
        self._inventory = inventory
        self.runner = runner
        self._unread = inventory.parameters_by_storage()
        self._owners = {k: owner for k, (_, owner) in self._unread.items() if inventory.scripted}
        self._activations = {storage_of(x): self.tally.allocate(bytes_of(x)) for x in inputs}
        self.follows_shapes = isinstance(runner, ShapeRunner) and not FORMULAS
        self._real_inputs = not all(x.is_meta for x in inputs)
        self._constants: dict[object, object] = {}
        # Freezing a scripted model turns its parameters into constants.
        self._frozen = (
            inventory.scripted and not self._unread and not list(inventory.modules[0].buffers())
        )
        self._muted = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing here is compiled, and guarding against it would import dynamo: a second lost."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = KNOWN.get(id(func)) or describe(func)
        if op.role is _WHOLE or op.full_name in FORMULAS:
            return self.call(op, args, kwargs or {})
        if op.role is _FREE:
            return disguised(op.func(*args, **kwargs or {}), args)
        return self._pass_through(op, args, kwargs or {})

    def call(self, op: Op, args: Any, kwargs: Any, module: str | None = None) -> Any:
        """An operator that is counted whole. The module is the running one, unless it is given."""
        if not (self.follows_shapes and op.predictable) or self._muted:
            return self._run(op, args, kwargs, tensors_in([*args, *kwargs.values()]))
        parts: list[object] = [id(op)]
        tensors: list[Tensor] = []
        signature((*args, *kwargs.items()) if kwargs else args, parts, tensors)
        # What is all real may be worked out, and what is written into a real tensor spoils it.
        if not (tensors and (tensors[0].is_meta or (tensors[-1].is_meta and not op.writes))):
            return self._run(op, args, kwargs, tensors)
        key = tuple(parts)
        if known := MEMO.get(key):
            found, result = known.footprint, known.result(tensors[0])
            if found is None:
                return disguised(op.func(*args, **kwargs), args)
        elif isinstance(result := by_rule(op, args, kwargs, tensors), Tensor):
            disguised(result, args)
            found = footprint(op, args, kwargs, tensors, [result])
            remember(key, found, result, tensors[0])
        else:
            return self._run(op, args, kwargs, tensors, key)
        if result is not tensors[0]:
            self._activations[storage_of(result)] = self.tally.allocate(found.written_bytes)
        self._book(op, tensors, found, module)
        return result

    def finish(self, outputs: list[Tensor]) -> Tally:
        for tensor in outputs:
            if life := self._activations.get(storage_of(tensor)):
                self.tally.keep(life)
        for params, owner in self._unread.values():
            self.tally.add_unused(owner, params)
        return self.tally

    def _pass_through(self, op: Op, args: Any, kwargs: Any) -> Any:
        if op.role is Role.CONSTANT:
            constant = self.runner.run(op, args, kwargs, [])
            # It may have the address of an activation that is gone.
            self._activations.pop(storage_of(constant), None)
            return constant
        if op.role is Role.REPOINTS:
            self.runner.will_repoint(args[0])
            return op.func(*args, **kwargs)
        with self:
            if op.role is Role.BRANCH:
                return args[1 if args[0] else 2](*args[3])
            return op.in_parts(*args, **kwargs)

    def _run(self, op: Op, args: Any, kwargs: Any, inputs: list[Tensor], key: Any = None) -> Any:
        result = disguised(self.runner.run(op, args, kwargs, inputs), args)
        if result is IN_PARTS:
            muted, self._muted = self._muted, True
            try:
                result = self._pass_through(op, args, kwargs)
            finally:
                self._muted = muted
        if self._muted:
            return result
        if op.name in kinds.MAY_BE_FREE and storage_of(result) == storage_of(args[0]):
            if key and op.name not in kinds.CONVERTING:
                remember(key, None, result, args[0])
            return result
        single = isinstance(result, Tensor)
        outputs = [result] if single else tensors_in([result])
        before = storages_of(inputs)
        fresh = False
        for tensor in outputs:
            if (storage := storage_of(tensor)) not in before:
                self._activations[storage] = self.tally.allocate(bytes_of(tensor))
                self.runner.made.add(storage)
                fresh = True
        if (outputs and not fresh and not op.writes) or op.name in kinds.ALLOCATING:
            return result  # a view after all, or memory that is not touched yet
        found = footprint(op, args, kwargs, inputs, outputs)
        if key and single and _repeats(op, args, kwargs, result, inputs[0], fresh=fresh):
            remember(key, found, result, inputs[0])
        if op.reads_values and self._real_inputs and _decides_on_values(op, inputs):
            self.tally.depends_on_values |= any(each in self._activations for each in before)
        params = weight_bytes = 0
        for packed in packed_in(args) if op.takes_objects else ():
            weights = unpacked(packed)
            params += self._first_sight(hash(packed), weights)
            weight_bytes += packed_bytes(op, args, weights, outputs)
        self._book(op, inputs, found, None, params, weight_bytes)
        return result

    def _book(
        self,
        op: Op,
        inputs: list[Tensor],
        found: Footprint,
        module: str | None,
        params: int = 0,
        weight_bytes: int = 0,
    ) -> None:
        if found.work is UNCOUNTED:
            self.tally.uncounted.add(op.full_name)
        (kind, madds, element_ops, _), read_bytes, activation_bytes = found
        inventory, tally, activations = self._inventory, self.tally, self._activations
        module, step = inventory.running() if module is None else module, len(tally.rows)
        for storage, size in zip(storages_of(inputs), read_bytes):  # noqa: B905 - for speed
            if storage in activations:
                activations[storage][LAST_USE] = step
                activation_bytes += size
            else:
                weight_bytes += size
                params += self._unread.pop(storage, _NO_PARAMETERS)[0]
        for tensor in inputs if inventory.scripted else ():
            if (storage := storage_of(tensor)) not in activations:
                module = self._owners.get(storage, module)  # TorchScript calls submodules unseen
                if self._frozen and tensor.dim() and tensor.is_floating_point():
                    params += self._first_sight(storage, [tensor])
        row = (module, op.name, kind, params, madds, element_ops, activation_bytes, weight_bytes)
        tally.rows.append(row)

    def _first_sight(self, key: object, weights: list[Tensor]) -> int:
        if key in self._constants:
            return 0
        self._constants[key] = weights
        return sum(each.numel() for each in weights)


def _repeats(op: Op, args: Any, kwargs: Any, result: Tensor, first: Tensor, *, fresh: bool) -> bool:
    """Whether nothing more happens at the next such call than that a like result comes back."""
    if op.writes and any(each is not first for each in op.written(args, kwargs)):
        return False
    return result is first or (fresh and result.is_meta and not result.storage_offset())


def _decides_on_values(op: Op, inputs: list[Tensor]) -> bool:
    return op.name != "index" or any(x.dtype in (torch.bool, torch.uint8) for x in inputs[1:])
