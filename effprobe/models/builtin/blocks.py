"""The blocks of BlockSwap (Turner et al., arXiv 1906.04113), in the paper's notation."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from effprobe.errors import UsageError
from effprobe.models.stack import Conv

_NUMBER = r"[1-9][0-9]{0,5}"
_NOTATION = re.compile(
    rf"S|G\((?P<g>{_NUMBER}|N(?:/{_NUMBER})?)\)|B\((?P<b>{_NUMBER})\)"
    rf"|BG\((?P<bg_b>{_NUMBER}),(?P<bg_g>{_NUMBER}|M(?:/{_NUMBER})?)\)"
)


@dataclass(frozen=True)
class Place:
    """The shapes at one position of a backbone. `side` is that of the map that comes in."""

    inputs: int
    outputs: int
    stride: int
    side: int


@dataclass(frozen=True)
class BlockType:
    notation: str
    bottleneck: int | None
    groups: str | None
    """A number, or a width's letter over the channels in each group."""

    def convs(self, inputs: int, outputs: int) -> list[Conv]:
        """The branch. Each conv follows a BatchNorm and a ReLU; the first 3x3 has the stride."""
        if self.bottleneck:
            inner = self._share(outputs, self.bottleneck)
            return [Conv(inputs, inner), self._spatial(inner), Conv(inner, outputs)]
        if self.groups:
            first, second = self._spatial(inputs), self._spatial(outputs)
            return [first, Conv(inputs, outputs), second, Conv(outputs, outputs)]
        return [Conv(inputs, outputs, 3), Conv(outputs, outputs, 3)]

    def _spatial(self, width: int) -> Conv:
        groups = self.groups or "1"
        if groups.isdigit():
            self._share(width, int(groups))
            return Conv(width, width, 3, int(groups))
        return Conv(width, width, 3, self._share(width, int(groups[2:] or 1)))

    def _share(self, width: int, parts: int) -> int:
        if width % parts:
            raise UsageError(f"{self.notation} cannot be built: {parts} does not divide {width}.")
        return width // parts


def stages_of(
    channels: int, side: int, widths: Sequence[int], depths: Sequence[int]
) -> list[list[Place]]:
    """After a stem with that output. Each later stage starts by halving the map."""
    stages: list[list[Place]] = []
    for outputs, depth in zip(widths, depths, strict=True):
        stride = 2 if stages else 1
        first = Place(channels, outputs, stride, side)
        channels, side = outputs, math.ceil(side / stride)
        stages.append([first, *[Place(outputs, outputs, 1, side)] * (depth - 1)])
    return stages


def parse_blocks(text: str) -> tuple[BlockType, ...]:
    """Blocks separated by spaces or commas, in any letter case."""
    words = re.findall(r"[^\s,(]+\s*\([^)]*\)?|[^\s,]+", text)
    return tuple(_parse("".join(word.split()).upper()) for word in words)


def _parse(word: str) -> BlockType:
    match = _NOTATION.fullmatch(word)
    if not match:
        raise UsageError(
            f"{word!r} is not a block. Write S, G(4), G(N), G(N/8), B(2), BG(2,4) or BG(2,M/8)."
        )
    bottleneck = match["b"] or match["bg_b"]
    return BlockType(word, int(bottleneck) if bottleneck else None, match["g"] or match["bg_g"])
