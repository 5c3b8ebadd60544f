"""The names of the built-in models, and what each one stands for."""

import math
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from effprobe.errors import UsageError
from effprobe.models.builtin.blocks import BlockType, Place, parse_blocks, stages_of

if TYPE_CHECKING:
    from torch import nn

# Groups, then the widths of the stem and the stages. The stems are those of the authors' networks.
_V1 = {
    "shufflenet_v1_g1_x1_0": (1, (24, 144, 288, 576)),
    "shufflenet_v1_g2_x1_0": (2, (24, 200, 400, 800)),
    "shufflenet_v1_g3_x0_5": (3, (12, 120, 240, 480)),
    "shufflenet_v1_g3_x1_0": (3, (24, 240, 480, 960)),
    "shufflenet_v1_g3_x1_5": (3, (24, 360, 720, 1440)),
    "shufflenet_v1_g3_x2_0": (3, (48, 480, 960, 1920)),
    "shufflenet_v1_g4_x1_0": (4, (24, 272, 544, 1088)),
    "shufflenet_v1_g8_x0_5": (8, (16, 192, 384, 768)),
    "shufflenet_v1_g8_x1_0": (8, (24, 384, 768, 1536)),
    "shufflenet_v1_g8_x1_5": (8, (24, 576, 1152, 2304)),
    "shufflenet_v1_g8_x2_0": (8, (48, 768, 1536, 3072)),
}
_V2 = {
    "shufflenet_v2_x0_5": (24, 48, 96, 192, 1024),
    "shufflenet_v2_x1_0": (24, 116, 232, 464, 1024),
    "shufflenet_v2_x1_5": (24, 176, 352, 704, 1024),
    "shufflenet_v2_x2_0": (24, 244, 488, 976, 2048),
}
_PREACT = {"preact_resnet18": (2, 2, 2, 2), "preact_resnet34": (3, 4, 6, 3)}
_WIDE = re.compile(r"wrn_([0-9]{1,9})_([0-9]{1,9})")
_DEEPEST, _WIDEST = 1204, 32

# The mixed networks that BlockSwap's authors released, under the names of their files.
_PUBLISHED = {
    "bs150k": "wrn_40_2:BG(2,2) BG(2,M/16) BG(4,M/8) G(N) G(N) BG(2,4) G(N/4) G(N/4) G(N/2) "
    "BG(4,M/2) BG(2,8) BG(2,M/4) BG(2,M/16) BG(4,M/2) BG(4,M/8) BG(2,M/2) BG(4,M/4) B(4)",
    "bs200k": "wrn_40_2:BG(2,16) BG(2,16) B(4) G(N) BG(2,M/16) G(N) BG(2,8) B(2) BG(2,M/2) "
    "G(N/16) BG(2,M/4) BG(2,M/8) G(N/2) BG(2,16) BG(2,8) BG(2,16) BG(2,8) BG(2,M/4)",
    "bs400k": "wrn_40_2:S G(N/16) G(N) G(2) B(2) G(8) G(N/2) G(N/16) G(8) G(16) G(N/8) G(4) "
    "G(N/4) G(N/4) BG(2,4) G(N/8) G(N/8) BG(2,M/16)",
    "bs800k": "wrn_40_2:B(4) S BG(2,16) G(4) G(8) B(4) G(4) S G(16) G(2) S G(N/16) G(N/8) G(2) "
    "G(2) BG(2,M/8) BG(2,M/4) G(8)",
    "bs_imagenet_1": "preact_resnet34:G(8) BG(2,M/2) BG(2,M/2) S G(2) G(N/2) B(2) G(16) BG(2,16) "
    "BG(2,M/16) G(N/4) BG(2,2) BG(2,8) BG(2,M/2) G(N/4) BG(2,4)",
    "bs_imagenet_2": "preact_resnet34:BG(2,M/4) G(N/4) BG(2,8) S BG(2,M/4) BG(2,M/16) BG(2,M/8) "
    "S BG(2,2) BG(2,8) BG(2,4) G(4) S S G(N) BG(2,M/8)",
}

NAMES = [*_V1, *_V2, "wrn_16_2", "wrn_40_2", *_PREACT, *_PUBLISHED]


@dataclass(frozen=True)
class Architecture:
    name: str
    size: int = 224
    classes: int = 1000
    blocks: tuple[BlockType, ...] = ()
    """Only backbones have any."""

    @property
    def reference(self) -> str:
        """As a MODEL."""
        notations = [block.notation for block in self.blocks]
        if set(notations) <= {"S"}:
            return self.name
        return f"{self.name}:{' '.join(notations if len(set(notations)) > 1 else notations[:1])}"

    @property
    def places(self) -> list[Place]:
        return [place for stage in self.stages for place in stage]

    @property
    def stages(self) -> list[list[Place]]:
        if self.name in _PREACT:
            return stages_of(64, math.ceil(self.size / 4), (64, 128, 256, 512), _PREACT[self.name])
        width = int(self.name.rpartition("_")[2])
        widths = [channels * width for channels in (16, 32, 64)]
        return stages_of(16, self.size, widths, [len(self.blocks) // 3] * 3)

    def module(self) -> "nn.Module":
        from effprobe.models.builtin import residual, shufflenet_v1, shufflenet_v2

        classes = self.classes
        if self.name in _V1:
            return shufflenet_v1.ShuffleNetV1(*_V1[self.name], classes)
        if self.name in _V2:
            return shufflenet_v2.ShuffleNetV2(_V2[self.name], classes)
        build = residual.preact_resnet if self.name in _PREACT else residual.wide_resnet
        return build(self.stages, self.blocks, classes)


def find(text: str) -> Architecture | None:
    """`NAME` or `NAME:BLOCKS`, in any letter case, with `-` or `.` for `_`."""
    name, colon, blocks = text.partition(":")
    name = re.sub(r"[-.]", "_", name.strip().lower())
    if name in _PUBLISHED:
        if colon:
            raise UsageError(f"{name} has its blocks already. Use wrn_D_K or a preact_resnet.")
        return find(_PUBLISHED[name])
    if name in _V1 or name in _V2:
        if colon:
            raise UsageError(f"{name} has no blocks to swap. Use wrn_D_K or a preact_resnet.")
        return Architecture(name)
    if name in _PREACT:
        return Architecture(name, blocks=_assign(name, blocks, sum(_PREACT[name])))
    if not (match := _WIDE.fullmatch(name)):
        return None
    depth, width = map(int, match.groups())
    if depth % 6 != 4 or not (10 <= depth <= _DEEPEST and 1 <= width <= _WIDEST):
        raise UsageError(
            f"{name} cannot be built: wrn_D_K takes a depth of 10, 16, 22 ... {_DEEPEST}, "
            f"and a width from 1 to {_WIDEST}."
        )
    return Architecture(name, size=32, classes=10, blocks=_assign(name, blocks, (depth - 4) // 2))


def _assign(name: str, text: str, positions: int) -> tuple[BlockType, ...]:
    blocks = parse_blocks(text.strip() or "S")
    if len(blocks) not in (1, positions):
        raise UsageError(f"{name} takes one block or {positions}, not {len(blocks)}.")
    return blocks * (positions // len(blocks))
