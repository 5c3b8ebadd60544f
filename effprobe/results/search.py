"""The format of a BlockSwap search's `result.json`, and of its winner."""

from statistics import fmean

from pydantic import Field, PositiveInt

from effprobe.results.comparison import ModelRow
from effprobe.results.records import AnyRun
from effprobe.results.storage import FORMAT_VERSION
from effprobe.results.target import Record


class CandidateFile(Record):
    format_version: int = FORMAT_VERSION
    backbone: str
    blocks: list[str] = Field(min_length=1)
    classes: PositiveInt
    size: PositiveInt


class Ceilings(Record):
    """The counts are for one image in fp32. A latency is a time, or a share of the teacher's."""

    params: float | None = None
    madds: float | None = None
    memory_bytes: float | None = None
    latency_ms: float | None = None
    latency_ratio: float | None = None


class Candidate(Record):
    blocks: str
    params: int
    madds: int
    memory_bytes: int
    predicted_ratio: float
    """Its latency over the teacher's, from the table."""
    flops_ratio: float
    """The same from its FLOPs alone, fitted on the same whole networks."""
    scores: list[float] = Field(default_factory=list)
    """Its Fisher potential under each seed."""
    name: str | None = None
    """That of its row, if it was timed."""
    meets_budget: bool | None = None
    """By measurement, if there is a latency budget."""

    @property
    def fisher(self) -> float | None:
        return potential(self.scores) if self.scores else None


def potential(scores: list[float]) -> float:
    """A leader's first score was lucky, or it would not lead. Only the later ones are unbiased."""
    return fmean(scores[1:] or scores)


class SearchRun(AnyRun):
    rows: list[ModelRow] = Field(min_length=1)
    """The teacher's comes first."""
    backbone: str
    classes: int
    size: int
    depths: list[int]
    """The blocks in each stage."""
    pool: list[str]
    ceilings: Ceilings
    data: str | None
    teacher_ms: float
    """What turns a predicted ratio into a time."""
    teacher: Candidate
    candidates: list[Candidate] = Field(min_length=1)
    """The winner if there is one, and then by Fisher potential. Without data, fastest first."""
    single_block: list[Candidate]

    @property
    def winner(self) -> Candidate | None:
        first = self.candidates[0]
        timed = self.row_of(first)
        won = first.scores and timed and timed.latency_ms and first.meets_budget is not False
        return first if won else None

    def row_of(self, candidate: Candidate) -> ModelRow | None:
        named = (row for row in self.rows if row.name == candidate.name)
        return next(named, None) if candidate.name else None

    def predicted_ms(self, candidate: Candidate) -> float:
        return candidate.predicted_ratio * self.teacher_ms

    def naming(self, candidate: Candidate) -> str:
        """As the words of a command."""
        size = f"1x3x{self.size}x{self.size}"
        return f'"{self.model_of(candidate)}" --classes {self.classes} --input {size}'

    def model_of(self, candidate: Candidate) -> str:
        return f"{self.backbone}:{candidate.blocks}"
