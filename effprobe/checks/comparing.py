"""Streams the samples through a model and its references, and gathers what their answers show."""

import base64
import io
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from effprobe.backends.base import original_target
from effprobe.checks import kinds
from effprobe.checks.agreeing import Comparer, Terms
from effprobe.checks.answering import Answer, Answerer, by_name, paired_names
from effprobe.checks.criteria import Criteria
from effprobe.checks.metric import Change, Standard
from effprobe.checks.scoring import Scorer
from effprobe.data.choosing import samples_of
from effprobe.data.dataset import DatasetSamples
from effprobe.data.samples import Batch, Sample, Samples
from effprobe.errors import UsageError
from effprobe.models.settling import Settled
from effprobe.models.subject import Subject
from effprobe.results.answers import Accuracy, Agreement, Answers, ChangedSample
from effprobe.results.target import Target
from effprobe.timing.worker import Supervision

USUAL_MAX_DROP = 0.02

_PROGRESS_S = 0.5
_PICTURE_PIXELS = 96
_LONGEST_TEXT = 300


@dataclass(frozen=True)
class Reference:
    """A model to compare answers with. It runs as it was written."""

    subject: Subject
    name: str
    rounding: float | None
    """The error that rounding explains. None if the model is a quantized form of this one."""


@dataclass
class Faults:
    """Of the model alone, each as the name of a sample."""

    not_finite: list[str] = field(default_factory=list)
    crashes: list[tuple[str, str]] = field(default_factory=list)
    on_valid_input: bool = False
    """One of them was on a real sample, or on one that a reference takes."""
    first_is_sound: bool = False
    calls: int = 0
    """With distinct inputs."""


class Check:
    """The model and its references, loaded in a worker."""

    def __init__(
        self,
        subject: Subject,
        target: Target,
        references: Sequence[Reference],
        criteria: Criteria,
        seed: int,
        supervision: Supervision,
    ) -> None:
        self.subject, self._criteria, self._seed = subject, criteria, seed
        self._references = references
        self.model = Answerer(subject, target, seed, supervision)
        self.others = [
            Answerer(x.subject, _plain_target(x.subject, target), seed, supervision)
            for x in references
        ]

    def compare(self, samples: Samples) -> Generator[float, None, tuple[Answers, Faults]]:
        """Yields the share that is done, now and then."""
        dataset = self.subject.dataset if samples.real else None
        total = dataset.count if dataset else len(samples) * self.model.target.batch
        comparers = [Comparer(self._terms(x, samples.real, total)) for x in self._references]
        scorers = self._scorers() if dataset else []
        faults, inputs, calls, count, told_at = Faults(), set[int](), set[int](), 0, monotonic()

        def noted(batches: Iterator[Batch]) -> Iterator[Batch]:
            for batch in batches:
                rows = [_fingerprint(batch, row) for row in range(len(batch.samples))]
                inputs.update(rows)
                calls.add(hash(tuple(rows)))
                yield batch

        streams = [x.answers(self._batches_for(x, samples)) for x in self.others]
        own = self.model.answers(noted(samples.batches()))
        for *theirs, ours in zip(*self._naming(streams), own, strict=True):
            self._note_faults(faults, ours, theirs, is_first=not count, real=samples.real)
            if not count:
                names = [name for each in (ours, *theirs) for name in each.outputs]
                kinds.require_known(self._criteria.kinds if names else {}, [*dict.fromkeys(names)])
            if ours.problem and samples.real:
                break
            count += 1
            for comparer, other in zip(comparers, theirs, strict=True):
                if not (ours.problem or other.problem) and other.finite:
                    comparer.add(ours, other)
            for scorer, answer in zip(scorers, (ours, *theirs), strict=False):
                scorer.add(_named_like(ours, answer))
            if monotonic() - told_at > _PROGRESS_S:
                told_at = monotonic()
                yield count / total
        faults.calls = len(calls)
        distinct = max(len(inputs), 1)
        accuracies = self._accuracies(scorers, distinct)
        # Under --metric, a label can be a transcript or the like.
        with_labels = bool(accuracies) and (
            self._criteria.show_samples or not self._criteria.metric
        )
        agreements = []
        for reference, other, comparer in zip(
            self._references, self.others, comparers, strict=True
        ):
            changes = comparer.changes() if samples.real else []
            changed = [self._changed(*each, samples, with_label=with_labels) for each in changes]
            agreements.append(_agreement(reference.name, other, comparer, distinct, changed))
        answers = Answers(
            samples=count,
            real=samples.real,
            agreements=agreements,
            score=(self._criteria.metric or "accuracy").rpartition(":")[2],
            accuracies=accuracies,
            assumed=list(dict.fromkeys(x.remark for x in scorers if x.remark)),
        )
        return answers, faults

    def in_order_of(self, other: Answerer) -> Callable[[Batch], Batch]:
        """Hands the model's inputs to a reference."""
        ours = [x.name for x in self.subject.inputs(self.model.target.batch)]
        theirs = [x.name for x in other.model.inputs(other.target.batch)]
        return lambda batch: replace(batch, arrays=by_name(batch.arrays, ours, theirs))

    def _batches_for(self, other: Answerer, samples: Samples) -> Iterator[Batch]:
        """Each model gets raw samples through its own preprocessing."""
        if samples.real and other.model.dataset:
            return samples_of(other.model, other.target.batch, self._seed).batches()
        return map(self.in_order_of(other), samples.batches())

    def _naming(self, streams: list[Iterator[Answer]]) -> list[Iterator[Answer]]:
        """An export takes the names of its outputs from the model that it was made from."""

        def named(stream: Iterator[Answer], other: Answerer) -> Iterator[Answer]:
            for answer in stream:
                self.model.output_names = self.model.output_names or list(other.first or ())
                yield answer

        exported = self.model.target.backend != "torch" and not self.subject.onnx_file
        return [
            named(stream, other) if exported and other.model is self.subject else stream
            for stream, other in zip(streams, self.others, strict=True)
        ]

    def _note_faults(
        self, faults: Faults, ours: Answer, theirs: Sequence[Answer], *, is_first: bool, real: bool
    ) -> None:
        name = ours.sample.name
        for reference, other in zip(self._references, theirs, strict=True):
            if other.problem and real:
                raise UsageError(f"{reference.name} cannot take {name}: {other.problem}")
        valid = [not other.problem and other.finite for other in theirs]
        if theirs and not any(valid) and not (real or is_first):
            return  # what no reference can take is no valid input
        if ours.problem:
            faults.crashes.append((name, ours.problem))
        elif not ours.finite:
            faults.not_finite.append(name)
        else:
            faults.first_is_sound |= is_first
            return
        faults.on_valid_input |= real or any(valid)

    def _terms(self, reference: Reference, real: bool, samples: int) -> Terms:
        dataset, files = self.subject.dataset, (self.subject.onnx_file, reference.subject.onnx_file)
        both_torch = self.model.target.backend == "torch" and not any(files)
        return Terms(
            self._criteria,
            reference.rounding,
            real,
            samples,
            labelled=bool(dataset and dataset.labelled),
            same_format=both_torch or all(files),
            keyed=both_torch,
            class_names={index: name for name, index in dataset.classes.items()} if dataset else {},
        )

    def _scorers(self) -> list[Scorer]:
        subjects = [self.subject, *(each.subject for each in self._references)]
        datasets = [each.dataset for each in subjects if each.dataset]
        wanted = self._criteria.metric or datasets[0].labelled
        return [Scorer(each, self._criteria) for each in datasets] if wanted else []

    def _accuracies(self, scorers: Sequence[Scorer], distinct: int) -> list[Accuracy]:
        if not scorers or scorers[0].estimate(distinct) is None:
            return []
        found = []
        names = [self.subject.name, *(each.name for each in self._references)]
        standard = Standard(distinct, None, must_be_shown=True)
        for name, scorer in zip(names, scorers, strict=True):
            if (estimate := scorer.estimate(distinct)) is None:
                continue
            drop = None
            if scorer is not scorers[0]:
                drop = standard.measure(
                    "drop",
                    "",
                    scorers[0].drop_from(scorer, distinct),
                    self._criteria.max_drop or USUAL_MAX_DROP,
                    count=len(scorer.hits),
                    at_most=True,
                )
            low, high = estimate.finite_bounds
            found.append(Accuracy(name=name, value=estimate.value, low=low, high=high, drop=drop))
        return found

    def _changed(
        self, change: Change, sample: Sample, samples: Samples, *, with_label: bool
    ) -> ChangedSample:
        dataset, label, shown = self.subject.dataset, sample.label, {}
        if dataset and isinstance(label, int):
            label = next((name for name, x in dataset.classes.items() if x == label), label)
        if self._criteria.show_samples and isinstance(samples, DatasetSamples):
            shown = _contents(samples, sample.index)
        return ChangedSample(
            name=sample.name,
            before=change.before,
            after=change.after,
            label=str(label) if with_label and isinstance(label, int | str) else None,
            **shown,
        )


def _agreement(
    name: str, other: Answerer, comparer: Comparer, distinct: int, changed: list[ChangedSample]
) -> Agreement:
    return Agreement(
        reference=name,
        samples=comparer.count,
        kinds=comparer.descriptions(),
        measures=comparer.measures(distinct),
        problem=comparer.problem,
        error=comparer.error(),
        least_error=comparer.least_error(),
        input_effect=other.input_effect,
        random=other.random,
        changed=changed,
    )


def _named_like(ours: Answer, other: Answer) -> Answer:
    """So that a metric, or a stated kind, finds every model's outputs under the same names."""
    names = paired_names(list(ours.outputs), list(other.outputs))
    paired = {name: other.outputs[theirs] for name, theirs in names.items()}
    rest = {name: x for name, x in other.outputs.items() if name not in names.values()}
    return replace(other, outputs=paired | rest)


def _plain_target(subject: Subject, target: Target) -> Target:
    """At the model's batch if it can take that, and otherwise at its own."""
    batches = [x.batch for x in subject.settled.values() if isinstance(x, Settled)]
    batch = target.batch if target.batch in batches else batches[0]
    return original_target(subject, target.model_copy(update={"batch": batch}))


def _fingerprint(batch: Batch, row: int) -> int:
    mask = batch.samples[row].mask
    parts = [x[row] if x.shape[:1] == (batch.rows,) else x for x in batch.arrays]
    if mask is not None:
        parts = [x[mask] if x.shape[:1] == mask.shape else x for x in parts]
    return hash(tuple(part.tobytes() for part in parts))


def _contents(samples: DatasetSamples, index: int) -> dict[str, str]:
    raw = samples.raw
    if raw.kind == "text":
        text = raw.read(index)
        return {"text": (text if isinstance(text, str) else " | ".join(text))[:_LONGEST_TEXT]}
    if raw.kind != "images":
        return {}
    picture, content = raw.read(index).picture(0), io.BytesIO()
    picture.thumbnail((_PICTURE_PIXELS, _PICTURE_PIXELS))
    picture.info = {}  # a colour profile or a comment can name a person
    picture.save(content, "png")
    return {"picture": base64.b64encode(content.getvalue()).decode()}
