"""Samples from a model's inputs alone: made-up values, or the one batch that the user gave."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from effprobe.data.samples import Arrays, Batch, Sample, mask_in
from effprobe.models.inputs import Input, array, arrays, input_pattern, sequence_length

# Signs and sizes that differ, so that a branch on a sum, a mean or a peak goes both ways. None
# goes much beyond the first input, for which a lower precision has to be fit anyway.
_FLOATS: dict[str, Callable[[Any], Any]] = {
    "the input": lambda x: x,
    "its negative": lambda x: -x,
    "positive values": abs,
    "negative values": lambda x: -abs(x),
    "small values": lambda x: x / 10,
    "other values": lambda x: x,
}
_NEGATIVE, _PADDED, _TWO_SEGMENTS = 1, (3, 4), 5
# Beyond the seeds of any model's inputs.
_SEED_STEP = 2**16
# A prime, so that the inputs of two calls hardly overlap.
_PATTERN_STEP = 7919


def are_real(inputs: list[Input]) -> bool:
    """The user gave all of the data. Masks and the like follow from it."""
    data = [each for each in inputs if not each.role and 0 not in each.sizes]
    given = all(x.values is not None and not getattr(x.values, "is_meta", False) for x in data)
    return given and not any(each.example for each in data) and not all(map(is_placeholder, data))


def is_placeholder(spec: Input) -> bool:
    """A tensor of zeros or of ones stands for its shape."""
    if spec.values is None or spec.role or math.prod(spec.sizes) < 2 or spec.dtype == "bool":
        return False
    values = array(spec, 0, 1)
    return (
        values.ndim > 1
        and values.dtype.kind not in "OSU"
        and not (values.any() and (values != 1).any())
    )


class Given:
    """The values in `--input`, exactly as they are."""

    real = True

    def __init__(self, inputs: list[Input], batch: int, seed: int) -> None:
        self._inputs, self._rows, self._arrays = inputs, batch, arrays(inputs, seed)

    def __len__(self) -> int:
        return 1

    def batches(self) -> Iterator[Batch]:
        given = next(x.values for x in self._inputs if x.values is not None)
        count = min(self._rows, len(given)) if given.ndim else 1  # --batch repeats them
        names = [f"row {n + 1} of the input" for n in range(count)] if count > 1 else ["the input"]
        yield _batch(self._inputs, self._arrays, self._rows, names)

    def for_call(self, position: int) -> Arrays:
        return self._arrays

    def largest(self) -> Arrays:
        return self._arrays


class Generated:
    """Values that the user gave stay as they are. An example from the model's code comes first."""

    real = False

    def __init__(self, inputs: list[Input], batch: int, seed: int, most: int | None = None) -> None:
        self._rows, self._seed, self._most = batch, seed, most
        self._length = sequence_length(inputs)
        self._first = arrays(inputs, seed)
        self._inputs = [replace(x, values=None) if _is_open(x) else x for x in inputs]
        # It may take only values like its example's, so those are what is timed.
        self._examples = {n for n, x in enumerate(inputs) if x.example and not is_placeholder(x)}
        self._patterns = [np.tile(input_pattern(seed + n), 2) for n in range(len(inputs))]

    @classmethod
    def in_place_of(cls, inputs: list[Input], batch: int, seed: int, most: int | None) -> Self:
        """With the user's own values made up too, where valid ones are known."""
        return cls([replace(each, example=True) for each in inputs], batch, seed, most)

    def __len__(self) -> int:
        return self._most or len(_FLOATS)

    def batches(self) -> Iterator[Batch]:
        told_by_values = any(x.values is None and "float" in str(x.dtype) for x in self._inputs)
        seen: list[Arrays] = []
        for number, name in enumerate(list(_FLOATS)[: self._most]):
            values = self._variation(number, _FLOATS[name])
            if not any(all(map(np.array_equal, values, earlier)) for earlier in seen):
                seen.append(values)
                title = name if told_by_values or not number else f"input {number + 1}"
                yield _batch(self._inputs, values, self._rows, [title] * self._rows)

    def for_call(self, position: int) -> Arrays:
        return [
            first if place in self._examples else self._fresh(place, position)
            for place, first in enumerate(self._first)
        ]

    def largest(self) -> Arrays:
        return self._first

    def _fresh(self, place: int, position: int) -> NDArray[Any]:
        spec = self._inputs[place]
        if spec.values is not None or spec.role or spec.dtype == "bool":
            return self._first[place]
        if spec.integral or spec.is_text:
            return array(spec, self._seed + place + position * _SEED_STEP, self._length)
        # Drawing new numbers would take longer than a small model's call, and empty the caches.
        pattern, size = self._patterns[place], math.prod(spec.sizes)
        period = len(pattern) // 2
        start = position * _PATTERN_STEP % period
        return np.resize(pattern[start : start + min(size, period)], spec.sizes)

    def _variation(self, number: int, changed: Callable[[Any], Any]) -> Arrays:
        if number == 0:
            return self._first
        found = []
        for place, spec in enumerate(self._inputs):
            first = self._first[place]
            if spec.role or spec.values is not None:
                found.append(_with_second_half_changed(spec, first, number))
            elif spec.dtype == "bool":
                found.append(first if number % 2 == 0 else ~first)
            elif spec.integral or spec.is_text:
                found.append(self._fresh(place, number))
            elif number == _NEGATIVE and first.any():
                found.append(changed(first))
            else:
                found.append(changed(self._fresh(place, number)))
        return found


def _is_open(spec: Input) -> bool:
    """Other values may take the place of those that it has."""
    if spec.values is None or not (spec.example or is_placeholder(spec)):
        return False
    known_range = bool(spec.vocabulary) or spec.dtype in ("uint8", "bool")
    return "float" in str(spec.dtype) or (known_range and not spec.role)


def _with_second_half_changed(spec: Input, values: NDArray[Any], number: int) -> NDArray[Any]:
    """Some inputs have a padded mask, and one has a second segment."""
    tokens = values.shape[-1] if values.ndim > 1 and values.size else 0
    due = number in _PADDED if spec.role == "mask" else number == _TWO_SEGMENTS
    if due and spec.role in ("mask", "segment") and tokens > 1 and (values == values.flat[0]).all():
        values = values.copy()
        values[..., tokens - tokens // 2 :] = not values.flat[0]
    return values


def _batch(inputs: list[Input], values: Arrays, rows: int, names: list[str]) -> Batch:
    masks = mask_in(inputs, values)
    fits = masks is not None and len(masks) == rows
    samples = [
        Sample(name, row, mask=masks[row] if fits and masks is not None else None)
        for row, name in enumerate(names)
    ]
    return Batch(values, rows, samples)
