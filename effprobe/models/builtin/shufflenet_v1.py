"""ShuffleNet v1 (Zhang et al., arXiv 1707.01083)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from effprobe.models.builtin.layers import conv_bn, conv_bn_relu, depthwise_bn, shuffle


class Unit(nn.Module):
    """Grouped 1x1, shuffle, depthwise 3x3, grouped 1x1; then add, or concatenate at stride 2."""

    def __init__(self, inputs: int, outputs: int, groups: int, first_groups: int) -> None:
        super().__init__()
        halves = inputs != outputs
        inner = outputs // 4
        self.groups = groups
        self.reduce = nn.Sequential(*conv_bn_relu(inputs, inner, groups=first_groups))
        self.depthwise = nn.Sequential(*depthwise_bn(inner, 2 if halves else 1))
        added = outputs - inputs if halves else outputs
        self.expand = nn.Sequential(*conv_bn(inner, added, groups=groups))
        self.pool = nn.AvgPool2d(3, 2, 1) if halves else None

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.reduce(x)
        if self.groups > 1:
            y = shuffle(y, self.groups)
        y = self.expand(self.depthwise(y))
        return (y + x if self.pool is None else torch.cat((self.pool(x), y), 1)).relu_()


class ShuffleNetV1(nn.Module):
    def __init__(self, groups: int, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        stem, narrow, middle, wide = widths
        self.conv1 = nn.Sequential(*conv_bn_relu(3, stem, 3, 2))
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        # The stem is too narrow to be worth grouping.
        self.stage2 = _stage(stem, narrow, 4, groups, first_groups=1)
        self.stage3 = _stage(narrow, middle, 8, groups, first_groups=groups)
        self.stage4 = _stage(middle, wide, 4, groups, first_groups=groups)
        self.fc = nn.Linear(wide, classes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.stage4(self.stage3(self.stage2(self.maxpool(self.conv1(x)))))
        logits: Tensor = self.fc(x.mean((2, 3)))
        return logits


def _stage(inputs: int, outputs: int, units: int, groups: int, first_groups: int) -> nn.Module:
    first = Unit(inputs, outputs, groups, first_groups)
    return nn.Sequential(first, *(Unit(outputs, outputs, groups, groups) for _ in range(units - 1)))
