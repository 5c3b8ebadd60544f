"""Sorts the models and targets into groups, each of which is timed in the same rounds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from effprobe.backends.base import own_precision, takes
from effprobe.backends.targets import Request, contradiction
from effprobe.data.generated import are_real
from effprobe.errors import UsageError
from effprobe.models.inputs import given_inputs, is_description
from effprobe.models.settling import Settled
from effprobe.models.subject import Subject
from effprobe.report.text import counted, printable
from effprobe.results.answers import Answers
from effprobe.results.comparison import Inspection, ModelRow
from effprobe.results.privacy import anonymous
from effprobe.results.records import Failure, Measurement, Replicate
from effprobe.results.target import DTYPE_NAMES, Target
from effprobe.timing.engine import Prepared
from effprobe.timing.plan import Case

_MOST_INPUTS_SHOWN = 3


@dataclass
class Seat:
    """A row while it is being found out."""

    subject: Subject
    asked: Target
    """As it was asked for. Without `--batch`, the batch is the model's own."""
    settled: Settled | None = None
    failure: Failure | None = None
    prepared: Prepared = field(default_factory=Prepared)
    inspection: Inspection | None = None
    answers: Answers | None = None
    measurement: Measurement = field(default_factory=Measurement)
    baseline: bool = False
    label: str = ""
    is_open: Callable[[Sequence[Replicate]], bool] | None = None

    @property
    def case(self) -> Case:
        batch = self.settled.batch if self.settled else self.asked.batch
        return Case(
            self.subject, self.asked.model_copy(update={"batch": batch}), is_open=self.is_open
        )

    @property
    def input(self) -> str:
        inputs = self.settled.inputs if self.settled else []
        distinct = list(dict.fromkeys(each.dims for each in inputs))
        return ", ".join(
            distinct[:_MOST_INPUTS_SHOWN] + ["..."] * (len(distinct) > _MOST_INPUTS_SHOWN)
        )

    @property
    def basis(self) -> dict[str, Any]:
        """What its figures rest on, as fields of its row."""
        subject, samples = self.subject, "made-up inputs"
        if subject.dataset:
            origin = printable(anonymous(subject.dataset.source.path.absolute().name))
            samples = f"{counted(subject.dataset.count, 'sample')} from {origin}"
        elif self.settled and are_real(self.settled.inputs):
            samples = "the given input"
        return {
            "input": self.input,
            "sizes_vary": any(each.varying for each in subject.inputs_at_any_batch()),
            "stored_precision": subject.stored_precision,
            "random_weights": subject.random_weights,
            "weights": printable(anonymous(subject.weights)),
            "samples": samples,
        }

    def row(self, group: str) -> ModelRow:
        found: dict[str, Any] = dict(self.measurement) | {"cost": self.prepared.cost}
        found["failure"] = self.failure
        return ModelRow(
            **found,
            group=group,
            name=self.subject.name,
            label=self.label,
            target=self.case.target,
            baseline=self.baseline,
            **self.basis,
            answers=self.answers,
            export_ms=self.prepared.export_ms,
            inspection=self.inspection,
        )


def targets_for(request: Request, subjects: Sequence[Subject], most_rows: int) -> list[Target]:
    """A backend that was not named is left out where it could never run."""
    targets = request.targets()
    if not request.backend:
        possible = [
            target
            for target in targets
            if not contradiction(target) and any(_is_taken(each, target) for each in subjects)
        ]
        targets = possible or targets
    if len(targets) * len(subjects) > most_rows:
        raise UsageError(
            f"That makes {len(targets) * len(subjects):,} rows, and the limit is {most_rows:,}. "
            "Name fewer models or targets."
        )
    return targets


def seats_for(
    staged: Mapping[Subject, Subject | Failure],
    targets: Sequence[Target],
    request: Request,
    refusals: Mapping[Target, str],
) -> list[Seat]:
    seats = []
    for target in targets:
        for subject, outcome in staged.items():
            if not (request.backend or _is_taken(subject, target)):
                continue
            if isinstance(outcome, Failure):
                seats.append(Seat(subject, target, failure=outcome))
                continue
            settled = outcome.settled[target.batch if request.batch else None]
            seat = Seat(outcome, target, None if isinstance(settled, str) else settled)
            why = contradiction(target) or unfit(outcome, target) or refusals.get(target)
            if why := why or (settled if isinstance(settled, str) else None):
                seat.failure = Failure(kind="cannot run", detail=why)
            elif why := _other_type(outcome, target):
                seat.failure = Failure(kind="wrong input", detail=why)
            seats.append(seat)
    return seats


def grouped(seats: Sequence[Seat]) -> dict[str, list[Seat]]:
    """Several models meet on each target. One model's targets meet at each batch and size."""
    targets = list(dict.fromkeys(seat.asked for seat in seats))
    several_models = len({seat.subject.name for seat in seats}) > 1
    several_sizes = len({seat.subject.size for seat in seats}) > 1
    batches = {target.batch for target in targets}
    at_one_batch = [target for target in targets if target.batch == targets[0].batch]
    sizes = {
        seat.subject.size: seat.input
        for seat in reversed(seats)
        if seat.asked == targets[0] and seat.input
    }
    groups: dict[tuple[object, ...], list[Seat]] = {}
    titles: dict[tuple[object, ...], str] = {}
    for seat in sorted(seats, key=lambda seat: seat.subject.size):
        size = [sizes.get(seat.subject.size) or seat.input] * several_sizes
        key: tuple[object, ...]
        if several_models:
            key, title = (seat.asked, seat.subject.size), [seat.asked.label(targets), *size]
            seat.label = seat.subject.name
        elif len(at_one_batch) > 1:
            batch = [f"batch {seat.asked.batch}"] * (len(batches) > 1)
            key, title = (seat.asked.batch, seat.subject.size), [seat.subject.name, *batch, *size]
            seat.label = seat.asked.label([x for x in targets if x.batch == seat.asked.batch])
        else:
            key, title = (), [seat.subject.name]
            seat.label = ", ".join([seat.asked.label(targets), *size])
        groups.setdefault(key, []).append(seat)
        titles.setdefault(key, ", ".join(title))
    if len(set(titles.values())) < len(titles):
        raise UsageError("Two --input sizes are the same, or --batch makes them so. Leave one out.")
    return {titles[key]: group for key, group in groups.items()}


def _other_type(subject: Subject, target: Target) -> str | None:
    """A PyTorch model's inputs take the target's precision, so no other may be asked for."""
    if subject.onnx_file or subject.given is None or not is_description(subject.given):
        return None
    for each in given_inputs(subject.given):
        usual = each.dtype in ("float32", DTYPE_NAMES[own_precision(subject) or target.precision])
        if each.values is None and "float" in str(each.dtype) and not usual:
            return (
                f"--input asks for {each.dtype}, and the model would run in {target.precision}. "
                "Leave the type out, and choose it with --precision."
            )
    return None


def _is_taken(subject: Subject, target: Target) -> bool:
    return takes(target.backend, is_file=bool(subject.onnx_file))


def unfit(subject: Subject, target: Target) -> str | None:
    if not _is_taken(subject, target):
        return "An ONNX file runs through ONNX Runtime only."
    if subject.onnx_file and target.precision in ("fp16", "bf16"):
        return "An ONNX file runs in the precision that it has. Convert it, and compare both files."
    if target.mode != "eager" and any(each.varying for each in subject.inputs_at_any_batch()):
        return f"The samples differ in shape, and {target.mode} mode takes only one."
    return None
