"""The format of a vet's `result.json`."""

from collections.abc import Iterable
from typing import Any, Literal, get_args

from pydantic import Field, TypeAdapter, model_validator

from effprobe.results.answers import Answers
from effprobe.results.comparison import ModelRow
from effprobe.results.records import AnyRun, Ratio
from effprobe.results.target import Record

Status = Literal["fail", "could not run", "undecided", "pass"]
"""From the worst to the best."""


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=get_args(Status).index, default="undecided")


class Gate(Record):
    """Where there is a budget, the figures are shares of it, and over 1 is too much."""

    code: str
    status: Status
    evidence: str
    used: float | None = None
    low: float | None = None
    high: float | None = None


class Remedy(Record):
    """One of the network's convs, timed beside an alternative."""

    layer: str
    alternative: str
    flops_ratio: float
    ratio: Ratio
    """The alternative's time for each FLOP, over the layer's."""


class Advice(Record):
    code: str
    title: str
    layers: list[str] = Field(default_factory=list)
    """The slowest first."""
    what: str
    time_ms: float | None = None
    """What those layers take."""
    stake_ms: float
    """What could be saved."""
    advice: str
    remedies: list[Remedy] = Field(default_factory=list)


class Trial(Record):
    """A setting that needs no retraining. Its ratio is to the setting that was vetted."""

    label: str
    ratio: Ratio | None = None
    output_error: float | None = None
    problem: str | None = None


class Exploration(Record):
    trials: list[Trial]
    best: Trial | None = None
    """The fastest that agrees with the original, as it was timed again in fresh workers."""
    code: list[str] = Field(default_factory=list)


class VetRun(AnyRun):
    rows: list[ModelRow] = Field(min_length=1)
    """The baseline's if there is one, and then the model's."""
    verdict: Status = "undecided"
    passed: bool = False
    gates: list[Gate] = Field(min_length=1)
    speed_only: bool | None = None
    """No gate held trained weights to another model's answers. Unknown in older results."""
    answers: Answers | None = None
    commit: str | None = None
    """That of the working folder's repository, with a plus if files have changed since."""
    findings: list[Advice]
    """By the time at stake."""
    costless: list[Advice]
    """What was found in the network, but costs next to nothing on this target."""
    exploration: Exploration | None = None

    @model_validator(mode="before")
    @classmethod
    def _judge(cls, fields: Any) -> Any:
        """They are saved for other programs, but only the gates ever decide them."""
        if not isinstance(fields, dict):
            return fields
        gates = TypeAdapter(list[Gate]).validate_python(fields.get("gates"))
        verdict = worst(gate.status for gate in gates)
        return {**fields, "verdict": verdict, "passed": verdict == "pass"}
