"""The format of a comparison's `result.json`."""

from pydantic import Field

from effprobe.results.answers import Answers
from effprobe.results.records import AnyRun, TimedRow
from effprobe.results.target import Record


class Inspection(Record):
    """What a worker of its own found out about one model on one target."""

    load_ms: float
    first_call_ms: float
    peak_memory_bytes: int | None
    energy_mj: float | None = None
    throttled: bool | None = None
    shared_gpu: bool | None = None
    finite: bool = True
    output_error: float | None = None
    """Against the model as it was written, in fp32 on the CPU. None if this target is that."""
    input_effect: float | None = None
    """How far another input moves the original's outputs, on the same scale."""


class SubjectRow(TimedRow):
    """`name` is the model's, and `label` is what tells the row from the others in its group."""

    input: str
    sizes_vary: bool = False
    """Between its samples. The input is then the median one, as are the counts."""
    stored_precision: str | None = None
    random_weights: bool = False
    weights: str | None = None
    samples: str | None = None
    """Where its weights and its inputs came from, in words."""


class ModelRow(SubjectRow):
    answers: Answers | None = None
    """In a comparison: against the model as it was written, and against the labels."""
    export_ms: float | None = None
    inspection: Inspection | None = None


class Scores(Record):
    """Accuracies or errors, by the name of the model."""

    title: str
    higher_is_better: bool
    published: bool
    values: dict[str, float]


class PublishedSpeed(Record):
    """From table 8 of the ShuffleNet v2 paper."""

    gpu_batches_per_s: float
    arm_images_per_s: float


class ComparisonRun(AnyRun):
    rows: list[ModelRow] = Field(min_length=1)
    scores: Scores | None = None
    published: dict[str, PublishedSpeed] = Field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(row.name for row in self.rows))

    @property
    def groups(self) -> dict[str, list[ModelRow]]:
        groups: dict[str, list[ModelRow]] = {}
        for row in self.rows:
            groups.setdefault(row.group, []).append(row)
        return groups
