"""Several different values for a model's inputs, to check outputs and to calibrate with."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.models.inputs import Input, arrays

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
_PADDED, _TWO_SEGMENTS = (3, 4), 5
# Beyond the seeds of any model's inputs.
_SEED_STEP = 2**16


def varied(inputs: list[Input], seed: int) -> dict[str, list[NDArray[Any]]]:
    """By a name for messages, and without repeats."""
    first = arrays(inputs, seed)
    told_by_values = any(each.values is None and not each.integral for each in inputs)
    found: dict[str, list[NDArray[Any]]] = {}
    for number, (name, changed) in enumerate(_FLOATS.items()):
        fresh = first if number == 1 else arrays(inputs, seed + number * _SEED_STEP)
        values = [_one(*each, number, changed) for each in zip(inputs, fresh, strict=True)]
        if not any(all(map(np.array_equal, values, earlier)) for earlier in found.values()):
            found[name if told_by_values or not number else f"input {number + 1}"] = values
    return found


def _one(spec: Input, values: NDArray[Any], number: int, changed: Callable[[Any], Any]) -> Any:
    name, tokens = (spec.name or "").lower(), values.shape[-1] if values.ndim > 1 else 0
    uniform = spec.integral and tokens > 1 and (values == values.flat[0]).all()
    if uniform and (
        ("mask" in name and number in _PADDED) or ("type" in name and number == _TWO_SEGMENTS)
    ):
        values = values.copy()
        values[..., tokens - tokens // 2 :] = not values.flat[0]
        return values
    if spec.values is None:
        return values if spec.integral else changed(values)
    # The user's own values are only moved, which keeps them in range.
    long = [axis for axis, size in enumerate(values.shape) if size > 1]
    return np.roll(values, number, long[-1]) if long else values
