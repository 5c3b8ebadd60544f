"""Shares and means over samples, with their bounds, and how many samples would decide a limit."""

import bisect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from effprobe.results.answers import Judgement

# Fewer samples can show that a model is wrong, but not that it is right.
MIN_SAMPLES = 20

_ERROR_RATE = 0.05
# The tokens of one sample tend to change together, even where the data does not show it.
_MAX_UNITS_PER_SAMPLE = 10
_MAX_NEEDED = 1_000_000

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Estimate:
    value: float
    samples: int
    """The distinct ones."""
    bounds_with: Callable[[int], Bounds]
    """The one-sided 95% bounds that so many samples like these would give."""

    @property
    def bounds(self) -> Bounds:
        return self.bounds_with(self.samples)

    @property
    def finite_bounds(self) -> tuple[float | None, float | None]:
        low, high = self.bounds
        return (low, high) if math.isfinite(high - low) else (None, None)

    def against(self, limit: float, *, at_most: bool) -> tuple[Judgement, int | None]:
        """The verdict, and if there is none yet, the samples that it would take."""

        def verdict(samples: int) -> Judgement:
            low, high = self.bounds_with(samples)
            if (low > limit) if at_most else (high < limit):
                return "fail"
            within = (high <= limit) if at_most else (low >= limit)
            return "pass" if within and samples >= MIN_SAMPLES else "undecided"

        if (found := verdict(self.samples)) != "undecided":
            return found, None
        more = range(self.samples, _MAX_NEEDED)
        place = bisect.bisect_left(more, True, key=lambda count: verdict(count) != "undecided")
        return "undecided", more[place] if place < len(more) else None

    def meets(self, limit: float, *, at_most: bool) -> bool:
        return self.value <= limit if at_most else self.value >= limit


def share_of(hits: Sequence[float], totals: Sequence[float], distinct: int) -> Estimate:
    """Each sample has `totals` units, such as tokens, of which `hits` agree."""
    value, variance, count = _ratio(hits, totals)
    units = min(sum(totals) / count, _MAX_UNITS_PER_SAMPLE)
    if variance:  # as many independent units as would vary this much
        units = max(min(units, value * (1 - value) / variance), 1)
    samples = min(count, distinct)
    return Estimate(value, samples, lambda n: _share_bounds(value, n * units if n > 1 else 1))


def mean_of(sums: Sequence[float], totals: Sequence[float], distinct: int) -> Estimate:
    value, variance, count = _ratio(sums, totals)
    return Estimate(value, min(count, distinct), lambda n: _mean_bounds(value, variance, n))


def paired_mean(differences: Sequence[float], distinct: int) -> Estimate:
    """Two made-up extremes widen the bounds, so that a few samples with no change prove nothing."""
    values = np.asarray(differences)
    value, variance = float(values.mean()), float(values.var())
    extreme = max(float(np.abs(values).max()), 1.0)

    def bounds(n: int) -> Bounds:
        return _mean_bounds(value, (n * variance + 2 * extreme**2) / n, n)

    return Estimate(value, min(len(values), distinct), bounds)


def _ratio(sums: Sequence[float], totals: Sequence[float]) -> tuple[float, float, int]:
    """The mean over all units, the variance of one sample's part in it, and the samples."""
    weights = np.asarray(totals, float)
    parts, weights = np.asarray(sums, float)[weights > 0], weights[weights > 0]
    value = float(parts.sum() / weights.sum())
    return value, float(np.mean((parts - value * weights) ** 2) / weights.mean() ** 2), len(parts)


def _share_bounds(share: float, trials: float) -> Bounds:
    """Jeffreys' bounds, and the exact ones where all or none agree."""
    if share in (0, 1):
        reach = _ERROR_RATE ** (1 / trials)
        return (reach, 1.0) if share else (0.0, 1 - reach)
    hits, misses = share * trials + 0.5, (1 - share) * trials + 0.5
    low, high = special.betaincinv(hits, misses, np.array([_ERROR_RATE, 1 - _ERROR_RATE]))
    return min(float(low), share), max(float(high), share)


def _mean_bounds(mean: float, variance: float, samples: int) -> Bounds:
    if samples < 2:
        return -math.inf, math.inf
    reach = special.stdtrit(samples - 1, 1 - _ERROR_RATE) * math.sqrt(variance / (samples - 1))
    return mean - float(reach), mean + float(reach)
