"""The student and the teacher of a training run."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import torch
from torch import nn

from effprobe.backends.cache import digest, file_digest
from effprobe.cost.pytorch.counter import count
from effprobe.data.images import Data
from effprobe.errors import UsageError, described
from effprobe.models.checkpoint import Checkpoint
from effprobe.models.files import FileKind, file_named, kind_of
from effprobe.models.inputs import image_side
from effprobe.models.network import results_in
from effprobe.models.reference import OnnxModel, TorchModel, named_in, resolve, weights_word
from effprobe.models.weights import load_state, load_weights
from effprobe.training.attention import require_like_stages

_ZOOS = ("torchvision", "timm")


@dataclass(frozen=True)
class Student:
    name: str
    module: nn.Module
    reference: str | None
    """The MODEL that builds it again without the user's code."""
    size: int
    classes: int
    start: str
    """Changes with the operators that it runs, and with any file that its weights came from."""
    statistics: tuple[list[float], list[float]] | None
    """What it was trained with before."""
    remark: str | None


@dataclass(frozen=True)
class Teacher:
    name: str
    module: nn.Module
    statistics: tuple[list[float], list[float]]
    fingerprint: str


def student_of(
    model: object, inputs: object, data: Data, seed: int, weights: Path | None, *, trust: bool
) -> Student:
    source, needed = resolve(model, trust=trust), len(data.class_names)
    if isinstance(source, OnnxModel):
        raise UsageError(f"{source.name} is an ONNX file, which cannot be trained.")
    name, file = source.name, file_named(model)
    published = None
    if word := weights_word(weights):
        named = cast(TorchModel, resolve(model, weights=word, trust=trust))
        published = named.build(seed).module.state_dict() if named.pretrained else None
        weights = None
    earlier = _checkpoint(file) if file else None
    if file and earlier and earlier.model:
        source = named_in(earlier.model_copy(update={"classes": needed}), file)
        inputs, weights = inputs or (1, 3, earlier.size, earlier.size), weights or file
    elif source.architecture or source.library in _ZOOS:
        source = cast(TorchModel, resolve(model, classes=needed, trust=trust))
    reference = source.architecture.reference if source.architecture else None
    reference = source.name if source.library in _ZOOS else reference
    network, settled = source.build(seed).fed(inputs, None)
    new_head = bool(weights and load_weights(network.module, weights, trust=trust, classes=needed))
    if published:
        new_head = load_state(network.module, published, Path(name), needed)
    size = image_side(settled.inputs)
    try:
        with torch.no_grad():
            device = next(network.module.parameters()).device
            (_, classes) = results_in(network.module.eval()(_example(size).to(device)))[0].shape
    except Exception as error:
        raise UsageError(
            f"{source.name} does not classify images of {size} pixels: {described(error)}"
        ) from None
    if classes < needed:
        raise UsageError(f"{source.name} has {classes} outputs, and the data {needed} classes.")
    origin = _checkpoint(weights) if weights else None
    work = [x[:5] for x in count(network, settled.inputs, seed).operators()]
    return Student(
        name,
        network.module,
        reference,
        size,
        classes,
        start=digest(
            [file_digest(x) for x in (file, weights) if x] + ([word] if published else []), work
        ),
        statistics=(origin.mean, origin.std) if origin else None,
        remark=f"The classifier is new, for the data's {needed} classes." if new_head else None,
    )


def teacher_of(path: Path, student: Student) -> Teacher:
    checkpoint = _checkpoint(path)
    if checkpoint is None or checkpoint.model is None:
        raise UsageError(
            f"--teacher takes a checkpoint that effprobe train wrote for a built-in, torchvision "
            f"or timm model, and {path} is none."
        )
    if checkpoint.size != student.size:
        raise UsageError(
            f"The teacher learnt from images of {checkpoint.size} pixels, and the student takes "
            f"{student.size}. Add --input 1x3x{checkpoint.size}x{checkpoint.size}."
        )
    source = resolve(path)
    assert not isinstance(source, OnnxModel)
    module = source.build(0).module.requires_grad_(False)
    require_like_stages(student.module.cpu(), module, _example(student.size))
    return Teacher(checkpoint.model, module, (checkpoint.mean, checkpoint.std), file_digest(path))


def _checkpoint(path: Path) -> Checkpoint | None:
    return Checkpoint.read(path) if kind_of(path) is FileKind.PICKLE else None


def _example(size: int) -> torch.Tensor:
    return torch.zeros(2, 3, size, size)
