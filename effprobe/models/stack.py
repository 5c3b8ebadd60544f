"""A block of convolutions, repeated: the shape of every microbenchmark."""

from dataclasses import dataclass
from importlib import resources
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

    from effprobe.models.inputs import Input
    from effprobe.models.network import Network


@dataclass(frozen=True)
class Conv:
    """A convolution with no bias that keeps the size of the map."""

    inputs: int
    outputs: int
    kernel: int = 1
    groups: int = 1
    relu: bool = False


@dataclass(frozen=True)
class Block:
    """Copies of one chain of convolutions, summed; then the shortcut, then a ReLU."""

    chain: tuple[Conv, ...]
    branches: int = 1
    shortcut: bool = False
    relu: bool = False


@dataclass(frozen=True)
class Stack:
    """A stem, then `depth` blocks with weights of their own, on maps of `size` by `size`."""

    block: Block
    depth: int
    size: int
    stem: tuple[Conv, ...] = ()

    onnx_file = scratch = dataset = None

    def network(self, seed: int) -> "Network":
        from effprobe.models.network import Network

        return Network(self.module(seed))

    def inputs(self, batch: int) -> list["Input"]:
        from effprobe.models.inputs import Input

        return [Input(None, self.input_shape(batch), "float32")]

    def module(self, seed: int) -> "nn.Module":
        from effprobe.models.stack_module import build

        return build(self, seed)

    def input_shape(self, batch: int) -> tuple[int, ...]:
        return (batch, (self.stem + self.block.chain)[0].inputs, self.size, self.size)

    def fingerprint(self) -> str:
        builder = resources.files("effprobe.models").joinpath("stack_module.py")
        return repr(self) + builder.read_text(encoding="utf-8")
