"""What a check of a model's answers found, as `result.json` keeps it."""

from typing import Literal

from pydantic import Field

from effprobe.results.target import Record

Judgement = Literal["fail", "undecided", "pass"]


class Measure(Record):
    """One way in which two models' answers agree. Each end of the interval is a 95% bound."""

    name: str
    output: str
    value: float
    low: float | None = None
    high: float | None = None
    is_share: bool = True
    count: int
    unit: str = "samples"
    limit: float | None = None
    at_most: bool = False
    status: Judgement
    needed: int | None = None
    """How many samples would decide it, if they went on like these."""
    note: str = ""


class ChangedSample(Record):
    name: str
    """Its row or file."""
    before: str
    after: str
    label: str | None = None
    text: str | None = None
    picture: str | None = None
    """A PNG in base64. This and the text are there only on request."""


class Agreement(Record):
    """How the model's answers stand to those of another."""

    reference: str
    samples: int
    kinds: dict[str, str] = Field(default_factory=dict)
    """What each output was taken for."""
    measures: list[Measure] = Field(default_factory=list)
    problem: str | None = None
    """Why the outputs cannot be set side by side."""
    error: float | None = None
    """The largest relative error of any output."""
    least_error: float | None = None
    """The same, on the sample where it is smallest."""
    input_effect: float = 0.0
    """How far other inputs move the reference's outputs, on the same scale."""
    random: bool = False
    """The reference answers one input differently each time."""
    changed: list[ChangedSample] = Field(default_factory=list)


class Accuracy(Record):
    """A mean score from 0 to 1. Another model's also has how far the vetted one lies below it."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None
    drop: Measure | None = None


class Answers(Record):
    samples: int
    real: bool
    agreements: list[Agreement] = Field(default_factory=list)
    score: str = "accuracy"
    """Or the name of the user's own metric."""
    accuracies: list[Accuracy] = Field(default_factory=list)
    """The model's first."""
    assumed: list[str] = Field(default_factory=list)
    unmatched_labels: bool = False
    """The model gives classes, but it is unknown which of them each label means."""

    @property
    def score_in_tables(self) -> float:
        """The model's accuracy in percent, or its metric as that gave it."""
        return self.accuracies[0].value * (100 if self.score == "accuracy" else 1)

    @property
    def agreement(self) -> Measure | None:
        """On real samples, the share of answers that are the same. The lowest counts."""
        shares = (
            [x for x in own.measures if x.is_share and not x.at_most] for own in self.agreements
        )
        firsts = [own[0] for own in shares if own and self.real]
        return min(firsts, key=lambda measure: measure.value, default=None)
