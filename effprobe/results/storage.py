"""Reading a saved result, and writing files so that a reader never sees half of one."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from effprobe.errors import NewerFormat, UsageError

FORMAT_VERSION = 1
RESULT_FILE = "result.json"
DRAFT_PREFIX = "unfinished-result-"

_MOST_BYTES = 10**9

Saved = TypeVar("Saved")


def read_document(path: Path, what: str = "result") -> dict[str, Any]:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UsageError(f"{path} is over {_MOST_BYTES // 10**9} GB, which is the limit.")
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged or is not JSON: {error}.") from None
    return versioned(document, path, what)


def versioned(document: object, path: Path, what: str) -> dict[str, Any]:
    if not isinstance(document, dict) or not isinstance(document.get("format_version"), int):
        raise UsageError(f"{path} is not an effprobe {what}.")
    if document["format_version"] > FORMAT_VERSION:
        raise NewerFormat(f"{path} was written by a newer effprobe. Upgrade to open it.")
    return document


def validated(document: dict[str, Any], kind: type[Saved], path: Path) -> Saved:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(kind).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path} is damaged at {place}: {first['msg']}.") from None


def remove_leftovers(folder: Path) -> None:
    """Of writes whose process was killed."""
    for partial in folder.glob(".effprobe-*.partial"):
        import psutil

        pid = partial.name.split("-")[1]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def staged(path: Path, content: bytes) -> Iterator[Path]:
    """The content in a hidden file beside the path, ready to take its place."""
    partial = path.with_name(f".effprobe-{os.getpid()}-{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with staged(path, content) as partial:
        partial.replace(path)
