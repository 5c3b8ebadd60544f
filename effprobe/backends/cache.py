"""The folder that keeps exports and measurements of this machine between runs."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

from effprobe.errors import CannotRun
from effprobe.results.storage import write_atomically
from effprobe.results.target import Record

Kept = TypeVar("Kept", bound=Record)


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


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered(
    topic: str, key: str, kind: type[Kept], measure: Callable[[], Kept], *, again: bool
) -> Kept:
    """A damaged entry is measured again, and one that cannot be written is merely not kept."""
    path = cache_folder() / topic / f"{key}.json"
    if not again:
        with contextlib.suppress(OSError, ValueError):
            return kind.model_validate_json(path.read_bytes())
    found = measure()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, found.model_dump_json().encode())
    return found
