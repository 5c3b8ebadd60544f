"""A worker's job: check the answers of one model on one target."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from effprobe.checks.comparing import Check
from effprobe.checks.criteria import Criteria
from effprobe.checks.evidence import Faults, Reference
from effprobe.data.choosing import samples_of
from effprobe.data.generated import Generated
from effprobe.errors import CannotRun, UsageError
from effprobe.models.subject import Subject
from effprobe.results.answers import Answers
from effprobe.results.records import Failure
from effprobe.results.target import Target
from effprobe.timing.engine import Engine
from effprobe.timing.messages import Lost
from effprobe.timing.pool import Task
from effprobe.timing.worker import Supervision

Job = TypeVar("Job", bound="AnswersJob")


@dataclass(frozen=True)
class AnswersJob:
    subject: Subject
    target: Target
    references: list[Reference]
    criteria: Criteria
    seed: int
    made_up_inputs: int | None = None
    """Fewer than usual, where a quick look will do."""

    def loaded(self, supervision: Supervision) -> Check:
        return Check(
            self.subject, self.target, self.references, self.criteria, self.seed, supervision
        )


@dataclass(frozen=True)
class Checked:
    answers: Answers
    faults: Faults
    made_up: Answers | None
    """Where the real inputs make only one call: the same check on made-up ones."""
    input_effect: float
    has_floats: bool
    shapes_vary: bool
    call_ms: float


def check_answers(job: AnswersJob, supervision: Supervision) -> Iterator[float | Checked]:
    yield (yield from checked(job, job.loaded(supervision)))


def checked(job: AnswersJob, check: Check) -> Generator[float, None, Checked]:
    """Yields the share that is done."""
    model, batch = check.model, job.target.batch
    samples, inputs = samples_of(job.subject, batch, job.seed), job.subject.inputs(batch)
    if not samples.real:
        samples = Generated(inputs, batch, job.seed, job.made_up_inputs)
    answers, faults = yield from check.compare(samples)
    if model.first is None:
        name, problem = faults.crashes[0]
        raise CannotRun(f"On {name}: {problem}" if job.subject.dataset else problem)
    made_up = None
    if samples.real and faults.calls < 2 and not faults.crashes:
        others = Generated.in_place_of(inputs, batch, job.seed, job.made_up_inputs)
        made_up, _ = yield from check.compare(others)
        pairs = zip(answers.agreements, made_up.agreements, strict=True)
        moved = [x.model_copy(update={"input_effect": other.input_effect}) for x, other in pairs]
        answers = answers.model_copy(update={"agreements": moved})
    return Checked(
        answers,
        faults,
        made_up,
        model.input_effect,
        any(each.dtype.kind == "f" and each.size for each in model.first.values()),
        model.shapes_vary,
        model.quickest_ms,
    )


def run_check(engine: Engine, task: Task[Job, Any], job: Job) -> Any | Failure:
    """The task's last result. A bad sample, label or metric is raised."""
    engine.progress("Checking answers", 0.0)
    for found in engine.outcomes(task, job):
        if isinstance(found, float):
            engine.progress("Checking answers", found)
    if not isinstance(found, Lost):
        return found
    if found.failure.kind == "wrong input":
        raise UsageError(found.failure.detail)
    return found.failure
