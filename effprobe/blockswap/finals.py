"""The second half of a search: score the networks, and time the best until one meets the budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from effprobe.blockswap import race, scoring
from effprobe.blockswap.journal import Draw, Journal
from effprobe.blockswap.scoring import Scoring
from effprobe.blockswap.table import Bench
from effprobe.models.builtin.blocks import parse_blocks
from effprobe.results.comparison import ModelRow
from effprobe.results.search import Candidate, Ceilings

_SINGLE_BLOCK_FINALISTS = 3
_MOST_HEATS = 3


@dataclass
class Finals:
    bench: Bench
    draw: Draw
    ceilings: Ceilings
    scoring: Scoring | None
    journal: Journal
    finalists: int
    rows: list[ModelRow] = field(default_factory=list)
    _timed: dict[str, ModelRow] = field(default_factory=dict)
    _used: dict[str, float] = field(default_factory=dict)
    """For each timed network, the share of the latency budget that it may take at worst."""

    def run(self) -> None:
        hopefuls, singles = self.draw.candidates, self.draw.single_block
        for heat in range(1, _MOST_HEATS + 1):
            self._score(hopefuls, singles)
            chosen = self._best(hopefuls, self.finalists)
            first = (heat - 1) * self.finalists + 1
            named = {each.blocks: f"finalist {n}" for n, each in enumerate(chosen, first)}
            if heat == 1:
                for each in self._best(singles, _SINGLE_BLOCK_FINALISTS):
                    named.setdefault(each.blocks, f"all {each.blocks.split()[0]}")
            self._time(named, heat)
            if not self.scoring or any(self._used.get(x.blocks, 0) <= 1 for x in chosen):
                return
            # The next ones must be quicker by as much as these were too slow.
            excess = median(self._used[x.blocks] / x.predicted_ratio for x in chosen)
            untimed = [each for each in hopefuls if each.blocks not in self._timed]
            quickest = sorted(untimed, key=lambda each: each.predicted_ratio)[: self.finalists]
            hopefuls = [x for x in untimed if x.predicted_ratio * excess <= 1] or quickest
            if not hopefuls:
                return

    def with_timing(self, candidate: Candidate) -> Candidate:
        row, used = self._timed.get(candidate.blocks), self._used.get(candidate.blocks)
        found = {"name": row and row.name, "meets_budget": None if used is None else used <= 1}
        return candidate.model_copy(update=found)

    def in_order(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        order = [self.with_timing(each) for each in self._best(candidates, len(candidates))]
        won = [x for x in order if x.scores and x.name and x.meets_budget is not False][:1]
        return [*won, *(each for each in order if not won or each is not won[0])]

    def _best(self, candidates: Sequence[Candidate], count: int) -> list[Candidate]:
        key: Callable[[Candidate], float]
        key = (lambda x: -(x.fisher or 0)) if self.scoring else (lambda x: x.predicted_ratio)
        return sorted(candidates, key=key)[:count]

    def _score(self, hopefuls: Sequence[Candidate], singles: Sequence[Candidate]) -> None:
        if not self.scoring:
            return
        races = [
            ({x.blocks: x.scores for x in hopefuls}, race.demands(self.finalists)),
            (
                {x.blocks: x.scores for x in singles},
                race.demands(_SINGLE_BLOCK_FINALISTS, for_a_winner=False),
            ),
        ]
        every = [*hopefuls, *singles]
        # About twice as many as are demanded lead for a while.
        expected = len(every) + sum(2 * top * n for _, wanted in races for top, n in wanted)
        done = sum(len(each.scores) for each in every)
        try:
            for number, blocks, scores in self.bench.engine.stream(
                scoring.score, (self.scoring, races)
            ):
                races[number][0][blocks][:] = scores
                self.bench.engine.progress("Scoring", min((done := done + 1) / expected, 0.99))
                self.journal.write(self.draw, if_due=True)
        finally:
            self.journal.write(self.draw)

    def _time(self, named: dict[str, str], heat: int) -> None:
        seats = self.bench.seats({name: parse_blocks(blocks) for blocks, name in named.items()})
        for seat, found in zip(seats, self.bench.time([x.case for x in seats]), strict=True):
            seat.measurement, seat.baseline = found, seat is seats[0]
        group = "finalists" if heat == 1 else f"finalists, heat {heat}"
        teacher, *others = (replace(x, label=x.subject.name).row(group) for x in seats)
        self.rows += [teacher, *others]
        for blocks, row in zip(named, others, strict=True):
            self._timed[blocks] = row
            worst = row.span[2]
            assert worst and row.latency_ms and teacher.latency_ms
            if self.ceilings.latency_ratio:
                self._used[blocks] = worst / self.ceilings.latency_ratio
            elif self.ceilings.latency_ms:
                worst_ms = max(row.latency_ms, worst * teacher.latency_ms)
                self._used[blocks] = worst_ms / self.ceilings.latency_ms
