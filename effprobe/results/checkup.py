"""What `doctor` found."""

from effprobe.results.records import Machine, Ratio
from effprobe.results.target import Record, Target


class TargetCheck(Record):
    """A model timed against a copy of itself, or why that could not be done."""

    target: Target
    problem: str | None = None
    latency_ms: float | None = None
    ratio: Ratio | None = None
    call_spread: float | None = None
    """The interquartile range of single calls, over their median."""


class Checkup(Record):
    machine: Machine
    checks: list[TargetCheck]
