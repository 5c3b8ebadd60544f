"""Wide and pre-activation ResNets with any block in each position."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn

from effprobe.models.builtin.blocks import BlockType
from effprobe.models.builtin.layers import conv_bn_relu


class Block(nn.Module):
    """BatchNorm and ReLU come before each conv, and nothing follows the addition."""

    def __init__(self, kind: BlockType, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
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


def wide_resnet(width: int, blocks: Sequence[BlockType], classes: int) -> nn.Module:
    stages = [(channels * width, len(blocks) // 3) for channels in (16, 32, 64)]
    return _network([_conv(3, 16, 3)], 16, stages, blocks, _bn_relu(64 * width), classes)


def preact_resnet(depths: Sequence[int], blocks: Sequence[BlockType], classes: int) -> nn.Module:
    stem = [*conv_bn_relu(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
    stages = list(zip((64, 128, 256, 512), depths, strict=True))
    return _network(stem, 64, stages, blocks, [], classes)


def _network(
    stem: list[nn.Module],
    channels: int,
    stages: Sequence[tuple[int, int]],
    blocks: Sequence[BlockType],
    last: list[nn.Module],
    classes: int,
) -> nn.Module:
    parts: OrderedDict[str, nn.Module] = OrderedDict(stem=nn.Sequential(*stem))
    kinds = iter(blocks)
    for number, (outputs, depth) in enumerate(stages, start=1):
        stage = parts[f"stage{number}"] = nn.Sequential()
        for position in range(depth):
            stride = 2 if number > 1 and position == 0 else 1
            stage.append(Block(next(kinds), channels, outputs, stride))
            channels = outputs
    parts["pool"] = nn.Sequential(*last, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    parts["fc"] = classifier = nn.Linear(channels, classes)
    nn.init.zeros_(classifier.bias)
    return nn.Sequential(parts)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return conv


def _bn_relu(channels: int) -> list[nn.Module]:
    return [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
