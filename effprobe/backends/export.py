"""Models as ONNX files, exported once and cached."""

import functools
import hashlib
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import platformdirs

from effprobe.errors import CannotRun
from effprobe.models.base import Model
from effprobe.results.target import Target

# The first opset whose Conv takes bf16.
OPSET = 22

_GRAPH = "model.onnx"
_CHECKSUM = "checksum"


def cache_folder() -> Path:
    return Path(os.environ.get("EFFPROBE_CACHE") or platformdirs.user_cache_dir("effprobe"))


def check_cache() -> None:
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache_folder()).close()
    except OSError as error:
        raise CannotRun(
            f"The cache of exported graphs cannot be written ({error.strerror}). "
            "Set EFFPROBE_CACHE to a folder that can."
        ) from None


def graph_path(model: Model, target: Target, seed: int) -> Path:
    """Where the export lives. The folder's name is a hash of all that affects the graph."""
    facts = (model.fingerprint(), model.input_shape(target.batch), target.precision, seed)
    key = hashlib.sha256(repr((facts, _toolchain())).encode()).hexdigest()[:32]
    return cache_folder() / "onnx" / key / _GRAPH


def ensure_exported(model: Model, target: Target, seed: int) -> None:
    """Export the model unless a whole copy is in the cache."""
    entry = graph_path(model, target, seed).parent
    if _is_whole(entry):
        return
    program = _export(model, target, seed)
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix="partial-") as scratch:
        fresh = Path(scratch, "entry")
        fresh.mkdir()
        program.save(fresh / _GRAPH)  # with the weights in a second file, past 2 GB
        (fresh / _CHECKSUM).write_bytes(_checksum(fresh))
        if not _is_whole(entry):  # another run may have been quicker
            shutil.rmtree(entry, ignore_errors=True)
            fresh.rename(entry)


def _export(model: Model, target: Target, seed: int) -> Any:
    import torch

    from effprobe.backends.tensors import blank_input, module_for

    return torch.onnx.export(
        module_for(model, target, seed),
        (blank_input(model, target, "cpu"),),
        opset_version=OPSET,
        verbose=False,
    )


@functools.cache
def _toolchain() -> tuple[str, ...]:
    versions = (version(package) for package in ("torch", "onnx", "onnxscript", "onnx-ir"))
    return (*versions, Path(__file__).read_text(encoding="utf-8"))


def _checksum(entry: Path) -> bytes:
    digests = []
    for path in sorted(entry.glob(f"{_GRAPH}*")):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return b"".join(digests)


def _is_whole(entry: Path) -> bool:
    recorded = entry / _CHECKSUM
    exists = recorded.exists() and (entry / _GRAPH).exists()
    return exists and recorded.read_bytes() == _checksum(entry)
