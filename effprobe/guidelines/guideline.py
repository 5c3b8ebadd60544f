"""The parts of an experiment."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from effprobe.models.stack import Block, Conv

# The paper multiplies every channel count of its narrowest networks by these.
PAPER_SCALES = (1, 2, 4)
PAPER_SIZE = 56
PAPER_DEPTH = 10


@dataclass(frozen=True)
class Width:
    """A baseline's channel count, kept as a product because the paper rounds before it scales."""

    base: int
    scale: int = 1

    @property
    def channels(self) -> int:
        return self.base * self.scale

    def over_root(self, factor: int) -> int:
        """The width that has a `factor`-th of the baseline's FLOPs, or just under."""
        return math.isqrt(self.base**2 // factor) * self.scale


@dataclass(frozen=True)
class Variant:
    label: str
    """What the variant is at any width, such as `1:12`."""
    block: Block
    channels: str = ""
    """Its channel counts at this width."""
    stem: tuple[Conv, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.label} ({self.channels})" if self.channels else self.label


@dataclass(frozen=True)
class Published:
    """A row of one of the paper's tables: runs per second, at each of its three widths."""

    gpu: tuple[float, float, float]
    arm: tuple[float, float, float]


@dataclass(frozen=True)
class Guideline:
    name: str
    title: str
    claim: str
    method: str

    variants: Callable[[Width], list[Variant]]
    """The baseline first."""

    ladders: Sequence[Sequence[str]]
    """Labels in the order in which the claim has them ever slower than the baseline."""

    gpu_base: int
    cpu_base: int
    scales: Sequence[int] = PAPER_SCALES

    probes: Sequence[int] = (-1,)
    """The positions of the variants on which the answer rests, the worst offender first."""

    equal_madds: bool = True
    """Otherwise the variants differ in FLOPs by design, and are shown as time per FLOP."""

    controls: Callable[[Width], list[Variant]] = lambda width: []
    """Aligned variants with exactly the baseline's FLOPs. The last breaks the guideline most."""

    tested_operators: frozenset[str] = frozenset()
    """ONNX operators that are the point of the experiment, should a runtime fuse them away."""

    published: Mapping[str, Published] = field(default_factory=dict)


def pointwise(channels: int, *, series: int = 1, parallel: int = 1, groups: int = 1) -> Block:
    """1x1 convs that keep the channel count."""
    return Block((Conv(channels, channels, groups=groups),) * series, branches=parallel)
