"""Holds a model's answers against those of one other model."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Outputs
from effprobe.checks import kinds
from effprobe.checks.answering import Answer, paired_names
from effprobe.checks.criteria import Criteria
from effprobe.checks.detections import Detections
from effprobe.checks.embeddings import Embeddings
from effprobe.checks.estimates import MIN_SAMPLES
from effprobe.checks.labels import Classes, Exact, Labels, Language, Multilabel
from effprobe.checks.metric import Change, Metric, Standard
from effprobe.checks.tensors import TensorError, largest_size
from effprobe.data.label_forms import LabelForm
from effprobe.data.samples import Sample
from effprobe.results import agreement
from effprobe.results.answers import Judgement, Measure

ERROR = "relative error"

_MAX_CHANGED = 5
# Of a quantized model's plain tensor. Ruined models were seen to be 3% off, and good ones 16%.
_SURELY_KEPT, _SURELY_LOST = 0.01, 0.5
# Past these errors, the same labels are no evidence if the output may not be class scores at all.
# A short row is the likelier to be a regression.
_MAX_ERROR_OF_A_GUESS, _MAX_ERROR_OF_A_SHORT_ROW, _SHORT_ROW = 0.2, 0.1, 8


@dataclass(frozen=True)
class Terms:
    """All that decides how two models are compared, besides their answers."""

    criteria: Criteria
    rounding: float | None
    """The error that rounding explains. None if the model is quantized."""
    real: bool
    samples: int
    labels: LabelForm | None
    same_format: bool
    """Both are PyTorch's or both are files, so a caller would need the same outputs of both."""
    keyed: bool
    """Both are PyTorch's, whose callers read a dict by its keys."""
    class_names: Mapping[int, str]

    @property
    def exact(self) -> bool:
        return self.rounding == agreement.EXACT


class Comparer:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.problem: str | None = None
        self._readings: dict[str, kinds.Reading] = {}
        self._widths: dict[str, int] = {}
        self._metrics: list[Metric] = []
        self._errors: dict[str, TensorError] = {}
        self._names: dict[str, list[str]] = {}
        """Of the samples in each output's error."""
        self._changes: list[tuple[float, int, Change, Sample]] = []
        self.count = 0
        self.thresholds: dict[str, float] = {}
        """By the reference's name for an output."""

    def add(self, ours: Answer, theirs: Answer) -> None:
        names = self._matched(ours, theirs)
        if names is None:
            return
        new = {name: ours.outputs[name] for name in names}
        old = {name: theirs.outputs[other] for name, other in names.items()}
        for name in names:
            new[name], old[name] = _in_one_form(new[name], old[name])
        if not self.count:
            self._start(old, names)
        self.count += 1
        usable = [x for x in self._metrics if set(x.outputs) <= names.keys()]
        for metric in usable:
            if isinstance(metric, Detections):
                new, old = metric.aligned(new, old)
        usable = [
            x
            for x in usable
            if isinstance(x, Detections) or all(old[n].size or new[n].size for n in x.outputs)
        ]
        largest, errors = largest_size(old), []
        for name in (x for x in names if x in self._errors or x not in self._readings):
            own = self._errors.setdefault(name, TensorError())
            errors.append(own.add(new[name], old[name], largest))
            self._names.setdefault(name, []).append(ours.sample.name)
        changes = [metric.add(_without_nan(new), old) for metric in usable]
        error = max(errors, default=0.0)
        if not usable and error > (self._terms.rounding or 0):
            changes.append(Change(error, "", f"{agreement.spelt(error)} off"))
        if (change := max(changes, default=Change(0.0))).size > 0:
            heapq.heappush(self._changes, (change.size, -self.count, change, ours.sample))
            if len(self._changes) > _MAX_CHANGED:
                heapq.heappop(self._changes)

    def changes(self) -> list[tuple[Change, Sample]]:
        """The largest first."""
        return [(change, sample) for _, _, change, sample in sorted(self._changes, reverse=True)]

    def descriptions(self) -> dict[str, str]:
        described = {name: x.description for x in self._metrics for name in x.outputs}
        return {name: described.get(name, "a plain tensor") for name in self._errors} | described

    def error(self) -> float | None:
        return max(map(self._error_of, self._errors), default=None)

    def least_error(self) -> float | None:
        """That of the sample on which the two agree best."""
        return max((float(x.by_sample().min()) for x in self._errors.values()), default=None)

    def measures(self, distinct: int) -> list[Measure]:
        terms = self._terms
        shown = terms.rounding is None or terms.criteria.min_agreement is not None
        standard = Standard(distinct, terms.criteria.min_agreement, must_be_shown=shown)
        found, settled = [], set[str]()
        for metric in self._metrics if self.count else ():
            own = metric.measures(standard)
            found += own
            # Boxes may come in another order, or one more or less.
            if isinstance(metric, Detections) and own[0].count:
                settled.update(metric.outputs)
        judged = {name for metric in self._metrics for name in metric.outputs}
        for name in self._errors:
            if terms.criteria.tolerance or (terms.rounding and name not in settled):
                found.append(self._against_tolerance(name))
            elif name not in judged and not (judged and kinds.is_cache(name)):
                found.append(self._of_quantized_tensor(name, distinct))
            elif not terms.rounding and name in judged and (doubt := self._doubt_about(name)):
                found.append(doubt)
        return found

    def _matched(self, ours: Answer, theirs: Answer) -> dict[str, str] | None:
        """The reference's name for each of the model's outputs."""
        own, others = list(ours.outputs), list(theirs.outputs)
        # An export may leave outputs out, and a file may call them otherwise.
        too_few = len(own) < len(others) and (self._terms.same_format or not own)
        lacking = [name for name in others if name not in own]
        if too_few or (self._terms.keyed and lacking):
            self.problem = self.problem or f"On {ours.sample.name}, it gives no {lacking[-1]}."
            return None
        ignored = {name for name, reading in self._readings.items() if reading.kind == "ignore"}
        return {name: x for name, x in paired_names(own, others).items() if name not in ignored}

    def _start(self, first: Outputs, other_names: dict[str, str]) -> None:
        terms, stated = self._terms, self._terms.criteria.kinds
        self._readings = kinds.read_outputs(first, other_names, stated, terms.labels)
        for name, reading in self._readings.items():
            values = first[name]
            if reading.kind == "ignore":
                del other_names[name]
                continue
            if values.dtype.kind in "fc":
                self._errors[name] = TensorError()
                self._widths[name] = np.atleast_1d(values).shape[-1]
            metric = self._metric_for(
                name, values, reading, self.thresholds.get(other_names[name], 0)
            )
            if metric and not any(name in each.outputs for each in self._metrics):
                self._metrics.append(metric)

    def _metric_for(
        self, name: str, values: NDArray[Any], reading: kinds.Reading, threshold: float
    ) -> Metric | None:
        terms = self._terms
        if reading.layout:
            return Detections(reading.layout, exact=terms.exact)
        if values.dtype.kind not in "fc":
            least = 1 - agreement.EXACT if terms.exact else Labels.usual_agreement
            return Exact(name, values, least, shown=terms.criteria.show_samples)
        if not terms.real:  # on made-up inputs, a label or a neighbour is a matter of chance
            return None
        if reading.kind == "classes":
            return Classes(name, values, terms.class_names, threshold)
        if reading.kind == "multilabel":
            return Multilabel(name, threshold)
        if reading.kind == "language":
            return Language(name, values)
        return Embeddings(name, values, terms.samples) if reading.kind == "embedding" else None

    def _error_of(self, name: str) -> float:
        own, reading = self._errors[name], self._readings.get(name, kinds.Reading("tensor"))
        by_channel = (
            self._terms.exact or reading.kind in ("tensor", "detections") or reading.guessed
        )
        channel = own.worst_channel(exact=self._terms.exact) if by_channel else 0.0
        return max(float(own.by_sample().max()), channel)

    def _against_tolerance(self, name: str) -> Measure:
        limit = self._terms.criteria.tolerance or self._terms.rounding or 0
        error, by_sample = self._error_of(name), self._errors[name].by_sample()
        note = ""
        if by_sample.max() > limit:
            note = f"The worst is {self._names[name][by_sample.argmax()]}."
            if not self._terms.real and by_sample[0] <= limit / 10 < error / 100:
                note += " They agree on the first input, so a branch may be baked in."
        elif error > limit:
            note = "That is in one of its channels."
        return self._error_measure(name, limit, "fail" if error > limit else "pass", note)

    def _of_quantized_tensor(self, name: str, distinct: int) -> Measure:
        own = self._errors[name]
        if max(own.overall(), own.worst_channel(exact=False)) > _SURELY_LOST:
            return self._error_measure(name, _SURELY_LOST, "fail")
        if self._error_of(name) > _SURELY_KEPT:
            why = (
                "The size of an error does not tell whether a quantized model is still good. Say "
                "what the output is with --output-kind, or give --metric or --tolerance."
            )
            return self._error_measure(name, None, "undecided", why)
        if distinct < MIN_SAMPLES:
            measure = self._error_measure(name, _SURELY_KEPT, "undecided")
            return measure.model_copy(update={"needed": MIN_SAMPLES})
        return self._error_measure(name, _SURELY_KEPT, "pass")

    def _error_measure(
        self, name: str, limit: float | None, status: Judgement, note: str = ""
    ) -> Measure:
        return Measure(
            name=ERROR,
            output=name,
            value=self._error_of(name),
            count=self.count,
            limit=limit,
            at_most=True,
            status=status,
            note=note,
        )

    def _doubt_about(self, name: str) -> Measure | None:
        """Labels and directions can all survive in values that are of no use any more."""
        reading, error = self._readings[name], self._errors[name].overall()
        by_labels = reading.kind in ("classes", "multilabel")
        if reading.stated or not (by_labels or reading.guessed):
            return None
        limit = _SURELY_LOST
        if by_labels and reading.guessed:
            is_short = self._widths[name] <= _SHORT_ROW
            limit = _MAX_ERROR_OF_A_SHORT_ROW if is_short else _MAX_ERROR_OF_A_GUESS
        if error <= limit:
            return None
        why = f"If that does not matter, add --output-kind {name}={reading.kind}."
        measure = self._error_measure(name, None, "undecided", why)
        return measure.model_copy(update={"value": error})


def _in_one_form(ours: NDArray[Any], theirs: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """An export may end in the argmax that its original leaves to the caller."""
    for scores, labels in ((ours, theirs), (theirs, ours)):
        if scores.dtype.kind == "f" and labels.dtype.kind in "iu" and scores.size > labels.size > 0:
            chosen = np.asarray(scores.argmax(0 if scores.ndim == 3 else -1))
            if chosen.size == labels.size:
                chosen = chosen.reshape(labels.shape)
                return (chosen, labels) if scores is ours else (labels, chosen)
    return ours, theirs


def _without_nan(outputs: Outputs) -> Outputs:
    """The gate on finite outputs tells of them. Here they only must not spoil a mean."""
    return {
        name: np.nan_to_num(x, nan=0, posinf=0, neginf=-np.inf) if x.dtype.kind == "f" else x
        for name, x in outputs.items()
    }
