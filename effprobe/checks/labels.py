"""Answers that are right or wrong: classes, tokens, integers and strings."""

from abc import abstractmethod
from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from effprobe.backends.base import Outputs
from effprobe.checks.estimates import mean_of, share_of
from effprobe.checks.metric import Change, Metric, Standard
from effprobe.results.answers import Measure

_MAX_KL = 0.05
_BACKGROUND_SHARE, _MIN_BEYOND_BACKGROUND = 0.75, 0.8
# A background is among a sample's few commonest labels, if it is in the sample at all.
_LABELS_PER_SAMPLE = 4
# So that one token with no chance at all has a finite divergence.
_LEAST_LOG_PROBABILITY = -100.0


class Labels(Metric):
    """The share of samples, or of their tokens, that get the same label."""

    title = "same label"
    usual_agreement = 0.95

    def __init__(self, output: str, unit: str, class_names: Mapping[int, str]) -> None:
        super().__init__(output)
        self.output, self.unit, self._class_names = output, unit, class_names
        self._given = Counter[object]()
        """How often the reference gives each label."""
        self._agreed: dict[object, array[int]] = {}
        """For each label, in turn: a sample's number, and how often both models give it there."""

    @abstractmethod
    def labels(self, values: NDArray[Any]) -> NDArray[Any]: ...

    def add(self, ours: Outputs, theirs: Outputs) -> Change:
        new, old = (self.labels(each[self.output]) for each in (ours, theirs))
        total = max(new.size, old.size)
        agreed = old[new == old] if new.shape == old.shape else old.ravel()[:0]
        self._count(agreed.size, total)
        self._given.update(_commonest(old))
        for label, count in _commonest(agreed).items():
            self._agreed.setdefault(label, array("q")).extend((len(self._hits) - 1, count))
        if agreed.size == total:
            return Change(0.0)
        if new.size == old.size == 1:
            moved = self._movement(ours[self.output], theirs[self.output])
            return Change(1 + moved, self._shown(old.item()), self._shown(new.item()))
        after = f"{total - agreed.size:,} differ" if new.shape == old.shape else f"{new.size:,}"
        return Change(1 - agreed.size / total, f"{old.size:,} {self.unit}", after)

    def measures(self, standard: Standard) -> list[Measure]:
        if not sum(self._totals):
            return []
        limit = standard.min_agreement or self.usual_agreement
        measure = self._share(self.title, self._hits, self._totals, limit, standard)
        if len(self._given) < 2 and standard.distinct > 1:
            why = "Every sample gets the same answer from it, so give samples that differ more."
            return [standard.without_evidence(measure, why)]
        return [measure, *self._beyond_background(min(limit, _MIN_BEYOND_BACKGROUND), standard)]

    def _beyond_background(self, limit: float, standard: Standard) -> list[Measure]:
        """Where one label covers nearly all, a model that gave nothing else would agree too."""
        background, count = next(iter(self._given.most_common(1)), (None, 0))
        if count < _BACKGROUND_SHARE * sum(self._totals):
            return []
        places, counts = np.reshape(self._agreed.get(background, []), (-1, 2)).T.astype(int)
        hits, totals = np.array(self._hits), np.array(self._totals)
        hits[places] -= counts
        totals[places] -= counts
        if not totals.any():
            return []
        title = f"{self.title}, leaving out the commonest"
        measure = self._share(title, hits.tolist(), totals.tolist(), limit, standard)
        needed = measure.needed and round(measure.needed * len(totals) / np.count_nonzero(totals))
        return [measure.model_copy(update={"needed": needed})]

    def _share(
        self,
        title: str,
        hits: Sequence[float],
        totals: Sequence[float],
        limit: float,
        standard: Standard,
    ) -> Measure:
        estimate = share_of(hits, totals, standard.distinct)
        return standard.measure(
            title, self.output, estimate, limit, count=sum(totals), unit=self.unit
        )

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

    def __init__(
        self, output: str, first: NDArray[Any], class_names: Mapping[int, str], threshold: float
    ) -> None:
        """A score that stands alone means yes if it is over the threshold."""
        unit = {2: "tokens", 3: "pixels"}.get(first.ndim, "samples")
        super().__init__(output, unit, class_names)
        self.description = "class scores" + {"samples": ""}.get(unit, f" for {unit}")
        self._axis = 0 if unit == "pixels" else -1
        self.classes = max(np.atleast_1d(first).shape[self._axis], 2)
        self._threshold = threshold

    def labels(self, values: NDArray[Any]) -> NDArray[Any]:
        values = np.atleast_1d(values)
        if values.shape[self._axis] == 1:  # the score of the second of two classes
            return np.asarray(values.squeeze(self._axis) > self._threshold, np.int64)
        return np.asarray(values.argmax(self._axis))

    def _movement(self, ours: NDArray[Any], theirs: NDArray[Any]) -> float:
        if ours.shape != theirs.shape:
            return 1.0
        return float(np.nan_to_num(np.abs(ours - theirs), posinf=0).max())


class Multilabel(Labels):
    description = "a yes or a no for each class"

    def __init__(self, output: str, threshold: float) -> None:
        super().__init__(output, "labels", {})
        self._threshold = threshold

    def labels(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(values > self._threshold, np.int64)


class Language(Classes):
    title = "same next token"
    usual_agreement = 0.85

    def __init__(self, output: str, first: NDArray[Any]) -> None:
        super().__init__(output, first, {}, 0.0)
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
        low = divergence.low and max(divergence.low, 0.0)
        return [*found, divergence.model_copy(update={"low": low})]


def thresholds_for(samples: Sequence[Outputs]) -> dict[str, float]:
    """By the output: a half if all its values could be probabilities, and zero for logits."""

    def are_chances(name: str) -> bool:
        values = (each[name] for each in samples if name in each)
        return "logit" not in name.lower() and all(((x >= 0) & (x <= 1)).all() for x in values)

    floats = (name for name, values in samples[0].items() if values.dtype.kind == "f")
    return {name: 0.5 if are_chances(name) else 0.0 for name in floats}


def _commonest(labels: NDArray[Any]) -> dict[object, int]:
    distinct, counts = np.unique(labels, return_counts=True)
    chosen = np.argsort(-counts)[:_LABELS_PER_SAMPLE]
    return dict(zip(distinct[chosen].tolist(), counts[chosen].tolist(), strict=True))
