"""ShuffleNet v2 (Ma et al., arXiv 1807.11164), with the layer names of torchvision's weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from effprobe.models.builtin.layers import conv_bn_relu, depthwise_bn, shuffle


class Unit(nn.Module):
    """Half the channels take 1x1, depthwise 3x3, 1x1. At stride 2, two branches take them all."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        halves = inputs != outputs
        self.branch1 = (
            nn.Sequential(*depthwise_bn(inputs, 2), *conv_bn_relu(inputs, half)) if halves else None
        )
        self.branch2 = nn.Sequential(
            *conv_bn_relu(inputs if halves else half, half),
            *depthwise_bn(half, 2 if halves else 1),
            *conv_bn_relu(half, half),
        )

    def forward(self, x: Tensor) -> Tensor:
        left, right = x.chunk(2, 1) if self.branch1 is None else (self.branch1(x), x)
        return shuffle(torch.cat((left, self.branch2(right)), 1), 2)


class ShuffleNetV2(nn.Module):
    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        stem, narrow, middle, wide, head = widths
        self.conv1 = nn.Sequential(*conv_bn_relu(3, stem, 3, 2))
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        self.stage2 = _stage(stem, narrow, 4)
        self.stage3 = _stage(narrow, middle, 8)
        self.stage4 = _stage(middle, wide, 4)
        self.conv5 = nn.Sequential(*conv_bn_relu(wide, head))
        self.fc = nn.Linear(head, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stage4(self.stage3(self.stage2(self.maxpool(self.conv1(x)))))
        logits: Tensor = self.fc(self.conv5(x).mean((2, 3)))
        return logits


def _stage(inputs: int, outputs: int, units: int) -> nn.Module:
    return nn.Sequential(Unit(inputs, outputs), *(Unit(outputs, outputs) for _ in range(units - 1)))
