"""The student and the teacher of a training run."""

import os
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from effprobe.backends.cache import digest, file_digest
from effprobe.errors import UsageError, described
from effprobe.models.checkpoint import Checkpoint
from effprobe.models.files import FileKind, kind_of
from effprobe.models.inputs import image_side
from effprobe.models.network import results_in
from effprobe.models.reference import OnnxModel, resolve
from effprobe.training.attention import require_like_stages
from effprobe.training.images import Data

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
    """Changes with the shapes of its weights, and with any file that they came from."""


@dataclass(frozen=True)
class Teacher:
    name: str
    module: nn.Module
    statistics: tuple[list[float], list[float]]
    fingerprint: str


def student_of(
    model: object, inputs: object, data: Data, seed: int, weights: Path | None, *, trust: bool
) -> Student:
    source, needed = resolve(model, weights=weights, trust=trust), len(data.class_names)
    if isinstance(source, OnnxModel):
        raise UsageError(f"{source.name} is an ONNX file, which cannot be trained.")
    reference = source.architecture.reference if source.architecture else None
    reference = source.name if source.library in _ZOOS else reference
    file = Path(model).expanduser() if isinstance(model, str | os.PathLike) else Path()
    file_is_model = os.path.isfile(file)  # noqa: PTH113 - Path.is_file raises on a long name
    if reference:
        source = resolve(model, weights=weights, classes=needed, trust=trust)
        assert not isinstance(source, OnnxModel)
    elif file_is_model and (earlier := _checkpoint(file)):
        reference = earlier.model
    network, settled = source.build(seed).fed(inputs, None)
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
    files = [file_digest(x) for x in (file_is_model and file, weights) if x]
    shapes = [(name, *x.shape) for name, x in network.module.named_parameters()]
    return Student(source.name, network.module, reference, size, classes, digest(files, shapes))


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
