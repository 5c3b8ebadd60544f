"""Fisher potential, for many networks that share a backbone and a minibatch.

A block is built once for each position, and passes its results on through fixed buffers. The
gradient at a branch's output is the one at its block's output, so no weight needs a gradient, and
the first block needs no backward pass.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from effprobe.blockswap.passes import BlockPasses
from effprobe.models.builtin.blocks import BlockType
from effprobe.models.builtin.catalog import Architecture
from effprobe.models.builtin.residual import Block


class Scorer:
    def __init__(self, backbone: Architecture, images: Tensor, labels: Tensor) -> None:
        self._places, self._device = backbone.places, images.device
        self._images = images.contiguous(memory_format=torch.channels_last)
        self._labels = labels
        whole: Any = backbone.module()
        self._ends = nn.ModuleDict({name: getattr(whole, name) for name in ("stem", "pool", "fc")})
        self._ends.requires_grad_(False).to(self._device)
        self._generator = torch.Generator(self._device)
        shapes = [(self._places[0].inputs, self._places[0].side)]
        shapes += [(x.outputs, math.ceil(x.side / x.stride)) for x in self._places]
        # What a block hands on is used up by the next, so two buffers of each shape serve all.
        buffer = functools.cache(lambda shape, parity: self._zeros(*shape))
        self._buffers = [buffer(shape, number % 2) for number, shape in enumerate(shapes)]
        self._potentials = torch.zeros(len(self._places), device=self._device)
        self._passes: dict[tuple[int, BlockType], BlockPasses] = {}
        self._pools: dict[int, Any] = {}

    def score(self, blocks: Sequence[BlockType], seed: int) -> float:
        """With fresh weights that follow from the seed."""
        passes = [self._passes_at(*each) for each in enumerate(blocks)]
        self._generator.manual_seed(seed)
        self._draw_ends()
        self._buffers[0].copy_(self._ends["stem"](self._images))
        for each in passes:
            each.draw(self._generator)
            each.forward()
        last = self._buffers[-1].detach().requires_grad_()
        loss = nn.functional.cross_entropy(self._ends["fc"](self._ends["pool"](last)), self._labels)
        self._buffers[-1].copy_(torch.autograd.grad(loss, last)[0])
        for each in reversed(passes):
            each.backward()
        return float(self._potentials.sum()) / (2 * len(self._labels))

    def copy_weights(self, blocks: Sequence[BlockType], network: nn.Module) -> None:
        """Gives a fresh network of these blocks the weights that they were last scored with."""
        network.load_state_dict(self._ends.state_dict(), strict=False)
        own = (each for each in network.modules() if isinstance(each, Block))
        for key, block in zip(enumerate(blocks), own, strict=True):
            self._passes[key].copy_weights(block)

    def _draw_ends(self) -> None:
        for layer in self._ends.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", generator=self._generator)
            elif isinstance(layer, nn.Linear):
                bound = layer.in_features**-0.5
                layer.weight.uniform_(-bound, bound, generator=self._generator)

    def _zeros(self, channels: int, side: int) -> Tensor:
        zeros = torch.zeros(len(self._labels), channels, side, side, device=self._device)
        return zeros.contiguous(memory_format=torch.channels_last)

    def _passes_at(self, position: int, kind: BlockType) -> BlockPasses:
        if (position, kind) not in self._passes:
            before, after = self._buffers[position : position + 2]
            with torch.device("meta"):
                block = Block(kind, self._places[position])
            passes = BlockPasses(block, before, after, self._potentials[position], not position)
            if self._device.type == "cuda":
                # One block at a time is at a position, so its rivals can use the same memory.
                passes.capture(self._pools.setdefault(position, torch.cuda.graph_pool_handle()))
            self._passes[position, kind] = passes
        return self._passes[position, kind]
