"""What timing, calibration and the checks on answers take their inputs from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from effprobe.models.inputs import Input

Arrays = list[NDArray[Any]]
"""The values of one call, in the order of the model's inputs."""


@dataclass(frozen=True)
class Sample:
    name: str
    """Its row or file, for messages and reports."""
    index: int = 0
    label: Any = None
    mask: NDArray[np.bool_] | None = None
    """Along its sequence: true where there is no padding."""


@dataclass(frozen=True)
class Batch:
    arrays: Arrays
    rows: int
    """How many samples the call holds."""
    samples: list[Sample]
    """Those of its first rows. Any others are repeats that fill the batch."""


class Samples(Protocol):
    real: bool
    """They are the user's own."""

    def __len__(self) -> int:
        """How many batches `batches` gives."""

    def batches(self) -> Iterator[Batch]:
        """Every sample once, to check answers on."""

    def for_call(self, position: int) -> Arrays:
        """For the call at any position of a timing. Every model gets the same sample there."""

    def largest(self) -> Arrays:
        """Those that are likely to take most memory."""


def mask_in(inputs: Sequence[Input], arrays: Arrays) -> NDArray[np.bool_] | None:
    """By row and token, from the input that is a padding mask."""
    for spec, values in zip(inputs, arrays, strict=True):
        name = (spec.name or "").lower()
        if "mask" in name and values.ndim == 2 and np.isin(values, (0, 1)).all():
            marked = values.astype(bool)
            return ~marked if "padding_mask" in name else marked
    return None
