"""From raw times to a latency, a ratio, an interval and a verdict."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median, quantiles
from typing import Any

from effprobe.results.records import Ratio, Replicate, Verdict

# Workers at each look at the data, and the level of its interval. The error rates add up to under
# 5%, so an interval is a 95% one wherever the run stops.
LOOKS = {6: 0.968, 12: 0.993, 20: 0.988, 40: 0.9997, 80: 0.99985, 160: 0.99993, 320: 0.99996}

Interval = tuple[float, float]

# Smaller differences come and go with memory layout, and are no reason to change a network.
MARGIN = 1.03

_CALLS_BEYOND_A_PERCENTILE = 5


def latency_ms(replicates: Sequence[Replicate]) -> float:
    """The median over workers of each worker's median call."""
    return median(_per_worker(replicates, _calls_ms))


def latency_interval(replicates: Sequence[Replicate]) -> Interval | None:
    medians = _per_worker(replicates, _calls_ms)
    return _interval(medians, len(medians))


def mean_ms(replicates: Sequence[Replicate]) -> float:
    """The median over workers of each worker's mean call. Stalls count in it."""
    return median(_per_worker(replicates, _calls_ms, fmean))


def mean_interval(replicates: Sequence[Replicate]) -> Interval | None:
    means = _per_worker(replicates, _calls_ms, fmean)
    return _interval(means, len(means))


def percentile_ms(replicates: Sequence[Replicate], percent: int) -> float | None:
    """Of single calls. None unless a few calls lie beyond it, or it would be just the slowest."""
    calls = sorted(ms for each in replicates for ms in _calls_ms(each))
    beyond = len(calls) * (100 - percent) // 100
    return calls[-beyond - 1] if beyond >= _CALLS_BEYOND_A_PERCENTILE else None


def percentile_interval(replicates: Sequence[Replicate], percent: int) -> Interval | None:
    """With too few calls, it has no upper end."""
    calls = [ms for each in replicates for ms in _calls_ms(each)]
    return _interval(calls, len({each.worker for each in replicates}), percent / 100)


def call_spread(replicates: Sequence[Replicate]) -> float:
    """The interquartile range of single calls, over their median."""
    lower, middle, upper = quantiles(ms for each in replicates for ms in _calls_ms(each))
    return (upper - lower) / middle


def ratio(replicates: Sequence[Replicate]) -> Ratio | None:
    """Latency over the baseline's, from the rounds that the two shared."""
    logs = _per_worker(replicates, _log_ratios)
    if not logs:
        return None
    value = math.exp(median(logs))
    if not (interval := _interval(logs, len(logs))):
        return Ratio(value=value, low=None, high=None, verdict="inconclusive")
    low, high = map(math.exp, interval)
    return Ratio(value=value, low=low, high=high, verdict=verdict(low, high))


def verdict(low: float, high: float, expected: float = 1.0) -> Verdict:
    """Place an interval against the span from 1 to `expected`, widened by the margin."""
    floor, ceiling = min(1.0, expected) / MARGIN, max(1.0, expected) * MARGIN
    if low > ceiling:
        return "slower"
    if high < floor:
        return "faster"
    if floor <= low and high <= ceiling:
        return "equivalent"
    return "inconclusive"


def _interval(values: list[float], workers: int, quantile: float = 0.5) -> Interval | None:
    levels = [level for needed, level in LOOKS.items() if needed <= workers]
    if not levels:
        return None
    from scipy.stats import quantile_test

    interval: Any = quantile_test(values, p=quantile).confidence_interval(levels[-1])
    low, high = interval
    return 0.0 if math.isnan(low) else float(low), math.inf if math.isnan(high) else float(high)


def _calls_ms(replicate: Replicate) -> list[float]:
    return [ms for calls in replicate.rounds_ms for ms in calls]


def _log_ratios(replicate: Replicate) -> list[float]:
    if replicate.baseline_ms is None:
        return []
    rounds = zip(replicate.rounds_ms, replicate.baseline_ms, strict=True)
    return [math.log(median(calls) / baseline) for calls, baseline in rounds]


def _per_worker(
    replicates: Sequence[Replicate],
    values_of: Callable[[Replicate], Iterable[float]],
    summary: Callable[[list[float]], float] = median,
) -> list[float]:
    by_worker: dict[int, list[float]] = defaultdict(list)
    for replicate in replicates:
        by_worker[replicate.worker].extend(values_of(replicate))
    return [summary(values) for values in by_worker.values() if values]
