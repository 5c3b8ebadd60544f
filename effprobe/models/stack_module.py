"""A `Stack` as a PyTorch module."""

import torch
from torch import Tensor, nn

from effprobe.models.stack import Block, Conv, Stack


class _BlankConv(nn.Conv2d):
    def reset_parameters(self) -> None:
        """Left to `_initialise`: drawing the weights twice would double the time to build."""


class _BlockModule(nn.Module):
    def __init__(self, block: Block) -> None:
        super().__init__()
        self.shortcut = block.shortcut
        self.relu = block.relu
        self.branches = nn.ModuleList(_chain(block.chain) for _ in range(block.branches))

    def forward(self, x: Tensor) -> Tensor:
        first, *others = self.branches
        y: Tensor = first(x)
        for branch in others:
            y += branch(x)
        if self.shortcut:
            y += x
        return y.relu_() if self.relu else y


def build(stack: Stack, seed: int) -> nn.Module:
    stem = [_chain(stack.stem)] if stack.stem else []
    module = nn.Sequential(*stem, *(_BlockModule(stack.block) for _ in range(stack.depth)))
    module.eval().requires_grad_(False)
    _initialise(module, stack, torch.Generator().manual_seed(seed))
    return module


def _chain(convs: tuple[Conv, ...]) -> nn.Module:
    layers: list[nn.Module] = []
    for conv in convs:
        padding = conv.kernel // 2
        layers.append(
            _BlankConv(
                conv.inputs, conv.outputs, conv.kernel, 1, padding, groups=conv.groups, bias=False
            )
        )
        if conv.relu:
            layers.append(nn.ReLU(inplace=True))
    return layers[0] if len(layers) == 1 else nn.Sequential(*layers)


def _initialise(module: nn.Module, stack: Stack, generator: torch.Generator) -> None:
    """Draw distinct weights, scaled so that each conv's output on a small sample has size one.

    Equal weights would let an optimizer merge branches. Unscaled ones overflow fp16, or decay to
    denormals, which are slow.
    """

    def rescale(conv: nn.Conv2d, _inputs: object, output: Tensor) -> Tensor:
        size = output.square().mean().sqrt().item() or 1.0
        conv.weight.div_(size)
        return output / size

    convs = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
    for conv in convs:
        conv.weight.uniform_(-1, 1, generator=generator)
    # On a tiny map, zero padding would make a 3x3 conv look weaker than it is.
    padded = any(conv.kernel > 1 for conv in stack.block.chain)
    side = min(stack.size, 24) if padded else 4
    hooks = [conv.register_forward_hook(rescale) for conv in convs]
    module(torch.randn(*stack.input_shape(1)[:2], side, side, generator=generator))
    for hook in hooks:
        hook.remove()
