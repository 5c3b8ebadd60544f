"""Reading a saved run, and writing files so that a reader never sees half of one."""

import json
import os
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from effprobe.errors import UsageError
from effprobe.results.records import FORMAT_VERSION, Run

RESULT_FILE = "result.json"

AnyRun = TypeVar("AnyRun", bound=Run)


def read_run(path: Path, kind: type[AnyRun]) -> AnyRun:
    """Load a result file, or the one in a folder."""
    if path.is_dir():
        path = path / RESULT_FILE
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged or is not JSON: {error}.") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise UsageError(f"{path} is not an effprobe result.")
    if version > FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer effprobe. Upgrade to open it.")
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UsageError(f"{path} is damaged at {place}: {first['msg']}.") from None


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
