"""Tells what a model file is by its content, without loading it."""

import enum
import os
import zipfile
from pathlib import Path

from effprobe.errors import UsageError


class FileKind(enum.Enum):
    ONNX = "an ONNX model"
    SAFETENSORS = "a safetensors file"
    PICKLE = "a pickle"
    EXPORTED = "an exported program"
    TORCHSCRIPT = "a TorchScript archive"
    CANDIDATE = "a BlockSwap candidate"


_OTHER_FORMATS = {b"GGUF": "GGUF", b"\x89HDF": "HDF5", b"TFL3": "TensorFlow Lite", b"ORTM": "ORT"}


def file_named(model: object) -> Path | None:
    """If a MODEL is a file."""
    path = os.path.expanduser(model) if isinstance(model, str | os.PathLike) else ""  # noqa: PTH111
    # Path.is_file raises on a long list of blocks.
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113


def kind_of(path: Path) -> FileKind:
    """A file that is nothing else is taken for ONNX, which has no signature."""
    try:
        with path.open("rb") as file:
            head = file.read(512)
    except IsADirectoryError:
        hint = f" For a transformers model, write hf:{path}" * (path / "config.json").exists()
        raise UsageError(f"{path} is a folder, not a model file.{hint}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        raise UsageError(f"{path} is empty. Export or download it again.")
    if text.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, not the file. Fetch it: git lfs pull")
    if text.startswith((b"<!doctype", b"<html", b"<?xml", b"<head", b"<body")):
        raise UsageError(f"{path} is an HTML page, not a model. Download it from the raw link.")
    if head.startswith(b"PK\x03\x04"):
        return _kind_of_archive(path)
    if head[4:9] == b"\0\0\0\0{":
        return FileKind.SAFETENSORS
    if text.startswith(b"{"):
        return FileKind.CANDIDATE
    if head.startswith(b"\x80"):
        return FileKind.PICKLE
    if other := _OTHER_FORMATS.get(head[:4]) or _OTHER_FORMATS.get(head[4:8]):
        raise UsageError(f"{path} is in the {other} format. Export the model to ONNX.")
    return FileKind.ONNX


def cut_short(path: Path) -> UsageError:
    return UsageError(f"{path} is cut short or damaged. Export or download it again.")


def _kind_of_archive(path: Path) -> FileKind:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        raise cut_short(path) from None
    if names & {"archive_format", "serialized_exported_program.json"}:
        return FileKind.EXPORTED
    if "constants.pkl" in names:
        return FileKind.TORCHSCRIPT
    if "data.pkl" in names:
        return FileKind.PICKLE
    raise UsageError(f"{path} is a zip archive with no PyTorch model in it. Unpack it first.")
