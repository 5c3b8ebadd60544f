"""The relative error of an output, taken so that a large part cannot hide a small one."""

import math
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Outputs
from effprobe.results.agreement import UNRELATED

# A sample or a channel that is near zero is measured against this share of the output's usual size.
_LEAST_SAMPLE_SIZE, _LEAST_CHANNEL_SIZE = 0.1, 1e-3
# What fp32 rounding may add to any channel, as a share of the output's usual size.
_ROUNDING = 1e-4
# An output this far below another is zero but for rounding.
_NEGLIGIBLE = 1e-6
# In lower precisions, a channel needs values enough to show that it is small by nature.
_MIN_VALUES_IN_CHANNEL = 32


class TensorError:
    """Of one output, over the samples so far."""

    def __init__(self) -> None:
        self._gaps, self._sizes = array("d"), array("d")
        """For each sample, the mean square of the difference and of the reference."""
        self._channels: dict[int, NDArray[Any] | None] = {}
        """By axis: each channel's squared gap, squared size, values and zeros."""

    def add(self, ours: NDArray[Any], theirs: NDArray[Any], largest: float) -> float:
        """Returns the sample's own error. `largest` is the size of its largest output."""
        found = _difference(ours, theirs)
        if found is None:
            self._gaps.append(math.inf)
            self._sizes.append(0.0)
            return UNRELATED
        gap, reference = found
        if _size(reference) + _size(gap) < _NEGLIGIBLE * largest:
            gap = np.zeros_like(gap)
        self._gaps.append(_size(gap) ** 2)
        self._sizes.append(_size(reference) ** 2)
        for axis in {0, -1} if gap.ndim > 1 else [-1]:
            self._add_channels(axis, gap, reference)
        return _over(_size(gap), _size(reference))

    def by_sample(self) -> NDArray[Any]:
        floor = _LEAST_SAMPLE_SIZE * self._usual_size()
        gaps, sizes = np.sqrt(self._gaps), np.maximum(np.sqrt(self._sizes), floor)
        return np.array([_over(gap, size) for gap, size in zip(gaps, sizes, strict=True)])

    def overall(self) -> float:
        return _over(math.sqrt(sum(self._gaps)), math.sqrt(sum(self._sizes)))

    def worst_channel(self, *, exact: bool) -> float:
        """Along the first and the last axis."""
        usual, errors = self._usual_size(), [0.0]
        for sums in (x for x in self._channels.values() if x is not None and usual):
            squared_gap, squared_size, count, zeros = sums
            gap, size = np.sqrt(squared_gap / count), np.sqrt(squared_size / count)
            error = (gap - _ROUNDING * usual).clip(0) / (size + _LEAST_CHANNEL_SIZE * usual)
            # A channel that a ReLU keeps at zero is not small: it is off.
            judged = exact | ((count >= _MIN_VALUES_IN_CHANNEL) & (2 * zeros < count))
            errors.append(float(error.max(initial=0.0, where=judged)))
        return max(errors)

    def _usual_size(self) -> float:
        return math.sqrt(sum(self._sizes) / len(self._sizes))

    def _add_channels(self, axis: int, gap: NDArray[Any], reference: NDArray[Any]) -> None:
        """An axis whose length changes between samples holds no channels."""
        earlier = self._channels.get(axis, np.zeros((4, gap.shape[axis])))
        if earlier is None or earlier.shape[1] != gap.shape[axis]:
            self._channels[axis] = None
        elif gap.size:
            others = tuple(x for x in range(gap.ndim) if x != axis % gap.ndim)
            count = np.full(gap.shape[axis], gap.size / gap.shape[axis])
            squares = [np.square(x).sum(others) for x in (gap, reference)]
            self._channels[axis] = earlier + np.array(
                [*squares, count, (reference == 0).sum(others)]
            )


def largest_size(outputs: Outputs) -> float:
    floats = (x for x in outputs.values() if x.dtype.kind == "f")
    return max((_size(x[np.isfinite(x)]) for x in floats), default=0.0)


def distance(one: Outputs, other: Outputs) -> float:
    """How far two results of one model lie apart, where their shapes overlap."""
    if one.keys() != other.keys():
        return 1.0
    gaps = [0.0]
    for name, first in one.items():
        second = other[name]
        if first.ndim != second.ndim or (first.size == 0) != (second.size == 0):
            return 1.0
        shared = tuple(slice(size) for size in map(min, first.shape, second.shape))
        if first.dtype.kind not in "fc":
            gaps.append(float(not np.array_equal(first[shared], second[shared])))
        elif found := _difference(first[shared], second[shared]):
            gaps.append(_over(_size(found[0]), _size(found[1])))
    return max(gaps)


def _difference(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[Any, Any] | None:
    """The size of each difference, and of each reference value. None if they cannot be compared."""
    if ours.shape != theirs.shape or ours.dtype.kind not in "biufc":
        return None
    ours, theirs = (np.atleast_1d(x).astype(np.result_type(x, np.float64)) for x in (ours, theirs))
    # Masked scores are the same huge or infinite value on both sides, and have no scale.
    masked = (theirs.real < -1e30) & (ours.real < -1e30)
    if masked.any():
        ours, theirs = np.where(masked, 0, ours), np.where(masked, 0, theirs)
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return None
    return np.abs(ours - theirs), np.abs(theirs)


def _size(values: NDArray[Any]) -> float:
    """The root of the mean square."""
    flat = np.asarray(values, np.float64).ravel()
    return math.sqrt(flat @ flat / flat.size) if flat.size else 0.0


def _over(gap: float, size: float) -> float:
    if not gap:
        return 0.0
    return min(gap / size, UNRELATED) if size else UNRELATED
