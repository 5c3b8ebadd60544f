"""What a reader must know to take a finding the right way, and what explains it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from effprobe.guidelines.evidence import Evidence, Timed
from effprobe.results.records import Row
from effprobe.results.statistics import MARGIN

# An interval whose ends are this far apart calls for an explanation.
_WIDE = 1.25


@dataclass(frozen=True)
class Caveat:
    flag: str | None = None
    """A few words for the terminal."""
    note: str | None = None
    """A sentence for the report."""


def find(timed: Sequence[Timed], basis: Sequence[Evidence], cited: Evidence) -> list[Caveat]:
    """`basis` has the variant that the finding rests on, at each width."""
    return [
        *_modelled_cost(cited),
        *_launch_bound(basis),
        *_fused(basis, timed[0].group.guideline.tested_operators),
        *_other_kernels(basis),
        *_not_monotone(timed),
        *_unsteady(basis),
    ]


def _modelled_cost(evidence: Evidence) -> Iterator[Caveat]:
    row, baseline = evidence.row, evidence.baseline
    if row.cost and baseline.cost:
        note = (
            f"As written, {row.name} has {row.memory_ratio:.2f}x the memory access of "
            f"{baseline.name} and {row.madds_ratio:.2f}x its FLOPs"
        )
        if row.cost.operators != baseline.cost.operators:
            note += f", in {row.cost.operators} operators against {baseline.cost.operators}"
        yield Caveat(note=f"{note}.")


def _launch_bound(basis: Sequence[Evidence]) -> Iterator[Caveat]:
    widths = [each.width for each in basis if each.row.launch_bound or each.baseline.launch_bound]
    if widths:
        where = ", ".join(widths)
        yield Caveat(
            "launch-bound" if len(widths) == len(basis) else f"launch-bound at {where}",
            f"Launch-bound at {where}: the GPU waits for the CPU to queue its work, so the ratio "
            "compares launches more than kernels.",
        )


def _fused(basis: Sequence[Evidence], tested: frozenset[str]) -> Iterator[Caveat]:
    for each in basis:
        removed = each.row.rewrite.removed if each.row.rewrite else {}
        if gone := sorted(tested & removed.keys()):
            counts = " and ".join(f"{removed[name]} {name}" for name in gone)
            yield Caveat(
                f"{' and '.join(gone)} fused away",
                f"The runtime fused {counts} operators of {each.row.name} into its convs, so "
                "they make no pass of their own over memory.",
            )
            return


def _other_kernels(basis: Sequence[Evidence]) -> Iterator[Caveat]:
    pairs = [
        f"{each.row.name} and {each.baseline.name}"
        for each in basis
        if each.row.rewrite
        and each.baseline.rewrite
        and each.row.rewrite.blocked_layout != each.baseline.rewrite.blocked_layout
    ]
    if pairs:
        yield Caveat(
            "kernels differ",
            f"The runtime's blocked-layout kernels ran only one of {'; '.join(pairs)}. "
            "Such a ratio includes the choice of kernel.",
        )


def _unsteady(basis: Sequence[Evidence]) -> Iterator[Caveat]:
    spans = ((each.width, *each.row.span) for each in basis)
    if widths := [width for width, low, _, high in spans if low and high and high > _WIDE * low]:
        searched = basis[0].row.target.cudnn_search and basis[0].row.target.backend == "torch"
        cause = (
            "cuDNN's search picks another algorithm in each" if searched else "the machine is busy"
        )
        yield Caveat(
            "unsteady", f"Workers disagree at {', '.join(widths)}, as happens when {cause}."
        )


def _not_monotone(timed: Sequence[Timed]) -> Iterator[Caveat]:
    breaks = []
    for each in timed:
        for ladder in each.group.guideline.ladders:
            rungs = [each.rows[0], *(row for x in ladder for row in each.rows if row.label == x)]
            breaks += [
                f"{later.label} is faster than {earlier.label} at {each.width}"
                for earlier, later in itertools.combinations(rungs, 2)
                if _clearly_faster(later, earlier)
            ]
    if breaks:
        yield Caveat("not monotone", f"The order is not monotone: {'; '.join(breaks)}.")


def _clearly_faster(row: Row, other: Row) -> bool:
    """The intervals are apart, and the gap is more than the margin and the FLOPs explain."""
    (_, value, high), (other_low, other_value, _) = row.span, other.span
    if not (value and high and other_low and other_value):
        return False
    explained = min((row.madds_ratio or 1.0) / (other.madds_ratio or 1.0), 1.0)
    return high < other_low and value * MARGIN < other_value * explained
