"""One block of a backbone, as a model of its own."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from effprobe.models.builtin.blocks import BlockType, Place
from effprobe.models.inputs import Input
from effprobe.models.stack import Conv

if TYPE_CHECKING:
    from effprobe.models.network import Network

_FEEDER_CHANNELS = 3


@dataclass(frozen=True)
class LoneBlock:
    """Notations that come to the same convs, as G(4) and G(N/16) can, are equal.

    A cheap conv feeds it, so that ONNX Runtime hands it the blocked layout that it would get in a
    network. That costs the same for every block at a place, so it drops out of their differences.
    """

    convs: tuple[Conv, ...]
    place: Place
    kind: BlockType = field(compare=False, repr=False)
    scratch: Path | None = field(default=None, compare=False, repr=False)

    onnx_file = dataset = None

    @classmethod
    def of(cls, kind: BlockType, place: Place) -> "LoneBlock":
        return cls(tuple(kind.convs(place.inputs, place.outputs)), place, kind)

    def network(self, seed: int) -> "Network":
        import torch

        from effprobe.models.builtin.residual import Block, Residual
        from effprobe.models.calibration import vary_constant_weights
        from effprobe.models.network import Network

        torch.manual_seed(seed)
        feeder = torch.nn.Conv2d(_FEEDER_CHANNELS, self.place.inputs, 1, bias=False)
        block = Residual(feeder, Block(self.kind, self.place)).eval()
        vary_constant_weights(block, seed)
        return Network(block)

    def inputs(self, batch: int) -> list[Input]:
        side = self.place.side
        return [Input(None, (batch, _FEEDER_CHANNELS, side, side), "float32")]

    def fingerprint(self) -> str:
        return repr(self)
