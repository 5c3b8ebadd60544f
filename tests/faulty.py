"""Small models with planted faults, as factories."""

import os
import time

import torch
from torch import nn


class Plain(nn.Module):
    """A balanced stack of aligned convs."""

    def __init__(self, depth=2, width=16):
        super().__init__()
        self.convs = nn.Sequential(*(nn.Conv2d(width, width, 3, padding=1) for _ in range(depth)))

    def forward(self, x):
        return self.convs(x)


class Branches(Plain):
    def forward(self, x):
        return self.convs(x) if x.sum() > 0 else -self.convs(x)


class Overflows(Plain):
    def forward(self, x):
        return self.convs(x) * 300 * 900 / 270_000


class NotFinite(Plain):
    def forward(self, x):
        return self.convs(x).log()


class Deaf(Plain):
    def forward(self, x):
        return self.convs(x * 1e-9)


class Hangs(Plain):
    def forward(self, x):
        if x.sum().item() is not None:
            time.sleep(600)


class Dies(Plain):
    def forward(self, x):
        if x.sum().item() is not None:
            os._exit(1)


class Custom(Plain):
    def forward(self, x):
        return torch.ops.faulty.mystery(self.convs(x))


def custom():
    if not hasattr(torch.ops.faulty, "mystery"):

        @torch.library.custom_op("faulty::mystery", mutates_args=())
        def mystery(x: torch.Tensor) -> torch.Tensor:
            return x @ x

    return Custom()


class Inception(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.after = (nn.Conv2d(16, 16, 3, padding=1) for _ in range(2))
        self.branches = nn.ModuleList(
            [
                nn.Conv2d(16, 16, 1),
                nn.Sequential(nn.Conv2d(16, 16, 1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1)),
                nn.Sequential(nn.MaxPool2d(3, 1, 1), nn.Conv2d(16, 16, 1)),
            ]
        )

    def forward(self, x):
        x = self.stem(x).relu()
        return self.after(sum(branch(x) for branch in self.branches))
