"""Samples as they are on disk, before any preprocessing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Kind = Literal["arrays", "text", "images", "audio"]


class Audio(NamedTuple):
    waveform: NDArray[np.float32]
    """One channel, from -1 to 1."""
    rate: int


@dataclass(frozen=True)
class RawSamples:
    """The functions take a sample's index. Reading in ascending order is quickest."""

    kind: Kind
    sizes: Sequence[int]
    """One for each sample. It grows with the work that the sample is likely to cause."""
    name: Callable[[int], str]
    read: Callable[[int], Any]
    """Arrays by name, a text or a pair of texts, a `Split` of one image, or `Audio`."""
    label: Callable[[int], Any] | None = None
    label_names: Sequence[str] = ()
    """In sorted order, if the labels are text."""

    def __len__(self) -> int:
        return len(self.sizes)
