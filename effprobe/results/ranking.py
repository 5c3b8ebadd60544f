"""Orders the rows of one group, and asks what would have predicted that order."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from effprobe.results.comparison import ModelRow, Scores
from effprobe.results.records import TimedRow
from effprobe.results.statistics import MARGIN

AnyRow = TypeVar("AnyRow", bound=TimedRow)
Item = TypeVar("Item")

# With fewer, a rank correlation is close to chance.
_FEWEST_TO_CORRELATE = 4


def ranked(rows: Sequence[AnyRow]) -> list[AnyRow]:
    """The timed rows, fastest first: by the ratio where there is one, since it does not drift."""
    timed = [row for row in rows if row.latency_ms is not None]
    paired = all(row.span[1] for row in timed)
    return sorted(timed, key=lambda row: (row.span[1] if paired else row.latency_ms) or 0)


def clearly_faster(one: TimedRow, other: TimedRow) -> bool:
    """Their intervals against the same baseline lie further apart than the margin."""
    high, low = one.span[2], other.span[0]
    return high is not None and low is not None and high * MARGIN < low


def correlation(rows: Sequence[ModelRow], guess: Mapping[str, float]) -> float | None:
    """Spearman's, between latency and a figure for each label."""
    import pandas as pd

    known = [guess[row.label] for row in ranked(rows) if row.label in guess]
    if len(known) < _FEWEST_TO_CORRELATE or len(set(known)) == 1:
        return None
    return float(pd.Series(known).rank().corr(pd.Series(range(len(known)), dtype=float)))


def counts(rows: Sequence[ModelRow], count: str) -> dict[str, float]:
    """One of the counts for each timed row, unless an operator in it went uncounted."""
    whole = ((row, row.cost) for row in ranked(rows) if row.cost and not row.cost.uncounted)
    return {row.label: getattr(cost, count) for row, cost in whole}


def fewer_flops_but_slower(rows: Sequence[ModelRow]) -> list[tuple[ModelRow, ModelRow]]:
    """Pairs of the slower and the faster row, those furthest from their FLOPs first."""
    madds = counts(rows, "madds")
    counted = [row for row in ranked(rows) if row.label in madds]
    pairs = [
        (slow, fast)
        for fast, slow in itertools.combinations(counted, 2)
        if madds[slow.label] < madds[fast.label] and clearly_faster(fast, slow)
    ]
    return sorted(
        pairs, key=lambda x: -slowdown(*x) * madds[x[1].label] / max(madds[x[0].label], 1)
    )


def slowdown(slow: TimedRow, fast: TimedRow) -> float:
    return (slow.span[1] or 1) / (fast.span[1] or 1)


def pareto_front(rows: Sequence[ModelRow], scores: Scores) -> list[ModelRow]:
    """Fastest first, each with a better score than all that are faster."""
    sign = 1 if scores.higher_is_better else -1
    scored = [row for row in ranked(rows) if row.name in scores.values]
    return rising(scored, lambda row: sign * scores.values[row.name])


def rising(items: Iterable[Item], score: Callable[[Item], float]) -> list[Item]:
    """Those that beat all before them."""
    front: list[Item] = []
    for item in items:
        if not front or score(item) > score(front[-1]):
            front.append(item)
    return front
