"""The latency table: each different block timed once, and the sum corrected on whole networks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np

from effprobe.backends.cache import digest, remembered
from effprobe.backends.targets import Request
from effprobe.blockswap.sampling import Limit, sample
from effprobe.blockswap.space import Additive, Blocks, Space, spelt
from effprobe.comparison.layout import Seat
from effprobe.comparison.preparing import prepared_seats
from effprobe.errors import CannotRun
from effprobe.models.lone_block import LoneBlock
from effprobe.models.subject import own_code
from effprobe.results.records import Machine, Measurement
from effprobe.results.target import Record, Target
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Case

# Where the whole networks lie, from the fewest FLOPs to the most. Budgets are mostly low.
_WHOLE_NETWORKS = (0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7)


class Table(Record):
    """Latencies over the teacher's, since those carry over between runs."""

    teacher_ms: float
    blocks: list[float]
    """In the order of `Space.distinct`."""
    networks: list[float]


@dataclass(frozen=True)
class Forecast:
    """Of a network's latency over the teacher's."""

    teacher_ms: float
    by_table: Additive
    by_flops: Additive


@dataclass(frozen=True)
class Bench:
    """Times networks and blocks of one space beside its teacher, on one target."""

    engine: Engine
    space: Space
    request: Request
    target: Target
    scratch: Path

    def seats(self, named: dict[str, Blocks]) -> list[Seat]:
        """The teacher's comes first."""
        every = {"teacher": self.space.teacher.blocks} | named
        subjects = [
            self.space.subject(blocks, name, self.scratch) for name, blocks in every.items()
        ]
        seats = prepared_seats(self.engine, subjects, [self.target], self.request)
        for seat in seats:
            if seat.failure:
                raise CannotRun(seat.failure.detail)
        return seats

    def time(self, cases: Sequence[Case]) -> list[Measurement]:
        (found,) = self.engine.measure([cases])
        for each in found:
            if each.failure:
                raise CannotRun(f"A network could not be timed: {each.failure.detail}")
        return found

    def ratios(
        self, networks: Sequence[Blocks], blocks: Sequence[LoneBlock] = ()
    ) -> tuple[float, list[float]]:
        """The teacher's latency, and that of each network and then each block over it."""
        named = {digest(spelt(each)): each for each in networks}
        cases = {seat.subject.name: seat.case for seat in self.seats(named)}
        wholes = [cases["teacher"], *(cases[digest(spelt(each))] for each in networks)]
        parts = [Case(replace(x, scratch=self.scratch), wholes[0].target) for x in blocks]
        teacher, *others = self.time([*wholes, *parts])
        assert teacher.latency_ms
        return teacher.latency_ms, [each.ratio.value for each in others if each.ratio]


def forecast(bench: Bench, flops: Additive, machine: Machine, *, again: bool) -> Forecast:
    space, choices = bench.space, bench.space.choices()
    blocks, (least, most) = space.distinct(), flops.span(choices)
    networks = [
        found
        for seed, share in enumerate(_WHOLE_NETWORKS)
        for found in sample(choices, [Limit(flops, least + share * (most - least))], 1, seed)
    ]

    def measure() -> Table:
        teacher_ms, ratios = bench.ratios(networks, blocks)
        cut = len(networks)
        return Table(teacher_ms=teacher_ms, networks=ratios[:cut], blocks=ratios[cut:])

    facts = (space, networks, bench.target, machine, bench.engine.settings.allocator, own_code())
    table = remembered("tables", digest(*facts), Table, measure, again=again)
    known = [space.lone(each) for each in (*networks, space.teacher.blocks)]
    added_up = Additive(0.0, dict(zip(blocks, table.blocks, strict=True)))
    by_table, by_flops = (_fitted(x, known, [*table.networks, 1.0]) for x in (added_up, flops))
    return Forecast(table.teacher_ms, by_table, by_flops)


def checked(bench: Bench, guess: Forecast, networks: Sequence[Blocks]) -> Forecast:
    """Corrected on a few networks at the budget, as the machine is now."""
    teacher_ms, ratios = bench.ratios(networks)
    lone = [bench.space.lone(each) for each in networks]
    by_table, by_flops = (
        figure.scaled(median(x / figure.of(own) for x, own in zip(ratios, lone, strict=True)))
        for figure in (guess.by_table, guess.by_flops)
    )
    return Forecast(teacher_ms, by_table, by_flops)


def _fitted(figure: Additive, networks: list[list[LoneBlock]], ratios: list[float]) -> Additive:
    """The straight line through the whole networks, with the least relative error."""
    from scipy.linalg import lstsq

    sums, measured = np.array([figure.of(each) for each in networks]), np.array(ratios)
    terms = np.stack([sums / sums.max(), np.ones_like(sums)], 1) / measured[:, None]
    slope, offset = lstsq(terms, np.ones_like(sums))[0]
    line = figure.scaled(float(slope / sums.max()))
    return replace(line, fixed=line.fixed + float(offset))
