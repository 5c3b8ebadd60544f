"""Gathers what the answers of a model and of its references show, one sample at a time."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from effprobe.checks import kinds
from effprobe.checks.agreeing import Comparer, Terms
from effprobe.checks.answering import Answer, Answerer, paired_names
from effprobe.checks.criteria import Criteria
from effprobe.checks.labels import thresholds_for
from effprobe.checks.metric import Change, Standard
from effprobe.checks.scoring import Scorer
from effprobe.data.dataset import DatasetSamples
from effprobe.data.samples import Batch, Sample, Samples
from effprobe.errors import UsageError
from effprobe.models.subject import Subject
from effprobe.results.answers import Accuracy, Agreement, Answers, ChangedSample
from effprobe.results.target import Target

_USUAL_MAX_DROP = 0.02
_MAX_WAITING, _MAX_WAITING_BYTES = 100, 10**7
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
    calls: int = 0
    """With distinct inputs."""


class Evidence:
    def __init__(
        self,
        subject: Subject,
        target: Target,
        references: Sequence[Reference],
        criteria: Criteria,
        samples: Samples,
    ) -> None:
        self._subject, self._references = subject, references
        self._criteria, self._samples = criteria, samples
        self._dataset = subject.dataset if samples.real else None
        self.total = self._dataset.count if self._dataset else len(samples) * target.batch
        self.count = 0
        self.faults = Faults()
        self._inputs: set[int] = set()
        self._calls: set[int] = set()
        self._comparers = [Comparer(self._terms(each, target)) for each in references]
        self._waiting: list[tuple[Answer, Sequence[Answer]]] | None = []
        """The first answers, until there are enough to tell probabilities from logits."""
        self._scorers = []
        if self._dataset and (criteria.metric or self._dataset.labels):
            models = (subject, *(each.subject for each in references))
            self._scorers = [Scorer(each.dataset, criteria) for each in models if each.dataset]

    def note_inputs(self, batch: Batch) -> Batch:
        """Repeated samples are no more evidence, so the distinct ones are counted."""
        rows = [_fingerprint(batch, row) for row in range(len(batch.samples))]
        self._inputs.update(rows)
        self._calls.add(hash(tuple(rows)))
        self.faults.calls = len(self._calls)
        return batch

    def add(self, ours: Answer, theirs: Sequence[Answer]) -> None:
        self._note_faults(ours, theirs)
        if ours.problem and self._samples.real:
            return
        if not self.count and not ours.problem:
            names = [name for each in (ours, *theirs) for name in each.outputs]
            kinds.require_known(self._criteria.kinds, list(dict.fromkeys(names)))
        self.count += 1
        if self._waiting is None:
            self._judge(ours, theirs)
            return
        self._waiting.append((ours, theirs))
        size = sum(values.nbytes for values in ours.outputs.values())
        if len(self._waiting) >= _MAX_WAITING or size * len(self._waiting) > _MAX_WAITING_BYTES:
            self._judge_waiting()

    def _judge_waiting(self) -> None:
        waiting, self._waiting = self._waiting or [], None
        if not waiting:
            return
        for place, comparer in enumerate(self._comparers):
            comparer.thresholds = thresholds_for([theirs[place].outputs for _, theirs in waiting])
        for place, scorer in enumerate(self._scorers):
            own = [_named_like(ours, [ours, *theirs][place]) for ours, theirs in waiting]
            scorer.thresholds = thresholds_for([answer.outputs for answer in own])
        for each in waiting:
            self._judge(*each)

    def _judge(self, ours: Answer, theirs: Sequence[Answer]) -> None:
        for comparer, other in zip(self._comparers, theirs, strict=True):
            if not (ours.problem or other.problem) and other.finite:
                comparer.add(ours, other)
        for scorer, answer in zip(self._scorers, (ours, *theirs), strict=False):
            scorer.add(_named_like(ours, answer))

    def answers(self, others: Sequence[Answerer]) -> Answers:
        """`others` are the references, loaded."""
        self._judge_waiting()
        if self._scorers and all(each.is_misnumbered() for each in self._scorers):
            for scorer in self._scorers:
                scorer.give_up("their sorted order does not fit the answers")
        distinct, criteria = max(len(self._inputs), 1), self._criteria
        accuracies = self._accuracies(distinct)
        # Under --metric, a label can be a transcript or the like.
        with_labels = bool(accuracies) and (criteria.show_samples or not criteria.metric)
        agreements = []
        for place, comparer in enumerate(self._comparers):
            changes = comparer.changes() if self._samples.real else []
            agreements.append(
                Agreement(
                    reference=self._references[place].name,
                    samples=comparer.count,
                    kinds=comparer.descriptions(),
                    measures=comparer.measures(distinct),
                    problem=comparer.problem,
                    error=comparer.error(),
                    least_error=comparer.least_error(),
                    input_effect=others[place].input_effect,
                    random=others[place].random,
                    changed=[self._changed(*each, with_label=with_labels) for each in changes],
                )
            )
        return Answers(
            samples=self.count,
            real=self._samples.real,
            agreements=agreements,
            score=(criteria.metric or "accuracy").rpartition(":")[2],
            accuracies=accuracies,
            assumed=list(dict.fromkeys(x.remark for x in self._scorers if x.remark)),
            unmatched_labels=any(each.unmatched for each in self._scorers),
        )

    def _note_faults(self, ours: Answer, theirs: Sequence[Answer]) -> None:
        name, real = ours.sample.name, self._samples.real
        for reference, other in zip(self._references, theirs, strict=True):
            if other.problem and real:
                raise UsageError(f"{reference.name} cannot take {name}: {other.problem}")
        is_valid = real or any(not other.problem and other.finite for other in theirs)
        if theirs and not is_valid and self.count:
            return  # what no reference can take is no valid input
        if ours.problem:
            self.faults.crashes.append((name, ours.problem))
        elif not ours.finite:
            self.faults.not_finite.append(name)
        else:
            return
        self.faults.on_valid_input |= is_valid

    def _terms(self, reference: Reference, target: Target) -> Terms:
        dataset, files = self._dataset, (self._subject.onnx_file, reference.subject.onnx_file)
        both_torch = target.backend == "torch" and not any(files)
        return Terms(
            self._criteria,
            reference.rounding,
            self._samples.real,
            self.total,
            labels=dataset.labels if dataset else None,
            same_format=both_torch or all(files),
            keyed=both_torch,
            class_names={index: name for name, index in dataset.classes.items()} if dataset else {},
        )

    def _accuracies(self, distinct: int) -> list[Accuracy]:
        scorers = self._scorers
        if not scorers or scorers[0].estimate(distinct) is None:
            return []
        found = []
        names = [self._subject.name, *(each.name for each in self._references)]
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
                    self._criteria.max_drop or _USUAL_MAX_DROP,
                    count=len(scorer.hits),
                    at_most=True,
                )
            low, high = estimate.finite_bounds
            found.append(Accuracy(name=name, value=estimate.value, low=low, high=high, drop=drop))
        return found

    def _changed(self, change: Change, sample: Sample, *, with_label: bool) -> ChangedSample:
        dataset, label, shown = self._dataset, sample.label, {}
        if dataset and isinstance(label, int):
            label = next((name for name, x in dataset.classes.items() if x == label), label)
        if self._criteria.show_samples and isinstance(self._samples, DatasetSamples):
            shown = _contents(self._samples, sample.index)
        return ChangedSample(
            name=sample.name,
            before=change.before,
            after=change.after,
            label=str(label) if with_label and isinstance(label, int | str) else None,
            **shown,
        )


def _named_like(ours: Answer, other: Answer) -> Answer:
    """So that a metric, or a stated kind, finds every model's outputs under the same names."""
    names = paired_names(list(ours.outputs), list(other.outputs))
    paired = {name: other.outputs[theirs] for name, theirs in names.items()}
    rest = {name: x for name, x in other.outputs.items() if name not in names.values()}
    return replace(other, outputs=paired | rest)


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
