"""Counts a PyTorch module: by following shapes where that is enough, and by a real run if not."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from effprobe.cost.pytorch.disguise import NeedsValues, disguised
from effprobe.cost.pytorch.inventory import Inventory, follow_exported_graphs
from effprobe.cost.pytorch.runners import RealRunner, ShapeRunner
from effprobe.cost.pytorch.shortcuts import take_shortcuts
from effprobe.cost.pytorch.state import borrowed, holds_state, scratch_copy
from effprobe.cost.pytorch.tracer import Tracer
from effprobe.cost.tally import Tally
from effprobe.errors import EffprobeError, UsageError, described
from effprobe.garbage import no_collections
from effprobe.models.inputs import Input
from effprobe.models.memory import require_memory
from effprobe.models.network import Arguments, Network


class NeedsWeights(UsageError):
    """Only a real run would tell, and the model is on the meta device."""


def count(network: Network, inputs: list[Input], seed: int) -> Tally:
    inventory = Inventory(network.module)
    if nn.UninitializedParameter in {type(each) for each, _ in inventory.parameters.values()}:
        return count(_with_weights_made(network, inputs, seed), inputs, seed)
    blanks = network.arguments(inputs, seed, blank=True)
    disguised([each for each in tree_leaves(blanks) if isinstance(each, Tensor)])
    shapes = _tracer(inventory, ShapeRunner(), blanks)
    try:
        # With torch imported, one full collection takes ten times as long as following shapes.
        return _trace(network.module, inventory, shapes, blanks, no_collections())
    except EffprobeError:
        raise
    except (Exception, NeedsValues) as error:
        if any(each.is_meta for each, _ in inventory.parameters.values()):
            raise NeedsWeights(
                "Shapes alone do not settle this count, and the model's weights are on the meta "
                "device. Give it real ones."
                if isinstance(error, NeedsValues)
                else f"{_failure(inputs, error)} Check --input, or give the model real weights."
            ) from error
    so_far = max((each.live_bytes for each in shapes.tally.operators()), default=0)
    require_memory(2 * so_far, "Shapes alone do not settle this count, and a real run")
    return count_real_run(network, inputs, seed)


def count_real_run(network: Network, inputs: list[Input], seed: int) -> Tally:
    inventory = Inventory(network.module)
    arguments = network.arguments(inputs, seed, blank=False)
    tracer = _tracer(inventory, RealRunner(), arguments)
    try:
        return _trace(network.module, inventory, tracer, arguments, _ExitWatcher(tracer))
    except EffprobeError:
        raise
    except Exception as error:
        raise UsageError(f"{_failure(inputs, error)} Check --input.") from error


def _tracer(inventory: Inventory, runner: RealRunner, arguments: Arguments) -> Tracer:
    return Tracer(inventory, runner, _tensors(arguments))


def _trace(
    module: nn.Module,
    inventory: Inventory,
    tracer: Tracer,
    arguments: Arguments,
    meanwhile: AbstractContextManager[object],
) -> Tally:
    args, kwargs = arguments
    with borrowed(inventory, tree_leaves(arguments)), torch.inference_mode(), tracer.runner:
        follow_exported_graphs(inventory)
        take_shortcuts(inventory, tracer)
        with meanwhile, tracer:
            result = module(*args, **kwargs)
        return tracer.finish(_tensors(result))


def _tensors(tree: object, depth: int = 3) -> list[Tensor]:
    """Also those in dataclasses, caches and other objects."""
    found = []
    for leaf in tree_leaves(tree):
        if isinstance(leaf, Tensor):
            found.append(leaf)
        elif depth and holds_state(leaf):
            found += _tensors(list(vars(leaf).values()), depth - 1)
    return found


def _with_weights_made(network: Network, inputs: list[Input], seed: int) -> Network:
    """Lazy layers become others in their first call, so a copy has that call."""
    twin = Network(scratch_copy(network.module).eval(), network.call)
    args, kwargs = twin.arguments(inputs, seed, blank=False)
    try:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            twin.module(*args, **kwargs)
    except Exception as error:
        raise UsageError(f"{_failure(inputs, error)} Check --input.") from error
    for module in twin.module.modules():
        for name, unused in list(module.named_parameters(recurse=False)):
            if nn.parameter.is_lazy(unused):
                setattr(module, name, None)
    return twin


def _failure(inputs: list[Input], error: Exception) -> str:
    given = ", ".join(map(str, inputs)) or "its arguments"
    return f"The model fails on {given} with {described(error)}"


class _ExitWatcher(TorchFunctionMode):
    """Notices values leaving torch, for code whose arithmetic no operator shows."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self._tally = tracer.tally

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "")
        if name in ("numpy", "__array__", "__dlpack__"):
            self._tally.uncounted.add("Tensor.numpy")
        elif name == "tolist":
            self._tally.depends_on_values = True
        return func(*args, **(kwargs or {}))
