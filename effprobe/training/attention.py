"""Attention transfer, in the form of the BlockSwap authors' code, which beta = 1000 belongs to."""

import contextlib
import re
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from effprobe.errors import UsageError

# The stages of the built-in networks, and of torchvision's and timm's ResNets.
_STAGE = re.compile(r"(stage|layer)[0-9]+|(stages|blocks)\.[0-9]+")
# Beta was tuned for the three stages of a wide ResNet.
_TUNED_STAGES = 3


def attention_map(activations: Tensor) -> Tensor:
    return nn.functional.normalize(activations.float().square().mean(1).flatten(1))


def attention_loss(student: Sequence[Tensor], teacher: Sequence[Tensor], beta: float) -> Tensor:
    """From the maps of each stage."""
    errors = [
        (ours - theirs).square().mean() for ours, theirs in zip(student, teacher, strict=True)
    ]
    return _TUNED_STAGES * beta * torch.stack(errors).mean()


@contextlib.contextmanager
def watching(module: nn.Module) -> Iterator[list[Tensor]]:
    """Yields a list that receives the map after each stage that runs."""
    maps: list[Tensor] = []

    def note(stage: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and output.dim() == 4:
            maps.append(attention_map(output))

    with contextlib.ExitStack() as hooks:
        for name, each in module.named_modules():
            if _STAGE.fullmatch(name):
                hooks.enter_context(each.register_forward_hook(note))
        yield maps


def require_like_stages(student: nn.Module, teacher: nn.Module, example: Tensor) -> None:
    pixels = []
    for module in (student, teacher):
        with watching(module.eval()) as maps, torch.no_grad():
            module(example)
        pixels.append([each.shape[1] for each in maps])
    if not pixels[0] or pixels[0] != pixels[1]:
        raise UsageError(
            "Attention transfer needs stages whose maps have the same sizes. In pixels, the "
            f"student's are {pixels[0] or 'unknown'} and the teacher's {pixels[1] or 'unknown'}."
        )
