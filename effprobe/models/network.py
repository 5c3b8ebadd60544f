"""A PyTorch module together with the way to call it."""

import functools
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_flatten, tree_is_leaf, tree_map, tree_map_only, tree_unflatten

from effprobe.errors import UsageError
from effprobe.models.inputs import (
    BATCH,
    Input,
    array,
    given_inputs,
    holding,
    input_pattern,
    is_description,
    sequence_length,
)
from effprobe.models.settling import Settled, settle
from effprobe.models.user_code import UserCode
from effprobe.options import suggestion

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Network:
    module: nn.Module
    call: Arguments | None = None
    """The arguments that the model states, with an `Input` for each tensor in them."""
    remark: str | None = None
    """What was chosen in building it, where the name alone does not say."""
    code: UserCode | None = None
    """The user's code that built it."""

    def fed(self, inputs: object, batch: int | None) -> tuple["Network", Settled]:
        """`inputs` describe the tensors, or are the very arguments to call the module with."""
        if inputs is None or is_description(inputs) or self._names_fixed_inputs(inputs):
            network, given = self, given_inputs(inputs)
        else:
            network, given = replace(called_with(self.module, inputs), code=self.code), []
        settled = network._settle(given, batch)
        return network, replace(settled, assumed=[*filter(None, [self.remark]), *settled.assumed])

    @property
    def stated(self) -> list[Input]:
        return [leaf for leaf in tree_flatten(self.call)[0] if isinstance(leaf, Input)]

    def with_examples(self) -> "Network":
        """The values that it states count as examples."""
        marked = tree_map_only(Input, lambda x: replace(x, example=x.values is not None), self.call)
        return replace(self, call=marked)

    def _names_fixed_inputs(self, inputs: object) -> bool:
        """An exported program takes no keyword for what was exported by position."""
        return isinstance(inputs, Mapping) and set(inputs) <= {
            x.name for x in self.stated if x.fixed
        }

    def _settle(self, given: Sequence[Input], batch: int | None) -> Settled:
        if self.call is None and not given:
            raise UsageError(
                "The model does not state its input. Add --input, as in --input 1x3x224x224 or "
                "--input NAME=1x128:int64; in Python, pass the inputs after the model."
            )
        stated = self.stated
        if not any(each.fixed for each in stated):
            self._check_names({each.name for each in given} - {each.name for each in stated})
        weight = next((p for p in self.module.parameters() if p.is_floating_point()), None)
        float_type = "float32" if weight is None else str(weight.dtype).removeprefix("torch.")
        settled = settle(stated, given, batch, float_type)
        shape = settled.inputs[0].sizes if settled.inputs else ()
        if (batch or len(shape) == 3) and self._takes_sequences_first():
            if batch:
                _refuse_unclear_batch([*given, *stated])
            elif shape[0] > 1:
                return replace(settled, batch=shape[1])
        return settled

    def _takes_sequences_first(self) -> bool:
        return any(vars(each).get("batch_first") is False for each in self.module.modules())

    def arguments(
        self, inputs: list[Input], seed: int, *, blank: bool, device: str | None = None
    ) -> Arguments:
        return self.pack(inputs, self.tensors(inputs, seed, blank=blank, device=device))

    def tensors(
        self, inputs: list[Input], seed: int, *, blank: bool, device: str | None = None
    ) -> list[Tensor]:
        """Beside the weights, unless a device is named. With `blank`, floats have no values."""
        weight = None if blank or device else next(self.module.parameters(), None)
        place = device or ("cpu" if weight is None or weight.is_meta else str(weight.device))
        length = sequence_length(inputs)
        return [_tensor(x, seed + n, length, place, blank=blank) for n, x in enumerate(inputs)]

    def pack(self, inputs: list[Input], tensors: Sequence[Tensor]) -> Arguments:
        """The arguments, with a tensor in the place of each input."""
        made = zip(inputs, tensors, strict=True)
        leaves, layout = tree_flatten(self.call or ((), {}))
        filled = [next(made)[1] if isinstance(leaf, Input) else leaf for leaf in leaves]
        args, kwargs = tree_unflatten(filled, layout)
        for spec, tensor in made:
            if spec.name:
                kwargs[spec.name] = tensor
            else:
                args += (tensor,)
        return args, kwargs

    def _check_names(self, names: set[str | None]) -> None:
        for name in sorted(filter(None, names)):
            known = parameters_of(self.module)
            anything = any(each.kind is each.VAR_KEYWORD for each in known.values())
            misspelt = not anything or suggestion(name, known, cutoff=0.85)
            if known and name not in known and misspelt:
                raise UsageError(
                    f"The model has no input called {name}. "
                    f"It takes {', '.join(known)}.{suggestion(name, known)}"
                )


class Flat(nn.Module):
    """Takes and returns tensors and nothing else, as tracers and exporters need."""

    def __init__(self, network: Network, inputs: list[Input]) -> None:
        super().__init__()
        self.model = network.module
        self.training = False
        self._pack = functools.partial(network.pack, inputs)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        args, kwargs = self._pack(tensors)
        return tuple(results_in(self.model(*args, **kwargs)))


def results_in(output: object) -> list[Tensor]:
    return [value for _, value in named_results(output) if isinstance(value, Tensor)]


def named_results(output: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Each value in a call's result, under its keys and positions, as in `0.boxes`."""
    parts: Any = None
    if isinstance(output, Mapping):
        parts = output.items()
    elif is_dataclass(output):
        parts = vars(output).items()
    elif isinstance(output, list | tuple):
        parts = zip(getattr(output, "_fields", range(len(output))), output, strict=True)
    elif not tree_is_leaf(output):
        parts = enumerate(tree_flatten(output)[0])
    if parts is None:
        yield name or "output", output
        return
    for key, part in parts:
        yield from named_results(part, f"{name}.{key}" if name else str(key))


def _tensor(spec: Input, seed: int, length: int, device: str, *, blank: bool) -> Tensor:
    dtype = getattr(torch, spec.dtype or "", None)
    if not isinstance(dtype, torch.dtype):
        raise UsageError(f"PyTorch has no type {spec.dtype}. Give the input as numbers.")
    values = spec.values
    own = isinstance(values, Tensor) and values.shape == spec.shape
    if blank and dtype.is_floating_point:
        if own:
            return torch.empty_strided(spec.sizes, values.stride(), dtype=dtype, device="meta")
        return torch.empty(spec.sizes, dtype=dtype, device="meta")
    if own and not values.is_meta:
        return values.to(device, dtype)  # type: ignore[no-any-return]
    if values is None and dtype.is_floating_point:  # repeated on the device, which is quicker
        pattern, count = torch.from_numpy(input_pattern(seed)).to(device, dtype), prod(spec.sizes)
        return pattern.repeat(-(-count // len(pattern)))[:count].view(spec.sizes)
    return torch.from_numpy(array(spec, seed, length)).to(device, dtype)


def parameters_of(module: nn.Module) -> Mapping[str, inspect.Parameter]:
    """Those of `forward`. TorchScript shows none."""
    if isinstance(module, torch.jit.ScriptModule):
        return {}
    return inspect.signature(module.forward).parameters


def positional_names(module: nn.Module) -> list[str]:
    parameters = parameters_of(module).values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def taking(module: nn.Module, *shapes: Sequence[int]) -> Network:
    """A model whose positional inputs usually have these shapes, after the batch."""
    names = iter(positional_names(module))
    return Network(module, (tuple(Input(next(names, None), (BATCH, *s)) for s in shapes), {}))


def called_with(module: nn.Module, example: object) -> Network:
    """A tensor, a tuple of arguments, a dict of keywords, or a pair of such a tuple and dict."""
    args, kwargs = _as_arguments(module, example)
    names = iter(positional_names(module))
    stated = tuple(_stated(value, next(names, None)) for value in args)
    return Network(module, (stated, {name: _stated(v, name) for name, v in kwargs.items()}))


def _as_arguments(module: nn.Module, example: object) -> Arguments:
    match example:
        case Mapping():
            return (), dict(example)
        case (tuple(args), Mapping() as kwargs):
            return args, dict(kwargs)
        case list() if _takes_a_list(module, len(example)):
            return (example,), {}
        case list() | tuple() if not hasattr(example, "_fields"):
            return tuple(example), {}
    return (example,), {}


def _takes_a_list(module: nn.Module, length: int) -> bool:
    parameters = list(parameters_of(module).values())
    if not parameters or any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return False
    first = parameters[0]
    listed = "list" in str(first.annotation).lower() or first.name == "images"
    return listed or length > len(parameters)


def _stated(value: object, name: str | None) -> object:
    """Sparse and nested tensors, and packed sequences, are passed on as they are."""

    def described(leaf: object, name: str | None = None) -> object:
        dense = isinstance(leaf, Tensor) and leaf.layout is torch.strided and not leaf.is_nested
        return holding(leaf, name) if dense or isinstance(leaf, np.ndarray) else leaf

    if isinstance(value, Tensor | np.ndarray):
        return described(value, name)
    return tree_map(described, value, is_leaf=lambda x: isinstance(x, PackedSequence))


def _refuse_unclear_batch(inputs: list[Input]) -> None:
    if inputs and inputs[0].shape and inputs[0].shape[0] not in (1, BATCH):
        raise UsageError(
            f"The model has layers that take the sequence first, so it is unclear where the batch "
            f"of {inputs[0].spelling} is. Leave --batch out, and give the batch in the input."
        )
