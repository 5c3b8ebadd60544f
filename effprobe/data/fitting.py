"""Fits the arrays of a sample to the inputs that a model takes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.errors import UsageError
from effprobe.models.caches import CACHE_SWITCH, is_cache
from effprobe.models.inputs import BATCH, Input, Role, array, generated
from effprobe.options import suggestion

# What numpy.savez calls the arrays that it is given by position.
_UNNAMED = re.compile(r"arr_[0-9]+")


@dataclass(frozen=True)
class Signature:
    stated: list[Input]
    """With the values of those that are the same for every sample."""
    optional: list[str]
    """The other parameters of a PyTorch model's `forward`."""

    @property
    def names(self) -> list[str]:
        return [*(each.name for each in self.stated if each.name), *self.optional]

    @property
    def takes_text(self) -> bool:
        """Its only input is a string, so it does its own tokenizing."""
        return len(self.stated) == 1 and self.stated[0].is_text

    def has_batch_axis(self, spec: Input) -> bool:
        """It comes first, and is called so or is as long as that of the first input."""
        if not spec.shape:
            return spec.shape is None
        if isinstance(spec.shape[0], str):
            return spec.shape[0] == BATCH
        first = self.stated[0].shape or ()
        return len(first) > 1 and first[0] == spec.shape[0]

    def matched(self, offered: Sequence[str], source: str) -> dict[str, Input]:
        """The input that each array is for. Arrays that the model does not take are left out."""
        by_name = {each.name: each for each in self.stated}
        found = {x: by_name.get(x) or Input(x) for x in offered if x in self.names}
        free = [each for each in self.stated if each.name not in found]
        strangers = [name for name in offered if name not in found]
        if all(map(_UNNAMED.fullmatch, offered)):
            pairs = zip(offered, [*free, *[Input()] * len(offered)], strict=False)
            return dict(pairs)
        for spec in [each for each in free if each.role]:
            alike = (x for x in strangers if _role(Input(x)) == spec.role)
            if name := next(alike, None):
                found[name] = spec
        # Under another name, the data is still known if there is only one array of it.
        data = [x for x in strangers if not _role(Input(x))]
        main = [x for x in free if not x.role] if self.stated else [Input()]
        if len(data) == 1 and main and all(map(_role, found.values())):
            found[data[0]] = main[0]
        if all(map(_role, found.values())):
            raise UsageError(
                f"{source} has {', '.join(offered)}, and the model takes {', '.join(self.names)}. "
                "Give the arrays the names of the inputs."
            )
        return found

    def fitted(
        self,
        offered: Mapping[str, NDArray[Any]],
        mask: NDArray[Any] | None,
        source: str,
        rank: int | None,
    ) -> list[Input]:
        """Every input of one call. `rank` is that of the data, if the model states none."""
        matched = self.matched(list(offered), source)
        main = next(name for name, spec in matched.items() if not _role(spec))
        unbatched = _lacks_an_axis(matched[main], offered[main], rank)
        taken = []
        for name, spec in matched.items():
            values = offered[name]
            lacks_it = unbatched if spec.shape is None else _lacks_an_axis(spec, values, rank)
            add_batch = lacks_it and self.has_batch_axis(spec)
            taken.append(_holding(spec, values[None] if add_batch else values, source))
        data = taken[list(matched).index(main)].values
        inputs = []
        for spec in self.stated:
            place = next((n for n, each in enumerate(taken) if each.name == spec.name), None)
            if place is None:
                inputs.append(_holding(spec, _implied(spec, data, mask, offered, source), source))
            else:
                inputs.append(taken.pop(place))
        return inputs + taken


def _role(spec: Input) -> Role | None:
    """By its name alone, if its type is not known yet."""
    return replace(spec, dtype=spec.dtype or "int64").role


def _lacks_an_axis(spec: Input, values: NDArray[Any], rank: int | None) -> bool:
    expected = rank if spec.shape is None else len(spec.shape)
    return expected is None or values.ndim == expected - 1


def _holding(spec: Input, values: NDArray[Any], source: str) -> Input:
    if spec.is_text:
        return Input(spec.name, values.shape, spec.dtype, values.astype(str))
    if values.dtype.kind not in "biuf":
        raise UsageError(
            f"{source} gives {values.dtype} for {spec.name or 'the input'}, not numbers."
        )
    if values.dtype.kind == "f" and (np.isnan(values).any() or (values == np.inf).any()):
        raise UsageError(f"{source} has NaN or infinity in {spec.name or 'the input'}.")
    _check_shape(spec, values.shape, source)
    if spec.integral:
        cast = values.astype(spec.dtype)
        if (cast != values).any():
            raise UsageError(f"{source} has values that {spec.name} cannot hold in {spec.dtype}.")
    elif spec.dtype or values.dtype.kind == "f":
        cast = values.astype(np.float64 if spec.dtype == "float64" else np.float32)
    else:
        cast = values
    return Input(spec.name, cast.shape, spec.dtype or str(cast.dtype), cast)


def _check_shape(spec: Input, shape: tuple[int, ...], source: str) -> None:
    if spec.shape is None:
        return
    sizes = zip(spec.shape[1:], shape[1:], strict=False)
    wrong_size = spec.fixed and any(isinstance(own, int) and own != size for own, size in sizes)
    if wrong_size or len(shape) != len(spec.shape):
        found = "x".join(map(str, shape)) or "a scalar"
        raise UsageError(f"{source} comes out as {found}, and the model takes {spec.spelling}.")


def _implied(
    spec: Input, data: NDArray[Any], mask: Any, offered: Mapping[str, Any], source: str
) -> NDArray[Any]:
    """The values of an input that the sample does not hold."""
    if spec.values is not None and not spec.example:
        return array(spec, 0, 1)
    rank, tokens = len(spec.shape or data.shape), data.shape[1] if data.ndim > 1 else len(data)
    if spec.role == "mask" and mask is not None and rank == 2:
        return np.asarray(mask)[None]
    if spec.role and rank in (1, 2):
        return generated(replace(spec, shape=(1, tokens)[:rank]), 0, tokens)
    if spec.shape and is_cache(spec):  # a decoder's first step
        sizes = [1 if x == BATCH else x if isinstance(x, int) else 0 for x in spec.shape]
        return np.zeros(sizes, np.float32)
    if spec.name == CACHE_SWITCH:
        return np.zeros(1, bool)
    hint = suggestion(spec.name or "", offered)
    raise UsageError(
        f"{source} gives nothing for the input {spec.spelling}.{hint}"
        f" If it is the same for every sample, add --input {spec.name or 'NAME'}=FILE.npy."
    )
