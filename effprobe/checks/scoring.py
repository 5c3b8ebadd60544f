"""Scores a model's answers against the samples' labels, or with the user's own metric."""

import math
import numbers
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np

from effprobe.checks import kinds
from effprobe.checks.answering import Answer
from effprobe.checks.criteria import Criteria
from effprobe.checks.estimates import Estimate, mean_of, paired_mean, share_of
from effprobe.checks.labels import Classes, Exact, Labels
from effprobe.data.dataset import Dataset
from effprobe.errors import UsageError, described
from effprobe.models.user_code import user_function


class Scorer:
    """Of one model. If the labels do not suit its outputs, `remark` says why and it scores none."""

    def __init__(self, dataset: Dataset, criteria: Criteria) -> None:
        self._dataset, self._criteria = dataset, criteria
        self._function = criteria.metric and user_function("--metric", criteria.metric)
        self._reader: Labels | None = None
        self._indices: dict[str, int] = {}
        self._started = False
        self.remark: str | None = None
        self.hits, self.totals = array("d"), array("d")

    def add(self, answer: Answer) -> None:
        if self._function:
            self._count(self._own_score(answer), 1)
            return
        if not self._started:
            self._started, self._reader = True, self._reader_for(answer)
        if self._reader:
            self._count(*self._correct(self._reader, answer))

    def estimate(self, distinct: int) -> Estimate | None:
        if not sum(self.totals):
            return None
        return (mean_of if self._function else share_of)(self.hits, self.totals, distinct)

    def drop_from(self, other: "Scorer", distinct: int) -> Estimate:
        """Paired, since both saw the same samples."""
        parts = [np.asarray(x.hits) / np.mean(x.totals) for x in (other, self)]
        return paired_mean((parts[0] - parts[1]).tolist(), distinct)

    def _count(self, hits: float, total: float) -> None:
        self.hits.append(hits)
        self.totals.append(total)

    def _own_score(self, answer: Answer) -> float:
        assert callable(self._function)
        where = f"--metric, on {answer.sample.name},"
        try:
            score = self._function(answer.outputs, answer.sample.label)
            score = score.item() if hasattr(score, "item") else score
        except Exception as error:
            raise UsageError(f"{where} raised {described(error)}") from None
        if not isinstance(score, numbers.Real) or not (math.isfinite(score) or not answer.finite):
            raise UsageError(f"{where} gave {score!r:.40}. It must give one finite number.")
        return float(score) if math.isfinite(score) else 0.0

    def _reader_for(self, first: Answer) -> Labels | None:
        """The first output that gives a label of the same shape as the sample's."""
        label = np.asarray(first.sample.label)
        readings = kinds.read_outputs(first.outputs, {}, self._criteria.kinds, labelled=True)
        for name, reading in readings.items() if label.dtype.kind != "O" else ():
            values = first.outputs[name]
            reader: Labels | None = None
            if reading.kind == "classes":
                reader = Classes(name, values, {})
            elif reading.kind == "tensor" and values.dtype.kind not in "fc":
                reader = Exact(name, values, 1, shown=False)
            is_whole = label.dtype.kind != "f" or not (label % 1).any()
            if reader and is_whole and (reader.labels(values).size == 1) == (label.size == 1):
                return reader if self._number_classes(reader, values) else None
        self.remark = "The labels were not used, since no output gives answers of their kind."
        return None

    def _number_classes(self, reader: Labels, values: Any) -> bool:
        names = self._dataset.label_names
        if not names or values.dtype.kind not in "biuf":
            return True
        known = _spellings(self._dataset.classes)
        numbers = {name: int(name) for name in names if name.isdecimal()}
        # If most are known, any other is a mistake, and will be named with its row.
        for indices in (known, numbers):
            if 2 * sum(name.casefold() in indices for name in names) >= len(names):
                self._indices = indices
                return True
        if len(names) != getattr(reader, "classes", len(names)):
            self.remark = (
                "The labels were not used, since they are not the model's classes. "
                "Write them as indices."
            )
            return False
        self._indices = {name.casefold(): index for index, name in enumerate(names)}
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        self.remark = f"The classes were numbered in sorted order: {shown}."
        return True

    def _correct(self, reader: Labels, answer: Answer) -> tuple[int, int]:
        found, label = reader.labels(answer.outputs[reader.output]), answer.sample.label
        if found.dtype.kind in "US":
            return int(str(found.item()).casefold() == str(label).casefold()), 1
        where = f"{self._dataset.source.path}, {answer.sample.name}"
        if isinstance(label, float) and label % 1:
            raise UsageError(f"{where}: the label {label} is no class of the model.")
        if isinstance(label, str):
            if label.casefold() not in self._indices:
                raise UsageError(f"{where}: the label {label[:40]!r} is no class of the model.")
            label = self._indices[label.casefold()]
        wanted, mask = np.asarray(label), answer.sample.mask
        if wanted.ndim and mask is not None and len(wanted) <= len(mask):
            wanted = wanted[mask[: len(wanted)]]
        if wanted.size != found.size:
            raise UsageError(f"{where}: it has {wanted.size} labels for {found.size} answers.")
        # Negative labels mark tokens that are not scored, and 255 such pixels.
        scored = (wanted >= 0) & ((wanted != 255) | (wanted.ndim < 2))
        classes = getattr(reader, "classes", math.inf)
        if (wanted[scored] >= classes).any():
            raise UsageError(
                f"{where}: the label is {wanted[scored].max()}, and the model's classes go from 0 "
                f"to {classes - 1}."
            )
        return int(np.sum((found.reshape(wanted.shape) == wanted) & scored)), int(scored.sum())


def _spellings(classes: Mapping[str, int]) -> dict[str, int]:
    """ImageNet's names list synonyms, as in "tabby, tabby cat"."""
    first = {name.partition(",")[0]: index for name, index in classes.items()}
    return {name.strip().casefold(): index for name, index in (first | dict(classes)).items()}
