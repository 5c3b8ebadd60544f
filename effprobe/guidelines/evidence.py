"""What one variant's ratio says about a guideline."""

from dataclasses import dataclass

from effprobe.guidelines.groups import Group
from effprobe.guidelines.guideline import Variant
from effprobe.results import statistics
from effprobe.results.records import Row, Verdict

_MOST_TELLING_FIRST = ("slower", "faster", "inconclusive", "equivalent")


@dataclass(frozen=True)
class Evidence:
    row: Row
    baseline: Row
    width: str

    @property
    def verdict(self) -> Verdict:
        """Slower or faster only by more than the difference in FLOPs could explain."""
        low, _, high = self.row.span
        if low is None or high is None:
            return "inconclusive"
        return statistics.verdict(low, high, expected=self.row.madds_ratio or 1.0)


@dataclass(frozen=True)
class Timed:
    """A group and its rows."""

    group: Group
    rows: list[Row]

    @property
    def width(self) -> str:
        return f"c={self.group.width.channels}"

    @property
    def from_paper(self) -> Evidence:
        """The probe that says the most. There is no effect only if none of them shows one."""
        probes = (self._evidence(variant) for variant in self.group.probes)
        return min(probes, key=lambda each: _MOST_TELLING_FIRST.index(each.verdict))

    @property
    def from_control(self) -> Evidence | None:
        return self._evidence(self.group.controls[-1]) if self.group.controls else None

    @property
    def evidence(self) -> Evidence:
        """The paper's widths also change which kernels run, so a control that differs decides."""
        paper, control = self.from_paper, self.from_control
        differs = control and control.row.ratio and control.verdict != paper.verdict
        return control if control and differs else paper

    def _evidence(self, variant: Variant) -> Evidence:
        row = next(row for row in self.rows if row.label == variant.label)
        return Evidence(row, self.rows[0], self.width)
