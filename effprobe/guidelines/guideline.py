"""The parts of an experiment."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from effprobe.models.stack import Block, Conv
from effprobe.results.counts import ConvShape
from effprobe.results.profile import Layer

# The paper multiplies every channel count of its narrowest networks by these.
PAPER_SCALES = (1, 2, 4)
PAPER_SIZE = 56
PAPER_DEPTH = 10

# The floats in an AVX2 register, and the halves in a tensor core's tile.
ALIGNMENT = 8
# An image's channels are not the designer's to choose.
MOST_IMAGE_CHANNELS = 4
_FLOPS_OVER_SHAPE = 5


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
class Check:
    """The guideline, applied to a user's network."""

    title: str
    advice: str
    offenders: Callable[[Sequence[Layer]], list[int]]
    """Their positions. It looks at shapes and connections, and at no time."""
    alternative: Callable[[ConvShape], ConvShape] | None = None
    """One of about the same FLOPs that keeps to the guideline."""


@dataclass(frozen=True)
class Guideline:
    name: str
    title: str
    claim: str
    method: str
    check: Check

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


def convs_where(offends: Callable[[ConvShape], bool]) -> Callable[[Sequence[Layer]], list[int]]:
    return lambda layers: [n for n, x in enumerate(layers) if x.conv and offends(x.conv)]


def reshaped(conv: ConvShape, groups: int, widening: float) -> ConvShape:
    """The aligned conv nearest to these FLOPs, with about `widening` times as many outputs."""
    product, step = conv.inputs * conv.outputs * groups / conv.groups, ALIGNMENT * groups
    ideal = math.sqrt(product / widening)

    def around(width: float) -> range:
        return range(
            max(math.floor(0.7 * width / step), 1) * step, round(1.4 * width) + step + 1, step
        )

    def misfit(widths: tuple[int, int]) -> float:
        inputs, outputs = widths
        off = abs(math.log(inputs * outputs / product)), abs(math.log(outputs / inputs / widening))
        return _FLOPS_OVER_SHAPE * off[0] + off[1]

    pairs = ((x, max(round(product / x / step), 1) * step) for x in around(ideal))
    inputs, outputs = min(pairs, key=misfit)
    return conv._replace(inputs=inputs, outputs=outputs, groups=groups)
