"""Scores a model's answers against the samples' labels, or with the user's own metric."""

import math
import numbers
from array import array
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from effprobe.checks import kinds
from effprobe.checks.answering import Answer
from effprobe.checks.criteria import Criteria
from effprobe.checks.estimates import Estimate, mean_of, paired_mean, share_of
from effprobe.checks.labels import Classes, Exact, Labels, Multilabel
from effprobe.data.dataset import Dataset
from effprobe.data.label_forms import LabelForm
from effprobe.errors import UsageError, described
from effprobe.models.user_code import user_function

_UNUSED = "The labels were not used, since"
_MISNUMBERED_GAP = 0.2


class Scorer:
    """Of one model. If the labels do not suit its outputs, `remark` says why and it scores none."""

    def __init__(self, dataset: Dataset, criteria: Criteria) -> None:
        self._dataset, self._criteria = dataset, criteria
        self._function = criteria.metric and user_function("--metric", criteria.metric)
        self._reader: Labels | None = None
        self._indices: dict[str, int] = {}
        self._started = False
        self._confusions: Counter[tuple[int, int]] | None = None
        """Of labels with answers, where the numbers of the classes are only assumed."""
        self.thresholds: dict[str, float] = {}
        self.remark: str | None = None
        self.unmatched = False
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

    def is_misnumbered(self) -> bool:
        """Another order of the classes would fit the answers far better than the sorted one."""
        if not self._confusions:
            return False
        size = 1 + max(map(max, self._confusions))
        table = np.zeros((size, size))
        for pair, count in self._confusions.items():
            table[pair] = count
        best = table[linear_sum_assignment(table, maximize=True)].sum()
        return bool(
            best - table.trace() > _MISNUMBERED_GAP * table.sum() and 2 * best > table.sum()
        )

    def give_up(self, why: str) -> None:
        """On telling which class each label means."""
        self.hits, self.totals, self.unmatched = array("d"), array("d"), True
        self.remark = f"{_UNUSED} {why}. Write them as indices."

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
        form = self._dataset.labels
        readings = kinds.read_outputs(first.outputs, {}, self._criteria.kinds, form)
        for name, reading in readings.items():
            values, threshold = first.outputs[name], self.thresholds.get(name, 0)
            reader: Labels
            if reading.kind == "classes":
                reader = Classes(name, values, {}, threshold)
            elif reading.kind == "multilabel":
                reader = Multilabel(name, threshold)
            elif reading.kind == "tensor" and values.dtype.kind not in "fc":
                reader = Exact(name, values, 1, shown=False)
            else:
                continue
            if form and _suits(form, reader.labels(values).size):
                return reader if self._number_classes(reader, values) else None
        self.remark = f"{_UNUSED} no output gives answers of their kind. --metric can score them."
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
            self.give_up("they are not the model's classes")
            return False
        self._indices = {name.casefold(): index for index, name in enumerate(names)}
        shown = ", ".join(names[:3]) + (", ..." if len(names) > 3 else "")
        self._confusions = Counter()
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
            if self._confusions is not None:
                self._confusions[label, int(found.item())] += 1
        if isinstance(reader, Multilabel):  # all of a sample's classes must be right
            return int(np.array_equal(found.ravel(), np.ravel(label))), 1
        if found.size == 1 < np.size(label):
            label = np.argmax(label)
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


def _suits(form: LabelForm, answers: int) -> bool:
    """Whether such labels can score a sample that has so many answers."""
    if form.kind in ("numbers", "other"):
        return False
    return form.kind == "one-hot" or (answers == 1) == (form.size == 1)


def _spellings(classes: Mapping[str, int]) -> dict[str, int]:
    """ImageNet's names list synonyms, as in "tabby, tabby cat"."""
    first = {name.partition(",")[0]: index for name, index in classes.items()}
    return {name.strip().casefold(): index for name, index in (first | dict(classes)).items()}
