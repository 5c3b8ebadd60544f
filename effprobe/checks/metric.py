"""What every way of comparing answers offers."""

from abc import ABC, abstractmethod
from array import array
from dataclasses import dataclass
from typing import NamedTuple

from effprobe.backends.base import Outputs
from effprobe.checks.estimates import Estimate
from effprobe.results.answers import Measure


class Change(NamedTuple):
    """How one sample's answer changed."""

    size: float
    """0 for not at all, and about 1 for entirely."""
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class Standard:
    """What a measure is held to."""

    distinct: int
    """How many of the samples differ from each other."""
    min_agreement: float | None
    must_be_shown: bool
    """Otherwise a tolerance on the values is the evidence, and a measure need only not miss."""

    def measure(
        self,
        name: str,
        output: str,
        estimate: Estimate,
        limit: float,
        *,
        count: float,
        unit: str = "samples",
        at_most: bool = False,
        is_share: bool = True,
    ) -> Measure:
        status, needed = estimate.against(limit, at_most=at_most)
        meets = estimate.meets(limit, at_most=at_most)
        is_judged = True
        if meets and not self.must_be_shown:
            status, needed, is_judged = "pass", None, status == "pass"
        elif limit == 1 and not at_most:  # no number of samples could show that all agree
            status, needed = "pass" if meets else "fail", None
        low, high = estimate.finite_bounds
        return Measure(
            name=name,
            output=output,
            value=estimate.value,
            low=low,
            high=high,
            is_share=is_share,
            count=round(count),
            unit=unit,
            limit=limit if is_judged else None,
            at_most=at_most,
            status=status,
            needed=needed,
        )

    def without_evidence(self, measure: Measure, why: str) -> Measure:
        """For an agreement that any model would have reached."""
        if measure.status == "fail" or not self.must_be_shown:
            return measure
        return measure.model_copy(update={"status": "undecided", "needed": None, "note": why})


class Metric(ABC):
    """It sees one sample at a time, and keeps a few numbers of each."""

    description: str
    """What it takes its outputs for."""

    def __init__(self, *outputs: str) -> None:
        self.outputs = outputs
        self._hits, self._totals = array("d"), array("d")

    @abstractmethod
    def add(self, ours: Outputs, theirs: Outputs) -> Change: ...

    @abstractmethod
    def measures(self, standard: Standard) -> list[Measure]: ...

    def _count(self, hits: float, total: float) -> None:
        self._hits.append(hits)
        self._totals.append(total)
