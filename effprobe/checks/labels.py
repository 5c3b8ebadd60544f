"""Answers that are right or wrong: classes, tokens, integers and strings."""

from abc import abstractmethod
from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from effprobe.backends.base import Outputs
from effprobe.checks.estimates import mean_of, share_of
from effprobe.checks.metric import Change, Metric, Standard
from effprobe.results.answers import Measure

_MAX_KL = 0.05
# So that one token with no chance at all has a finite divergence.
_LEAST_LOG_PROBABILITY = -100.0


class Labels(Metric):
    """The share of samples, or of their tokens, that get the same label."""

    title = "same label"
    usual_agreement = 0.95

    def __init__(self, output: str, unit: str, class_names: Mapping[int, str]) -> None:
        super().__init__(output)
        self.output, self.unit, self._class_names = output, unit, class_names
        self._seen: set[object] = set()

    @abstractmethod
    def labels(self, values: NDArray[Any]) -> NDArray[Any]: ...

    def add(self, ours: Outputs, theirs: Outputs) -> Change:
        new, old = (self.labels(each[self.output]) for each in (ours, theirs))
        total = max(new.size, old.size)
        same = int(np.sum(new == old)) if new.shape == old.shape else 0
        self._count(same, total)
        if len(self._seen) < 2:
            self._seen.update(np.unique(old)[:2].tolist())
        if same == total:
            return Change(0.0)
        if new.size == old.size == 1:
            moved = self._movement(ours[self.output], theirs[self.output])
            return Change(1 + moved, self._shown(old.item()), self._shown(new.item()))
        after = f"{total - same:,} differ" if new.shape == old.shape else f"{new.size:,}"
        return Change(1 - same / total, f"{old.size:,} {self.unit}", after)

    def measures(self, standard: Standard) -> list[Measure]:
        if not sum(self._totals):
            return []
        measure = standard.measure(
            self.title,
            self.output,
            share_of(self._hits, self._totals, standard.distinct),
            standard.min_agreement or self.usual_agreement,
            count=sum(self._totals),
            unit=self.unit,
        )
        if len(self._seen) < 2 and standard.distinct > 1:
            why = "Every sample gets the same answer from it, so give samples that differ more."
            return [standard.without_evidence(measure, why)]
        return [measure]

    def _movement(self, ours: NDArray[Any], theirs: NDArray[Any]) -> float:
        """Ranks the samples whose label changed."""
        return 0.0

    def _shown(self, label: Any) -> str:
        return self._class_names.get(label, str(label))


class Exact(Labels):
    title = "same value"

    def __init__(self, output: str, first: NDArray[Any], agreement: float, *, shown: bool) -> None:
        super().__init__(output, "samples" if first.size == 1 else "values", {})
        self.description = "integers" if first.dtype.kind in "biu" else "strings"
        self.usual_agreement = agreement
        self._is_shown = shown or first.dtype.kind in "biu"

    def labels(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if values.dtype.kind in "biuf" else values.astype(str)

    def _shown(self, label: Any) -> str:
        return str(label) if self._is_shown else "a string"  # which may quote the sample


class Classes(Labels):
    """Scores for each class: of a sample, of each token, or of each pixel."""

    def __init__(self, output: str, first: NDArray[Any], class_names: Mapping[int, str]) -> None:
        unit = {2: "tokens", 3: "pixels"}.get(first.ndim, "samples")
        super().__init__(output, unit, class_names)
        self.description = "class scores" + {"samples": ""}.get(unit, f" for {unit}")
        self._axis = 0 if unit == "pixels" else -1
        self.classes = max(np.atleast_1d(first).shape[self._axis], 2)
        self._threshold = 0.0 if "logit" in output.lower() or not _is_chance(first) else 0.5

    def labels(self, values: NDArray[Any]) -> NDArray[Any]:
        values = np.atleast_1d(values)
        if values.shape[self._axis] == 1:  # the score of the second of two classes
            return np.asarray(values.squeeze(self._axis) > self._threshold, np.int64)
        return np.asarray(values.argmax(self._axis))

    def _movement(self, ours: NDArray[Any], theirs: NDArray[Any]) -> float:
        if ours.shape != theirs.shape:
            return 1.0
        return float(np.nan_to_num(np.abs(ours - theirs), posinf=0).max())


class Language(Classes):
    title = "same next token"
    usual_agreement = 0.85

    def __init__(self, output: str, first: NDArray[Any]) -> None:
        super().__init__(output, first, {})
        self.description, self.unit = "a language model's scores", "tokens"
        self._divergences = array("d")

    def add(self, ours: Outputs, theirs: Outputs) -> Change:
        change = super().add(ours, theirs)
        new, old = ours[self.output], theirs[self.output]
        if new.shape != old.shape:
            self._divergences.append(-_LEAST_LOG_PROBABILITY * self._totals[-1])
            return change
        log_q, log_p = (np.maximum(log_softmax(x, -1), _LEAST_LOG_PROBABILITY) for x in (new, old))
        self._divergences.append(float(np.sum(np.exp(log_p) * (log_p - log_q), dtype=np.float64)))
        return change

    def measures(self, standard: Standard) -> list[Measure]:
        if not (found := super().measures(standard)):
            return []
        divergence = standard.measure(
            "KL divergence",
            self.output,
            mean_of(self._divergences, self._totals, standard.distinct),
            _MAX_KL,
            count=sum(self._totals),
            unit=self.unit,
            at_most=True,
            is_share=False,
        )
        return [*found, divergence]


def _is_chance(values: NDArray[Any]) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())
