"""Makes an untrained network behave like a trained one, for timing and for checking outputs.

Fresh weights give outputs that vanish, overflow or ignore the input, and exporters drop the
additions of zero and merge the equal tensors that a trained network does not have.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from effprobe.models.inputs import Input
from effprobe.models.network import Network

Statistics = dict[str, tuple[Any, Any]]
"""Each BatchNorm's mean and variance, as arrays."""

_NOISE = 0.02
# What a residual branch is scaled by, where a fresh network all but turns it off.
_OPEN_BRANCH = 0.25


@torch.no_grad()
def vary_constant_weights(module: nn.Module, seed: int) -> None:
    generator = torch.Generator().manual_seed(seed)
    for name, weight in module.named_parameters():
        flat = weight.flatten()
        if not weight.is_floating_point() or not len(flat) or (flat[:64] != flat[0]).any():
            continue
        is_scale = weight.numel() in weight.shape and "bias" not in name and "token" not in name
        if is_scale and abs(flat[0]) < _NOISE:
            weight.fill_(_OPEN_BRANCH)
        weight.add_(torch.randn(weight.shape, generator=generator), alpha=_NOISE)


@torch.no_grad()
def measure_statistics(network: Network, inputs: list[Input], seed: int) -> Statistics:
    """One pass in training mode through the BatchNorms that have never seen data."""
    fresh = {name: each for name, each in network.module.named_modules() if _is_fresh(each)}
    if not fresh:
        return {}
    for norm in fresh.values():
        norm.training, norm.momentum = True, 1.0
    args, kwargs = network.arguments(inputs, seed, blank=False)
    network.module(*args, **kwargs)
    return {
        name: tuple(each.float().numpy() for each in (norm.running_mean, norm.running_var))
        for name, norm in fresh.items()
    }


def set_statistics(module: nn.Module, statistics: Statistics) -> None:
    for name, (mean, variance) in statistics.items():
        norm: Any = module.get_submodule(name)
        norm.running_mean.copy_(torch.from_numpy(mean))
        norm.running_var.copy_(torch.from_numpy(variance))


def _is_fresh(module: Any) -> bool:
    if not isinstance(module, _BatchNorm) or module.running_var is None:
        return False
    return not module.num_batches_tracked and bool((module.running_var == 1).all())
