"""Embeddings: whether each points the same way, and keeps its nearest neighbours."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Outputs
from effprobe.checks.estimates import mean_of, share_of
from effprobe.checks.metric import Change, Metric, Standard
from effprobe.results.answers import Measure

_MIN_COSINE, _MIN_NEIGHBOURS_KEPT = 0.98, 0.8
_NEIGHBOURS = 10
# Neighbours lie closer in a larger set, and change places more easily. So they are looked for in
# groups of the size for which the limit was measured.
_GROUP = 200
_MAX_KEPT = 10 * _GROUP
_TIE = 1e-6


class Embeddings(Metric):
    def __init__(self, output: str, first: NDArray[Any], samples: int) -> None:
        super().__init__(output)
        self.output = output
        pooled = first.ndim > 1 and first.size > first.shape[-1]
        self.description = "embeddings" + (", averaged over the tokens" if pooled else "")
        self._stride = math.ceil(samples / _MAX_KEPT)
        self._kept: list[tuple[NDArray[Any], NDArray[Any]]] = []

    def add(self, ours: Outputs, theirs: Outputs) -> Change:
        new, old = (_direction(each[self.output]) for each in (ours, theirs))
        if new.shape != old.shape:
            new = np.zeros_like(old)
        cosine = float(new @ old) if new.any() or old.any() else 1.0
        fits = not self._kept or old.shape == self._kept[0][1].shape
        if fits and len(self._hits) % self._stride == 0:
            self._kept.append((new.astype(np.float32), old.astype(np.float32)))
        self._count(cosine, 1)
        return Change(max(1 - cosine - _TIE, 0), "", f"cosine {cosine:.3f}")

    def measures(self, standard: Standard) -> list[Measure]:
        cosine = mean_of(self._hits, self._totals, standard.distinct)
        count = len(self._hits)
        found = [
            standard.measure(
                "mean cosine", self.output, cosine, _MIN_COSINE, count=count, is_share=False
            )
        ]
        groups = max(len(self._kept) // _GROUP, 1)
        # In a small set, any ten would be most of it.
        nearest = min(_NEIGHBOURS, len(self._kept) // 5)
        if nearest:
            kept = [n for x in range(groups) for n in _neighbours(self._kept[x::groups], nearest)]
            estimate = share_of(kept, [nearest] * len(kept), standard.distinct)
            limit = standard.min_agreement or _MIN_NEIGHBOURS_KEPT
            found.append(
                standard.measure(
                    "nearest neighbours kept",
                    self.output,
                    estimate,
                    limit,
                    count=len(kept),
                )
            )
        return found


def _direction(values: NDArray[Any]) -> NDArray[Any]:
    values = np.atleast_1d(values).astype(np.float64)
    total: NDArray[Any] = values.reshape(-1, values.shape[-1]).sum(axis=0)
    return np.asarray(total / (np.linalg.norm(total) or 1.0))


def _neighbours(pairs: list[tuple[NDArray[Any], NDArray[Any]]], nearest: int) -> list[int]:
    """For each sample, how many of its new nearest neighbours were among its old ones."""
    new, old = (np.array(side, np.float64) for side in zip(*pairs, strict=True))
    new_likeness, old_likeness = new @ new.T, old @ old.T
    for likeness in (new_likeness, old_likeness):
        np.fill_diagonal(likeness, -np.inf)
    chosen = np.argsort(-new_likeness, axis=1)[:, :nearest]
    farthest = np.sort(old_likeness, axis=1)[:, [-nearest]]
    kept = np.take_along_axis(old_likeness, chosen, axis=1) >= farthest - _TIE
    return [int(count) for count in kept.sum(axis=1)]
