"""Parts that both ShuffleNets are made of."""

import torch
from torch import Tensor, nn


def conv_bn(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def conv_bn_relu(
    inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [*conv_bn(inputs, outputs, kernel, stride, groups), nn.ReLU(inplace=True)]


def depthwise_bn(channels: int, stride: int) -> list[nn.Module]:
    return conv_bn(channels, channels, 3, stride, groups=channels)


def shuffle(x: Tensor, groups: int) -> Tensor:
    """Deal the channels of each group out over all groups."""
    return torch.unflatten(x, 1, (groups, -1)).transpose(1, 2).flatten(1, 2)
