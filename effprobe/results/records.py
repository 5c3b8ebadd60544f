"""What a run leaves behind. These classes are the format of `result.json`."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field, JsonValue, PositiveFloat

from effprobe.results.storage import FORMAT_VERSION
from effprobe.results.target import Record, Target

# When the CPU spends this much of a call queueing work, it sets the pace and the GPU waits.
_LAUNCH_BOUND_SHARE = 0.8

Verdict = Literal["faster", "slower", "equivalent", "inconclusive"]
FailureKind = Literal[
    "crashed", "timed out", "out of memory", "failed", "cannot run", "wrong input"
]
Finding = Literal["holds", "no effect", "reversed", "inconclusive"]


class Cost(Record):
    """The counted cost of one call, for the whole batch."""

    params: int
    madds: int
    memory_bytes: int
    weight_bytes: int
    largest_operator_bytes: int
    operators: int
    uncounted: list[str]
    depends_on_values: bool = False
    """The values of the input choose a size, a branch or the length of a loop."""


class Replicate(Record):
    """One worker's raw times for one variant, with the baseline's median in the same rounds."""

    worker: int
    rounds_ms: list[list[float]]
    baseline_ms: list[float] | None
    page_faults_per_call: float | None = None
    launch_share: float | None = None


class Ratio(Record):
    """Latency over the baseline's. Too few workers leave it without an interval."""

    value: PositiveFloat
    low: PositiveFloat | None
    high: PositiveFloat | None
    verdict: Verdict

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{self.value:.2f}x"
        # Rounded outwards, so that the interval never looks tighter than it is.
        low, high = math.floor(self.low * 100) / 100, math.ceil(self.high * 100) / 100
        return f"{self.value:.2f}x ({low:.2f} to {high:.2f})"


class Failure(Record):
    kind: FailureKind
    detail: str
    cause: Literal["export", "placement"] | None = None


class Rewrite(Record):
    """What a runtime's optimizer made of a graph, as counts by operator type."""

    operators: dict[str, int]
    removed: dict[str, int]
    blocked_layout: bool


class Measurement(Record):
    """All that timing found out about one model on one target."""

    cost: Cost | None = None
    latency_ms: PositiveFloat | None = None
    ratio: Ratio | None = None
    workers: int = 0
    launch_share: float | None = None
    page_faults_per_call: float | None = None
    rewrite: Rewrite | None = None
    failure: Failure | None = None
    replicates: list[Replicate] = []

    @property
    def launch_bound(self) -> bool:
        return (self.launch_share or 0) >= _LAUNCH_BOUND_SHARE


class TimedRow(Measurement):
    """A measurement in a group, which is all that was timed in the same rounds."""

    group: str
    name: str
    label: str
    target: Target
    baseline: bool

    @property
    def span(self) -> tuple[float | None, float | None, float | None]:
        """The ratio's low end, value and high end. A timed baseline's are all 1."""
        if self.baseline and self.latency_ms is not None:
            return (1.0, 1.0, 1.0)
        return (self.ratio.low, self.ratio.value, self.ratio.high) if self.ratio else (None,) * 3


class Row(TimedRow):
    """A variant in an experiment. A group's first row is its baseline."""

    experiment: str
    control: bool = False
    madds_ratio: float | None = None
    memory_ratio: float | None = None
    published_gpu_ratio: float | None = None
    published_arm_ratio: float | None = None

    @property
    def ratio_per_madd(self) -> float | None:
        value = self.span[1]
        return value / self.madds_ratio if value and self.madds_ratio else None


class Answer(Record):
    """Whether one guideline holds on one target, and the row that shows it."""

    target: Target
    finding: Finding
    sentence: str
    group: str | None = None
    name: str | None = None
    flags: list[str] = []
    notes: list[str] = []


class Experiment(Record):
    name: str = Field(pattern=r"^[a-z0-9]+$")  # it becomes a file name
    title: str
    claim: str
    method: str
    equal_madds: bool
    answers: list[Answer]


class Gpu(Record):
    name: str
    memory_bytes: int
    driver: str


class Machine(Record):
    """Hardware and software, without anything that names a person or a host."""

    system: str
    cpu: str
    cpu_count: int
    memory_bytes: int
    gpus: list[Gpu]
    versions: dict[str, str]


class Provenance(Record):
    """What every run on a machine records."""

    format_version: int = FORMAT_VERSION
    verb: str
    command: str
    started: datetime
    wall_s: float
    interrupted: bool
    settings: dict[str, JsonValue]
    machine: Machine
    notices: list[str]


class AnyRun(Provenance):
    """A run that times something."""

    rows: Sequence[TimedRow] = Field(min_length=1)

    @property
    def targets(self) -> list[Target]:
        return list(dict.fromkeys(row.target for row in self.rows))


class Run(AnyRun):
    experiments: list[Experiment]
    rows: list[Row]

    def groups(self, experiment: str) -> list[list[Row]]:
        """The rows of each group on each target, baseline first."""
        groups: dict[tuple[str, Target], list[Row]] = {}
        for row in self.rows:
            if row.experiment == experiment:
                groups.setdefault((row.group, row.target), []).append(row)
        return list(groups.values())
