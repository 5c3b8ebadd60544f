"""The IDX files of MNIST and its relatives."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.data.images import Data, Split
from effprobe.errors import UsageError
from effprobe.models.memory import require_memory

_NAME = re.compile(r"(train|t10k|test)[-_.](images|labels)[-_.]idx[13][-_.]ubyte(\.gz)?$")
_UNSIGNED_BYTES = b"\0\0\x08"


def holds(files: Sequence[Path]) -> bool:
    return any(_NAME.search(file.name.lower()) for file in files)


def read(folder: Path, files: Sequence[Path]) -> Data:
    found: dict[tuple[str, str], Path] = {}
    prefixes = set()
    for file in files:
        if match := _NAME.search(file.name.lower()):
            found.setdefault((match[1].replace("t10k", "test"), match[2]), file)
            prefixes.add(file.name[: match.start()].strip("-_"))
    if len(prefixes) > 1:
        raise UsageError(
            f"{folder} holds several data sets: "
            f"{', '.join(sorted(x or 'mnist' for x in prefixes))}. Give each a folder."
        )
    train, test = (_split(folder, found, part) for part in ("train", "test"))
    classes = int(max(train.labels.max(), test.labels.max())) + 1
    name = folder.resolve().parent.name if folder.name == "raw" else folder.resolve().name
    return Data(name, [str(number) for number in range(classes)], train, test)


def _split(folder: Path, found: dict[tuple[str, str], Path], part: str) -> Split:
    for kind in ("images", "labels"):
        if (part, kind) not in found:
            raise UsageError(f"{folder} lacks the IDX file of the {part} {kind}.")
    images, labels = _array(found[part, "images"], 3), _array(found[part, "labels"], 1)
    if len(images) != len(labels):
        raise UsageError(f"{folder} has {len(images):,} {part} images and {len(labels):,} labels.")
    return Split(images[..., None], labels.astype(np.int64))


def _array(path: Path, axes: int) -> NDArray[Any]:
    # Browsers unpack a download and leave its name as it was.
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            magic, *shape = struct.unpack(f">4s{axes}I", file.read(4 + 4 * axes))
            if magic != _UNSIGNED_BYTES + bytes([axes]) or not all(shape):
                raise UsageError(f"{path} is not an IDX file of bytes with {axes} axes.")
            require_memory(math.prod(shape), path.name, "")
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
        except (struct.error, EOFError, ValueError, zlib.error, gzip.BadGzipFile):
            raise UsageError(f"{path} is cut short or damaged. Download it again.") from None
