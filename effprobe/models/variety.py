"""Several different values for a model's inputs, to check outputs and to calibrate with."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.models.inputs import Input, arrays

# Signs and sizes that differ, so that a branch on a sum, a mean or a peak goes both ways. None
# goes much beyond the first input, for which a lower precision has to be fit anyway.
_FLOATS: dict[str, Callable[[Any], Any]] = {
    "the input": lambda x: x,
    "its negative": lambda x: -x,
    "positive values": lambda x: abs(x),
    "negative values": lambda x: -abs(x),
    "small values": lambda x: x / 10,
    "other values": lambda x: x,
}


def varied(inputs: list[Input], seed: int) -> Iterator[tuple[str, list[NDArray[Any]]]]:
    """The user's own values are only moved along their last axis, which keeps them in range."""
    first, own = arrays(inputs, seed), all(each.values is not None for each in inputs)
    for number, (name, changed) in enumerate(_FLOATS.items()):
        fresh = arrays(inputs, seed + number)
        values: list[NDArray[Any]] = []
        for spec, given, other in zip(inputs, first, fresh, strict=True):
            if spec.values is not None:
                values.append(np.roll(given, number, -1) if given.ndim else given)
            else:
                values.append(other if spec.integral else changed(given if number == 1 else other))
        plain = own or all(each.integral for each in inputs)
        yield f"input {number + 1}" if plain and number else name, values
