"""The forward and backward pass of one freshly drawn block, as far as its potential needs them.

A fresh BatchNorm neither scales nor shifts, so its output is all that the way back needs. Autograd
would keep its input as well, which doubles the memory that a network goes through.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from effprobe.models.builtin.residual import Block

# oneDNN takes up to twice as long over groups of 2 or 4 channels as over groups of 8.
_SMALLEST_QUICK_GROUP = 8
_EPSILON = 1e-5

_aten = torch.ops.aten


class BlockPasses:
    """`before` and `after` hold maps on the way forward, and gradients on the way back."""

    def __init__(
        self, block: Block, before: Tensor, after: Tensor, potential: Tensor, first: bool
    ) -> None:
        self.forward: Callable[[], None] = self._forward
        self.backward: Callable[[], None] = self._backward
        self._before, self._after, self._potential, self._first = before, after, potential, first
        self._convs = [_Conv(each) for each in _convs_of(block)]
        spreads = [conv.spread().flatten() for conv in self._convs]
        self._spread = torch.cat(spreads).to(before.device)
        self._weights = torch.zeros_like(self._spread)
        for conv, part in zip(self._convs, self._weights.split([*map(len, spreads)]), strict=True):
            conv.weight = part.view(conv.shape).permute(0, 3, 1, 2)
        self._shortcut = self._convs[-1] if block.shortcut else None
        self._branch = self._convs[:-1] if block.shortcut else self._convs
        self._normalised: list[tuple[Tensor, Tensor]] = []
        self._output: list[Tensor] = []

    def draw(self, generator: torch.Generator) -> None:
        self._weights.normal_(generator=generator).mul_(self._spread)

    def copy_weights(self, block: Block) -> None:
        for ours, theirs in zip(self._convs, _convs_of(block), strict=True):
            kept = ours.weight.cpu()[ours.spread().permute(0, 3, 1, 2) > 0]
            theirs.weight.data.copy_(kept.view_as(theirs.weight))

    def capture(self, pool: Any) -> None:
        """On CUDA, launching a block's kernels from Python takes longer than running them."""
        graphs = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        self._forward()  # cuDNN cannot choose an algorithm during capture
        self._backward()
        torch.cuda.synchronize()
        with torch.cuda.stream(_capture_stream(self._before.device)):
            for graph, work in zip(graphs, (self._forward, self._backward), strict=True):
                graph.capture_begin(pool)
                work()
                graph.capture_end()
        self.forward, self.backward = (graph.replay for graph in graphs)

    def _forward(self) -> None:
        x = shortcut = self._before
        self._normalised = []
        for conv in self._branch:
            x, _, scale = torch.native_batch_norm(x, None, None, None, None, True, 0.0, _EPSILON)
            self._normalised.append((x, scale))
            x = x.relu()
            if self._shortcut and conv is self._branch[0]:
                shortcut = self._shortcut.forward(x)
            x = conv.forward(x)
        torch.add(x, shortcut, out=self._after)
        self._output = [x]

    def _backward(self) -> None:
        self._potential.copy_(self._output.pop().mul_(self._after).sum((2, 3)).square().sum())
        if self._first:
            self._normalised = []
            return
        gradient = self._after
        for conv in reversed(self._branch):
            x, scale = self._normalised.pop()
            gradient = conv.backward(gradient, x)
            if self._shortcut and conv is self._branch[0]:
                gradient += self._shortcut.backward(self._after, x)
            _aten.threshold_backward.grad_input(gradient, x, 0, grad_input=gradient)
            mean, deviation = torch.zeros_like(scale), torch.ones_like(scale)
            gradient = _aten.native_batch_norm_backward(
                gradient, x, scale, None, None, mean, deviation, True, 0.0, [True, False, False]
            )[0]
        if self._shortcut:
            self._before.copy_(gradient)
        else:
            torch.add(gradient, self._after, out=self._before)


class _Conv:
    """Small groups are joined, with zeros between them, which leaves the result as it is."""

    weight: Tensor

    def __init__(self, conv: nn.Conv2d) -> None:
        outputs, size, kernel, _ = conv.weight.shape
        small = 1 < size < _SMALLEST_QUICK_GROUP
        self._joined = math.gcd(conv.groups, _SMALLEST_QUICK_GROUP // size) if small else 1
        self._groups = conv.groups // self._joined
        self._stride, self._padding = conv.stride, conv.padding
        self.shape = (outputs, kernel, kernel, size * self._joined)

    def spread(self) -> Tensor:
        """The standard deviation of each weight, channels last."""
        outputs, kernel, _, inputs = self.shape
        rows, columns = outputs // (self._groups * self._joined), inputs // self._joined
        own = (torch.arange(outputs) // rows % self._joined)[:, None] == torch.arange(
            inputs
        ) // columns
        return (own[:, None, None] * math.sqrt(2 / (kernel**2 * outputs))).expand(self.shape)

    def forward(self, x: Tensor) -> Tensor:
        return torch.conv2d(x, self.weight, None, self._stride, self._padding, 1, self._groups)

    def backward(self, gradient: Tensor, like: Tensor) -> Tensor:
        settings = (self._stride, self._padding, [1, 1], False, [0, 0], self._groups)
        found: list[Tensor] = _aten.convolution_backward(
            gradient, like, self.weight, None, *settings, [True, False, False]
        )
        return found[0]


def _convs_of(block: Block) -> list[nn.Conv2d]:
    """The branch's in order, and then the shortcut's."""
    return [each for each in block.modules() if isinstance(each, nn.Conv2d)]


@functools.cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Graphs reuse each other's memory only on one stream."""
    return torch.cuda.Stream(device)
