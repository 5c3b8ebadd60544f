"""What the timing engine needs of a model."""

from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import nn

# Drawing a whole batch takes longer than timing it, so inputs repeat a run of random values. The
# length is prime, so that no two channels or images line up.
_PATTERN_LENGTH = 65_521


class Model(Protocol):
    """A hashable, picklable description of a network. Only workers build it."""

    def module(self, seed: int) -> "nn.Module":
        """A new fp32 module on the CPU, in eval mode, with weights that follow from the seed."""

    def input_shape(self, batch: int) -> tuple[int, ...]: ...

    def fingerprint(self) -> str:
        """Text that changes whenever `module` would build something else from the same seed."""


def input_pattern(seed: int) -> NDArray[np.float32]:
    """The values that every backend repeats to fill an input."""
    return np.random.default_rng(seed).standard_normal(_PATTERN_LENGTH, dtype=np.float32)
