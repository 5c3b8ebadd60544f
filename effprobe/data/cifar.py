"""CIFAR-10 and CIFAR-100, in their Python and their binary version."""

import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from effprobe.data.images import Data, Split
from effprobe.errors import UsageError, first_line

_TEN = re.compile(r"(?:data_batch_[1-5]|(test)_batch)(\.bin)?")
_HUNDRED = re.compile(r"(?:train|(test))(\.bin)?")
_IMAGE_BYTES = 3 * 32 * 32

# All that a pickle of arrays needs. Any other name could run code.
_HARMLESS = re.compile(
    r"numpy (ndarray|dtype)|_codecs encode"
    r"|numpy\._?core\.(multiarray (_reconstruct|scalar)|numeric _frombuffer)"
)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not _HARMLESS.fullmatch(f"{module} {name}"):
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which could run code")
        return super().find_class(module.replace("numpy.core", "numpy._core"), name)


def holds(files: Sequence[Path]) -> bool:
    return any(_TEN.fullmatch(x.name) or _HUNDRED.fullmatch(x.name) for x in files)


def read(folder: Path, files: Sequence[Path]) -> Data:
    classes = 10 if any(_TEN.fullmatch(file.name) for file in files) else 100
    pattern = _TEN if classes == 10 else _HUNDRED
    parts: dict[str, dict[str, Path]] = {"train": {}, "test": {}}
    for file in files:
        if match := pattern.fullmatch(file.name):
            parts[match[1] or "train"][file.stem] = file
    splits = []
    for part, own in parts.items():
        if not own:
            raise UsageError(f"{folder} lacks CIFAR-{classes}'s {part} images.")
        images, labels = zip(*(_batch(file, classes) for file in own.values()), strict=True)
        splits.append(Split(np.concatenate(images), np.concatenate(labels)))
    found = len(parts["train"])
    remark = f"Only {found} of CIFAR-10's 5 training files are there." * (
        classes == 10 and found < 5
    )
    names = [str(number) for number in range(classes)]
    return Data(f"CIFAR-{classes}", names, splits[0], splits[1], remark or None)


def _batch(path: Path, classes: int) -> tuple[Any, Any]:
    try:
        if path.suffix == ".bin":
            label_bytes = 1 if classes == 10 else 2  # the coarse label comes first
            records = np.fromfile(path, np.uint8).reshape(-1, label_bytes + _IMAGE_BYTES)
            rows, labels = records[:, label_bytes:], records[:, label_bytes - 1]
        else:
            with path.open("rb") as file:
                loaded = _ArraysOnly(file, encoding="latin1").load()
            batch = {k.decode() if isinstance(k, bytes) else k: x for k, x in loaded.items()}
            rows, labels = batch["data"], batch["labels" if classes == 10 else "fine_labels"]
        labels = np.asarray(labels, np.int64)
        if not 0 <= labels.min() <= labels.max() < classes:
            raise ValueError(f"its labels are not from 0 to {classes - 1}")
        images = np.asarray(rows, np.uint8).reshape(len(labels), 3, 32, 32)
    except (
        pickle.UnpicklingError,
        EOFError,
        ValueError,
        KeyError,
        AttributeError,
        TypeError,
    ) as error:
        raise UsageError(f"{path} is damaged, or is no CIFAR file: {first_line(error)}") from None
    return images.transpose(0, 2, 3, 1), labels
