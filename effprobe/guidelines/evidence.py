"""What one variant's ratio says about a guideline."""

from dataclasses import dataclass

from effprobe.guidelines.groups import Group
from effprobe.results import statistics
from effprobe.results.records import Row, Verdict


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

    def evidence(self, label: str) -> Evidence:
        row = next(row for row in self.rows if row.label == label)
        return Evidence(row, self.rows[0], self.width)
