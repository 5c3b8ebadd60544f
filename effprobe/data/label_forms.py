"""Tells from the labels what kind of task they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class LabelForm:
    """Arrays of classes, one for each token or pixel, count as `classes` too."""

    kind: Literal["binary", "classes", "one-hot", "multi-hot", "numbers", "other"]
    size: int = 1
    """How many values a sample's label has."""


def form_of(labels: Sequence[Any], names: Sequence[str]) -> LabelForm:
    """From some of the labels. `names` are all of them, if they are text."""
    if all(isinstance(label, str) for label in labels):
        return LabelForm("binary" if len(names) == 2 else "classes")
    try:
        arrays = [np.asarray(label, float) for label in labels]
    except (TypeError, ValueError):
        return LabelForm("other")
    values, size = np.concatenate([each.ravel() for each in arrays]), arrays[0].size
    # A stray fraction among classes is a mistake, which scoring will name.
    if np.mean(values % 1 != 0) > 0.5:
        return LabelForm("numbers", size)
    if not np.isin(values, (0, 1)).all():
        return LabelForm("classes", size)
    if size == 1:
        return LabelForm("binary")
    return LabelForm("one-hot" if all(each.sum() == 1 for each in arrays) else "multi-hot", size)
