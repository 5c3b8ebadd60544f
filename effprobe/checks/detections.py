"""Detections: whether each confident box has a partner of its class, place and score."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from effprobe.backends.base import Outputs
from effprobe.checks.estimates import share_of
from effprobe.checks.metric import Change, Metric, Standard
from effprobe.results.answers import Measure

_MIN_MATCHED, _MIN_MATCHED_EXACTLY = 0.9, 0.98
_SAME_BOX = 0.9
_CONFIDENT = 0.25
# The least overlap and the largest gap in score: after rounding alone, and otherwise.
_EXACT_MATCH, _USUAL_MATCH = (0.95, 0.01), (0.5, 0.15)
_MAX_BOXES = 1000


class Boxes(NamedTuple):
    corners: NDArray[Any]
    scores: NDArray[Any]
    classes: NDArray[Any]


class Layout(NamedTuple):
    """Where a detector's outputs hold its boxes."""

    outputs: tuple[str, ...]
    read: Callable[[Outputs], Boxes]


class Detections(Metric):
    description = "detections"

    def __init__(self, layout: Layout, *, exact: bool) -> None:
        super().__init__(*layout.outputs)
        self._read = layout.read
        self._min_overlap, self._max_gap = _EXACT_MATCH if exact else _USUAL_MATCH
        self._min_matched = _MIN_MATCHED_EXACTLY if exact else _MIN_MATCHED

    def add(self, ours: Outputs, theirs: Outputs) -> Change:
        new, old = (self._likely(self._read(each)) for each in (ours, theirs))
        fits = (
            (_overlaps(new.corners, old.corners) >= self._min_overlap)
            & (np.abs(new.scores[:, None] - old.scores) <= self._max_gap)
            & (new.classes[:, None] == old.classes)
        )
        sure_new, sure_old = new.scores >= _CONFIDENT, old.scores >= _CONFIDENT
        worth = fits * (sure_new[:, None].astype(int) + sure_old)
        rows, columns = linear_sum_assignment(worth, maximize=True)
        matched, total = worth[rows, columns].sum(), sure_new.sum() + sure_old.sum()
        self._count(matched / 2, total / 2)  # a pair of partners is one box
        size = 1 - matched / total if total else 0.0
        return Change(size, f"{sure_old.sum()} boxes", f"{sure_new.sum()}, {1 - size:.0%} matched")

    def aligned(self, ours: Outputs, theirs: Outputs) -> tuple[Outputs, Outputs]:
        """Lists of boxes may differ in their order, and by a box at the threshold.

        So outputs with a row for each box, such as masks, are cut to the boxes that both have.
        """
        new, old = self._read(ours), self._read(theirs)
        listed = [
            name
            for name in ours
            if (ours[name].shape[:1], theirs[name].shape[:1])
            == (new.scores.shape, old.scores.shape)
        ]
        is_sorted = all((np.diff(each.scores) <= 0).all() for each in (new, old))
        if not (is_sorted and set(self.outputs) <= set(listed)) or len(old.scores) > _MAX_BOXES:
            return ours, theirs
        overlaps = _overlaps(old.corners, new.corners) * (old.classes[:, None] == new.classes)
        places, order = linear_sum_assignment(np.nan_to_num(overlaps), maximize=True)
        same = overlaps[places, order] >= _SAME_BOX
        ours, theirs = dict(ours), dict(theirs)
        for name in listed:
            if name not in self.outputs:
                ours[name], theirs[name] = ours[name][order[same]], theirs[name][places[same]]
            elif len(new.scores) == len(old.scores):
                ours[name] = ours[name][order]
        return ours, theirs

    def measures(self, standard: Standard) -> list[Measure]:
        name, output = "boxes matched", self.outputs[0]
        if not sum(self._totals):
            none = Measure(name=name, output=output, value=1, count=0, unit="boxes", status="pass")
            why = "Neither model finds anything, so give samples with objects in them."
            return [standard.without_evidence(none, why)]
        estimate = share_of(self._hits, self._totals, standard.distinct)
        limit, count = standard.min_agreement or self._min_matched, max(sum(self._totals), 1)
        return [standard.measure(name, output, estimate, limit, count=count, unit="boxes")]

    def _likely(self, boxes: Boxes) -> Boxes:
        """A box just under the threshold can be the partner of one just over it."""
        order = np.argsort(-boxes.scores, kind="stable")[:_MAX_BOXES]
        order = order[boxes.scores[order] >= _CONFIDENT - self._max_gap]
        return Boxes(*(part[order] for part in boxes))


def separate_layout(outputs: Outputs) -> Layout | None:
    """Boxes in one output, and their scores in another."""

    def named(pattern: str) -> str | None:
        return next((name for name in outputs if re.search(pattern, name, re.IGNORECASE)), None)

    boxes, scores, logits = named("box"), named("score|conf|prob"), named("logit")
    classes = named("label|class")
    if not boxes or outputs[boxes].shape[-1:] != (4,) or not (scores := scores or logits):
        return None
    count = outputs[boxes].size // 4
    if count and outputs[scores].size % count:
        return None
    if classes == scores or (classes and outputs[classes].size != count):
        classes = None
    centred = scores == logits or not _are_corners(outputs[boxes].reshape(-1, 4))

    def read(found: Outputs) -> Boxes:
        places = found[boxes].reshape(-1, 4)
        table = found[scores].reshape(len(places), -1) if len(places) else np.zeros((0, 2))
        if scores == logits:  # as in DETR, whose last class is "no object"
            table = softmax(table, axis=1)[:, : max(table.shape[1] - 1, 1)]
        labels = found[classes].ravel() if classes else table.argmax(axis=1)
        return Boxes(_corners(places) if centred else places, table.max(axis=1), labels)

    return Layout(tuple(filter(None, (boxes, scores, classes))), read)


def joint_layout(name: str, first: NDArray[Any], *, insist: bool) -> Layout | None:
    """One table of four coordinates and then scores, as YOLO gives."""
    if first.ndim != 2:
        return None
    by_columns = first.shape[1] > 4 * first.shape[0] >= 20 and not _looks_like_boxes(first)
    table = first.T if by_columns else first
    width = table.shape[1]
    if width < 5 or not (insist or _looks_like_boxes(table)):
        return None
    centred = not _are_corners(table[:, :4])
    numbered = width == 6 and not by_columns and bool((table[:, 5] % 1 == 0).all())

    def read(found: Outputs) -> Boxes:
        rows = (found[name].T if by_columns else found[name]).reshape(-1, width)
        places = _corners(rows[:, :4]) if centred else rows[:, :4]
        if numbered:
            return Boxes(places, rows[:, 4], rows[:, 5])
        # In rows, the first score is that of there being any object.
        scores = rows[:, 4:] if by_columns or width == 5 else rows[:, 4:5] * rows[:, 5:]
        return Boxes(places, scores.max(axis=1), scores.argmax(axis=1))

    return Layout((name,), read)


def _looks_like_boxes(table: NDArray[Any]) -> bool:
    if not len(table):
        return table.shape[1] in (5, 6)
    scores = table[:, 4:5] if table.shape[1] == 6 else table[:, 4:]
    in_pixels = bool((np.abs(table[:, :4]).max(axis=0) > 4).all())
    return in_pixels and bool(((scores >= 0) & (scores <= 1)).all())


def _are_corners(places: NDArray[Any]) -> bool:
    return bool((places[:, 2:] >= places[:, :2]).all())


def _corners(centred: NDArray[Any]) -> NDArray[Any]:
    middle, half = centred[:, :2], np.abs(centred[:, 2:]) / 2
    return np.concatenate([middle - half, middle + half], axis=1)


def _overlaps(ours: NDArray[Any], theirs: NDArray[Any]) -> NDArray[Any]:
    """The intersection over the union, for every pair. Equal boxes with no area overlap fully."""
    a, b = ours[:, None].astype(np.float64), theirs[None].astype(np.float64)
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = sum((x[..., 2:] - x[..., :2]).clip(0).prod(axis=-1) for x in (a, b)) - shared
    equal = np.asarray(np.isclose(a, b).all(axis=-1), np.float64)
    return np.asarray(np.divide(shared, union, out=equal, where=union > 0))
