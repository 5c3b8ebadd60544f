"""The probes as PyTorch modules. Each operator is repeated, so that it is also seen warm."""

import torch
from torch import Tensor, nn

from effprobe.models.probes import STREAM_SIZES


class Products(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.tiny_matmul = nn.Sequential(*(nn.Linear(8, 8) for _ in range(4)))
        self.tiny_conv = nn.Sequential(*(nn.Conv2d(8, 8, 1) for _ in range(4)))
        self.matmul = nn.Sequential(*(nn.Linear(width, width, bias=False) for _ in range(3)))
        self.pointwise = nn.Sequential(*(nn.Conv2d(256, 256, 1, bias=False) for _ in range(3)))
        # Without padding and with a stride, no work is skipped or saved by Winograd's method.
        self.strided = nn.Conv2d(256, 256, 3, stride=2, bias=False)

    def forward(
        self, row: Tensor, dot: Tensor, matrix: Tensor, image: Tensor
    ) -> tuple[Tensor, ...]:
        large = self.matmul(matrix), self.strided(self.pointwise(image))
        return self.tiny_matmul(row), self.tiny_conv(dot), *large


class Stream(nn.Module):
    """Runtimes differ in which of these is their quickest way through memory."""

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = x + x
        for _ in range(2):
            y = y.add_(x).relu_()
        top, bottom = y.chunk(2)
        joined = torch.cat((bottom, top))
        return joined.mean(), joined @ x[0]


class Streams(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sizes = nn.ModuleList(Stream() for _ in STREAM_SIZES)

    def forward(self, tiny: Tensor, *operands: Tensor) -> tuple[Tensor, ...]:
        x = tiny
        for _ in range(8):
            x = x + tiny
        pairs = zip(self.sizes, operands, strict=True)
        return x, *(each for stream, operand in pairs for each in stream(operand))
