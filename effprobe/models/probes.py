"""Networks whose layers each press on one limit of the machine."""

from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING

from effprobe.models.inputs import Input

if TYPE_CHECKING:
    from effprobe.models.network import Network

# From a first-level cache to well past the last one, in elements of each tensor.
STREAM_SIZES = tuple(4**power for power in range(6, 13))
ROW = 256


@dataclass(frozen=True)
class Probe:
    """Products, from the smallest to ones that fill the device. With `streams`, copies and sums."""

    streams: bool
    on_gpu: bool

    onnx_file = scratch = dataset = None

    @property
    def width(self) -> int:
        return 4096 if self.on_gpu else 512

    def network(self, seed: int) -> "Network":
        import torch

        from effprobe.models.network import Network
        from effprobe.models.probes_module import Products, Streams

        torch.manual_seed(seed)
        return Network((Streams() if self.streams else Products(self.width)).eval())

    def inputs(self, batch: int) -> list[Input]:
        if self.streams:
            shapes = [(1, 8), *((size // ROW, ROW) for size in STREAM_SIZES)]
        else:
            images = 64 if self.on_gpu else 1
            shapes = [(1, 8), (1, 8, 2, 2), (self.width, self.width), (images, 256, 28, 28)]  # type: ignore[list-item]
        return [Input(None, shape, "float32") for shape in shapes]

    def fingerprint(self) -> str:
        builder = resources.files("effprobe.models").joinpath("probes_module.py")
        return repr(self) + builder.read_text(encoding="utf-8")
