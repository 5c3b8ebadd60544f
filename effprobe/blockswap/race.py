"""Decides who is scored next. One score is noisy, so a leader has to keep its lead on new seeds."""

import heapq
from collections.abc import Iterator, Mapping, Sequence

from effprobe.results.search import potential

Demands = Sequence[tuple[int, int]]
"""So many of the best must each have so many scores."""

_FRESH_SEEDS_FOR_FINALISTS = 3
_FRESH_SEEDS_FOR_LEADERS = 8
_LEADERS = 3


def demands(finalists: int, *, for_a_winner: bool = True) -> Demands:
    leaders = [(min(_LEADERS, finalists), 1 + _FRESH_SEEDS_FOR_LEADERS)] * for_a_winner
    return [(finalists, 1 + _FRESH_SEEDS_FOR_FINALISTS), *leaders]


def turns(scores: Mapping[str, list[float]], wanted: Demands) -> Iterator[str]:
    """The caller adds a score to each one that is yielded. Begun again, it goes the same way."""
    yield from [name for name, own in scores.items() if not own]
    stops = {1, *(count for _, count in wanted)}
    for name, own in scores.items():
        while len(own) < max(stops) and len(own) not in stops:
            yield name
    while short := _first_short(scores, wanted):
        name, count = short
        while len(scores[name]) < count:
            yield name


def best(scores: Mapping[str, list[float]], count: int) -> list[str]:
    return heapq.nlargest(count, scores, key=lambda name: potential(scores[name]))


def _first_short(scores: Mapping[str, list[float]], wanted: Demands) -> tuple[str, int] | None:
    order = best(scores, max(top for top, _ in wanted))
    short = ((x, count) for top, count in wanted for x in order[:top] if len(scores[x]) < count)
    return next(short, None)
