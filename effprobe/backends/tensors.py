"""Models and inputs as torch objects in a target's precision."""

import math

import torch
from torch import Tensor, nn

from effprobe.models.base import Model, input_pattern
from effprobe.results.target import DTYPE_NAMES, Target


def dtype_of(target: Target) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, DTYPE_NAMES[target.precision])
    return dtype


def module_for(model: Model, target: Target, seed: int) -> nn.Module:
    """The module on the CPU."""
    torch.set_num_threads(target.threads)
    return model.module(seed).to(dtype_of(target))


def blank_input(model: Model, target: Target, device: str) -> Tensor:
    """An input for tracing, whose memory is never touched."""
    return torch.empty(model.input_shape(target.batch), dtype=dtype_of(target), device=device)


def filled_input(model: Model, target: Target, seed: int) -> Tensor:
    """The input on the target's device."""
    shape = model.input_shape(target.batch)
    pattern = torch.from_numpy(input_pattern(seed)).to(target.device, dtype_of(target))
    count = math.prod(shape)
    return pattern.repeat(math.ceil(count / len(pattern)))[:count].view(shape)
