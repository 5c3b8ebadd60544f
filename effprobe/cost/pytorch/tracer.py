"""Sees each operator that a model calls, and writes down what it costs."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from effprobe.cost import custom
from effprobe.cost.formulas import ELEMENT_KINDS, Work
from effprobe.cost.pytorch import kinds
from effprobe.cost.pytorch.inventory import Inventory, storage_of
from effprobe.cost.pytorch.operators import COMPOSITE, KNOWN, Op, Role, describe, tensors_in
from effprobe.cost.pytorch.packed import packed_in, unpacked
from effprobe.cost.pytorch.runners import IN_PARTS, RealRunner
from effprobe.cost.tally import Tally

_PARTIAL_READERS = kinds.OVERWRITING | kinds.ALLOCATING | kinds.SELECTING | kinds.BAGS


class Tracer(TorchDispatchMode):
    """Needs inference mode, in which operators such as `linear` and `lstm` arrive whole."""

    supports_higher_order_operators = True

    def __init__(self, inventory: Inventory, runner: RealRunner, inputs: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tally = Tally()
        self._inventory = inventory
        self.runner = runner
        self._unread = inventory.parameters_by_storage()
        self._owners = {key: owner for key, (_, owner) in self._unread.items()}
        self._activations = {storage_of(x): self.tally.allocate(_bytes(x)) for x in inputs}
        self._real_inputs = not all(x.is_meta for x in inputs)
        self._constants: dict[object, object] = {}
        # Freezing a scripted model turns its parameters into constants.
        self._frozen = inventory.scripted and not self._unread and not inventory.buffers
        self._muted = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing here is compiled, and guarding against it would import dynamo: a second lost."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        op = KNOWN.get(id(func)) or describe(func)
        kwargs = kwargs or {}
        if op.role is not Role.WHOLE and op.full_name not in custom.FORMULAS:
            if op.role is Role.PARTS:
                return self._in_parts(op, args, kwargs)
            if op.role is Role.CONSTANT:  # it may have the address of an activation that is gone
                self._activations.pop(storage_of(args[0]), None)
            return func(*args, **kwargs)
        if op.name == "higher_order::cond":
            with self:
                return args[1 if args[0] else 2](*args[3])
        tensors = tensors_in([*args, *kwargs.values()] if kwargs else args)
        result = self.runner.run(op, args, kwargs, tensors)
        if result is IN_PARTS:
            muted, self._muted = self._muted, True
            try:
                result = self._in_parts(op, args, kwargs)
            finally:
                self._muted = muted
        if not self._muted:
            self._record(op, args, kwargs, tensors, result)
        return result

    def finish(self, outputs: list[Tensor]) -> Tally:
        for tensor in outputs:
            if life := self._activations.get(storage_of(tensor)):
                self.tally.keep(life)
        for params, owner in self._unread.values():
            self.tally.add_unused(owner, params)
        return self.tally

    def _in_parts(self, op: Op, args: Any, kwargs: Any) -> Any:
        with self:
            return op.func._op_dk(COMPOSITE, *args, **kwargs)

    def _record(self, op: Op, args: Any, kwargs: Any, inputs: list[Tensor], result: Any) -> None:
        outputs = [result] if isinstance(result, Tensor) else tensors_in([result])
        storages = [storage_of(x) for x in inputs]
        made = [(x, key) for x in outputs if (key := storage_of(x)) not in storages]
        if outputs and not made and not op.writes:
            return  # a view after all
        tally, name = self.tally, op.name
        for tensor, key in made:
            self._activations[key] = tally.allocate(_bytes(tensor))
            self.runner.made.add(key)
        if name in kinds.ALLOCATING:
            return
        sizes = [_bytes(x) for x in inputs]
        written = sum([_bytes(x) for x in outputs])
        if name in _PARTIAL_READERS and inputs and not op.takes_objects:
            sizes[0] = _elements_read(op, args, outputs) * inputs[0].element_size()
        elif name in kinds.SCATTERING and op.writes:
            sizes[0], written = 0, sizes[-1]
        if "out" in kwargs:
            sizes[-1] = 0
        module = self._inventory.running()
        params, activation_bytes, weight_bytes = 0, written, 0
        for tensor, key, size in zip(inputs, storages, sizes, strict=True):
            if life := self._activations.get(key):
                tally.keep(life)
                activation_bytes += size
                continue
            weight_bytes += size
            if key in self._unread:
                params += self._unread.pop(key)[0]
            elif self._frozen and tensor.dim() and tensor.is_floating_point():
                params += self._first_sight(key, [tensor])
            if self._inventory.scripted:  # TorchScript calls its submodules unseen
                module = self._owners.get(key, module)
        for packed in packed_in(args) if op.takes_objects else ():
            weights = unpacked(packed)
            params += self._first_sight(hash(packed), weights)
            rows_only = name in _PARTIAL_READERS
            read = _elements_read(op, args, outputs) if rows_only else sum(map(_bytes, weights))
            weight_bytes += read
        work = self._work(op, args, kwargs, inputs, outputs)
        tally.rows.append(
            (module, name, work[0], params, *work[1:], activation_bytes, weight_bytes)
        )

    def _first_sight(self, key: object, weights: list[Tensor]) -> int:
        if key in self._constants:
            return 0
        self._constants[key] = weights
        return sum(each.numel() for each in weights)

    def _work(
        self, op: Op, args: Any, kwargs: Any, inputs: list[Tensor], outputs: list[Tensor]
    ) -> Work:
        if op.full_name in custom.FORMULAS:
            given, made, named = tree_map_only(Tensor, _shape, (list(args), outputs, kwargs))
            return custom.apply_formula(op.full_name, custom.Call(given, made, named))
        if op.product and all(x.layout is torch.strided and not x.is_nested for x in inputs):
            return op.product(args, outputs[0])
        if op.reads_values and self._real_inputs and _decides_on_values(op, inputs):
            self.tally.depends_on_values = True
        if op.kind is None:
            self.tally.uncounted.add(op.full_name)
            return Work("other")
        if op.kind in ELEMENT_KINDS:
            return Work(op.kind, 0, max([x.numel() for x in (*inputs, *outputs)]))
        return Work(op.kind)


def _bytes(tensor: Tensor) -> int:
    """An axis that is only broadcast is read once."""
    if tensor.layout is not torch.strided or tensor.is_nested:
        return tensor.numel() * tensor.element_size()
    size = tensor.nbytes
    if size and not tensor.is_contiguous():
        for length, stride in zip(tensor.shape, tensor.stride(), strict=True):
            size //= 1 if stride else length
    return size


def _elements_read(op: Op, args: Any, outputs: list[Tensor]) -> int:
    """Of the first argument, by an operator that does not read all of it."""
    if op.name in kinds.BAGS:
        return int(args[1].numel() * outputs[0].shape[-1])
    return outputs[0].numel() if op.name in kinds.SELECTING else 0


def _decides_on_values(op: Op, inputs: list[Tensor]) -> bool:
    return op.name != "index" or any(x.dtype in (torch.bool, torch.uint8) for x in inputs[1:])


def _shape(tensor: Tensor) -> tuple[int, ...]:
    return tuple(tensor.shape)
