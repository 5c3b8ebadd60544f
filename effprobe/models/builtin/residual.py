"""Wide and pre-activation ResNets with any block in each position."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn

from effprobe.models.builtin.blocks import BlockType, Place
from effprobe.models.builtin.layers import conv_bn_relu

Stages = Sequence[Sequence[Place]]


class Block(nn.Module):
    """BatchNorm and ReLU come before each conv, and nothing follows the addition."""

    def __init__(self, kind: BlockType, place: Place) -> None:
        super().__init__()
        inputs, outputs, stride = place.inputs, place.outputs, place.stride
        self.activate = nn.Sequential(*_bn_relu(inputs))
        convs = kind.convs(inputs, outputs)
        strided = [conv.kernel for conv in convs].index(3)
        self.branch = nn.Sequential()
        for position, conv in enumerate(convs):
            if position:
                self.branch.extend(_bn_relu(conv.inputs))
            step = stride if position == strided else 1
            self.branch.append(_conv(conv.inputs, conv.outputs, conv.kernel, step, conv.groups))
        self.shortcut = _conv(inputs, outputs, 1, stride) if inputs != outputs else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        y: Tensor = self.branch(activated)
        y += x if self.shortcut is None else self.shortcut(activated)
        return y


class Residual(nn.Sequential):
    """Blocks and stock layers. A whole one has `stem`, `stage1` and so on, `pool` and `fc`."""


def wide_resnet(stages: Stages, blocks: Sequence[BlockType], classes: int) -> Residual:
    return _network([_conv(3, 16, 3)], stages, blocks, _bn_relu(stages[-1][-1].outputs), classes)


def preact_resnet(stages: Stages, blocks: Sequence[BlockType], classes: int) -> Residual:
    stem = [*conv_bn_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    return _network(stem, stages, blocks, [], classes)


def _network(
    stem: list[nn.Module],
    stages: Stages,
    blocks: Sequence[BlockType],
    last: list[nn.Module],
    classes: int,
) -> Residual:
    parts: OrderedDict[str, nn.Module] = OrderedDict(stem=nn.Sequential(*stem))
    kinds = iter(blocks)
    for number, places in enumerate(stages, start=1):
        parts[f"stage{number}"] = nn.Sequential(*(Block(next(kinds), x) for x in places))
    parts["pool"] = nn.Sequential(*last, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    parts["fc"] = classifier = nn.Linear(stages[-1][-1].outputs, classes)
    nn.init.zeros_(classifier.bias)
    return Residual(parts)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return conv


def _bn_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
