"""From raw times to a latency, a ratio, an interval and a verdict."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import median, quantiles
from typing import Any

from effprobe.results.records import Ratio, Replicate, Verdict

# Workers at each look at the data, and the level of its interval. The three error rates add up to
# under 5%, so an interval is a 95% one wherever the run stops.
LOOKS = {6: 0.968, 12: 0.993, 20: 0.988}

# Smaller differences come and go with memory layout, and are no reason to change a network.
MARGIN = 1.03

_CALLS_BEYOND_A_PERCENTILE = 5


def latency_ms(replicates: Sequence[Replicate]) -> float:
    """The median over workers of each worker's median call."""
    return median(
        _median_per_worker(replicates, lambda r: (ms for calls in r.rounds_ms for ms in calls))
    )


def percentile_ms(replicates: Sequence[Replicate], percent: int) -> float | None:
    """Of single calls. None unless a few calls lie beyond it, or it would be just the slowest."""
    calls = sorted(ms for r in replicates for calls in r.rounds_ms for ms in calls)
    beyond = len(calls) * (100 - percent) // 100
    return calls[-beyond - 1] if beyond >= _CALLS_BEYOND_A_PERCENTILE else None


def call_spread(replicates: Sequence[Replicate]) -> float:
    """The interquartile range of single calls, over their median."""
    lower, middle, upper = quantiles(
        ms for r in replicates for calls in r.rounds_ms for ms in calls
    )
    return (upper - lower) / middle


def ratio(replicates: Sequence[Replicate]) -> Ratio | None:
    """Latency over the baseline's, from the rounds that the two shared."""
    logs = _median_per_worker(replicates, _log_ratios)
    if not logs:
        return None
    value = math.exp(median(logs))
    levels = [level for workers, level in LOOKS.items() if workers <= len(logs)]
    if not levels:
        return Ratio(value=value, low=None, high=None, verdict="inconclusive")
    from scipy.stats import quantile_test

    interval: Any = quantile_test(logs).confidence_interval(levels[-1])
    low, high = math.exp(interval.low), math.exp(interval.high)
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


def _log_ratios(replicate: Replicate) -> list[float]:
    if replicate.baseline_ms is None:
        return []
    rounds = zip(replicate.rounds_ms, replicate.baseline_ms, strict=True)
    return [math.log(median(calls) / baseline) for calls, baseline in rounds]


def _median_per_worker(
    replicates: Sequence[Replicate], values_of: Callable[[Replicate], Iterable[float]]
) -> list[float]:
    by_worker: dict[int, list[float]] = defaultdict(list)
    for replicate in replicates:
        by_worker[replicate.worker].extend(values_of(replicate))
    return [median(values) for values in by_worker.values() if values]
