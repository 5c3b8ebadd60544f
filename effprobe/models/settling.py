"""Joins the inputs that a model states with those that the user gave."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from effprobe.errors import UsageError
from effprobe.models.caches import cache_sizes, with_switch_set
from effprobe.models.inputs import BATCH, USUAL_SAMPLE_RATE, Input
from effprobe.models.memory import require_memory
from effprobe.options import suggestion

_BATCH_NAME = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)
_LENGTH_NAME = re.compile(r"seq|len|time|step|frame|token|sample|height|width|^[tlhw]$", re.I)
_COLOURS, _LEAST_SIDE = 3, 32


@dataclass(frozen=True)
class Settled:
    inputs: list[Input]
    """One for each stated input, and then the others that were given."""
    assumed: list[str]
    batch: int


def settle(
    stated: Sequence[Input], given: Sequence[Input], batch: int | None, float_type: str = "float32"
) -> Settled:
    """Every input with a full shape and a type. Of the symbolic sizes, only a batch is assumed."""
    stated = [with_batch_named(each) for each in stated]
    matched, extra = _match(stated, given)
    sizes: dict[str, int] = {}
    for position, offer in matched.items():
        _bind(stated[position], offer, sizes)
    assumed = []
    if batch is None and BATCH not in sizes and any(BATCH in (x.shape or ()) for x in stated):
        assumed.append("batch 1")
    sizes.setdefault(BATCH, 1)
    implied = cache_sizes(stated, sizes)
    if 0 in implied.values():
        assumed.append("an empty cache")
    sizes |= implied
    inputs = []
    for position, own in enumerate(stated):
        if position in matched:
            offer = matched[position]
            dtype = offer.dtype or own.dtype
            inputs.append(
                replace(own, shape=offer.shape, dtype=dtype, values=offer.values, example=False)
            )
        else:
            shape = own.shape and tuple(sizes.get(size, size) for size in own.shape)
            inputs.append(replace(own, shape=shape))
    _require_sizes(inputs)
    inputs = [*with_switch_set(inputs), *extra]
    if batch is not None:
        inputs = _rebatched(inputs, [*stated, *extra], batch)
    inputs = [each if each.dtype else replace(each, dtype=float_type) for each in inputs]
    assumed += [
        f"{each.spelling}, the model's usual size"
        for position, each in enumerate(inputs[: len(stated)])
        if position not in matched and _is_a_default(stated[position])
    ]
    assumed += [
        f"{x.name} {USUAL_SAMPLE_RATE}" for x in inputs if x.is_sample_rate and x.values is None
    ]
    require_memory(sum(each.nbytes for each in inputs if each.values is None), "The input")
    named = any(BATCH in (each.shape or ()) for each in stated)
    return Settled(inputs, assumed, batch or (sizes[BATCH] if named else _leading_batch(inputs)))


def _leading_batch(inputs: Sequence[Input]) -> int:
    """The first size, unless the input is one picture, as detectors take it."""
    sizes = inputs[0].sizes if inputs else ()
    if len(sizes) == 3 and _COLOURS in (sizes[0], sizes[2]) and sorted(sizes)[1] >= _LEAST_SIDE:
        return 1
    return sizes[0] if len(sizes) > 1 else 1


def overlaid(stated: Sequence[Input], given: Sequence[Input]) -> list[Input]:
    """The stated inputs with all that the user has fixed, before samples fill in the rest."""
    matched, extra = _match(stated, given)
    inputs = list(stated)
    for position, offer in matched.items():
        own = stated[position]
        _bind(own, offer, {})
        dtype = own.dtype or offer.dtype
        inputs[position] = replace(offer, name=own.name, dtype=dtype, fixed=True)
    return [*inputs, *(replace(each, fixed=True) for each in extra)]


def _is_a_default(own: Input) -> bool:
    sized = any(isinstance(size, int) for size in own.sizes)
    return sized and not own.fixed and own.values is None


def with_batch_named(own: Input) -> Input:
    """The batch is the size that is called so, or else a first one not called like a length."""
    names = [size if isinstance(size, str) else "" for size in own.shape or ()]
    axes = [axis for axis, name in enumerate(names) if _BATCH_NAME.fullmatch(name)]
    if not axes and names and names[0] and not _LENGTH_NAME.search(names[0]):
        axes = [0]
    if not axes:
        return own
    return replace(own, shape=tuple(BATCH if s == names[axes[0]] else s for s in own.shape or ()))


def _match(stated: Sequence[Input], given: Sequence[Input]) -> tuple[dict[int, Input], list[Input]]:
    positions = {each.name: position for position, each in enumerate(stated) if each.name}
    names = [each.name for each in given if each.name]
    if twice := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"The input {twice[0]} is given twice.")
    free = (position for position, each in enumerate(stated) if each.name not in names)
    matched, extra = {}, []
    for offer in given:
        position = positions.get(offer.name) if offer.name else next(free, None)
        if position is None:
            extra.append(offer)
        else:
            matched[position] = offer
    if extra and any(each.fixed for each in stated):
        unknown = extra[0].name
        problem = f"no input called {unknown}" if unknown else f"fewer inputs than {len(given)}"
        hint = suggestion(unknown or "", positions)
        raise UsageError(f"The model has {problem}. It takes {', '.join(positions)}.{hint}")
    return matched, extra


def _bind(own: Input, offer: Input, sizes: dict[str, int]) -> None:
    if own.fixed and offer.values is None and offer.dtype not in (None, own.dtype):
        raise UsageError(f"The model takes {own}, not {offer.dtype}. Leave the type out.")
    if own.shape is None:
        return
    pairs = list(zip(own.shape, offer.sizes, strict=False))
    same_rank = len(own.shape) == len(offer.sizes)
    if own.fixed and not (same_rank and all(isinstance(a, str) or a == b for a, b in pairs)):
        raise UsageError(
            f"The model takes {own.spelling}, not {offer.dims}. "
            "Give that shape, or export the model with another."
        )
    for name, size in pairs if same_rank else ():
        if isinstance(name, str):
            sizes.setdefault(name, size)


def _require_sizes(inputs: Sequence[Input]) -> None:
    missing: dict[str, None] = {}
    options = []
    for each in inputs:
        names = ["the shape"] if each.shape is None else [s for s in each.shape if type(s) is str]
        if each.shape is None or any(name not in missing for name in names):
            missing |= dict.fromkeys(names)
            shape = each.shape and tuple(map(_placeholder, each.shape))
            options.append(f"--input {shlex.quote(replace(each, shape=shape).spelling)}")
    if options:
        raise UsageError(
            f"The model leaves {' and '.join(missing)} open, and the count depends on it. "
            f"Add {' '.join(options)} with numbers for the capitals. "
            "To time it, real samples with --data will do as well."
        )


def _placeholder(size: int | str) -> int | str:
    return re.sub(r"\W+", "_", size).upper() if isinstance(size, str) else size


def _rebatched(inputs: Sequence[Input], stated: Sequence[Input], batch: int) -> list[Input]:
    """Inputs without a named batch have it first, if their first size is the first input's."""
    leading = inputs[0].sizes[:1] if inputs else ()
    rebatched = []
    for each, own in zip(inputs, stated, strict=True):
        axes = [axis for axis, size in enumerate(own.shape or ()) if size == BATCH]
        if not axes and not own.fixed and leading and each.sizes[:1] == leading:
            axes = [0]
        shape = tuple(batch if axis in axes else size for axis, size in enumerate(each.sizes))
        rebatched.append(replace(each, shape=shape))
    fixed = [own for own in stated if own.fixed and own.shape]
    if fixed and leading != (batch,) and not any(BATCH in (own.shape or ()) for own in fixed):
        raise UsageError(
            f"The model takes only {fixed[0].spelling}. Leave --batch out, or export it again."
        )
    return rebatched
