"""The record, in an output folder, of the files that effprobe wrote there."""

import contextlib
import hashlib
import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from effprobe.errors import UsageError
from effprobe.results.storage import RESULT_FILE, write_atomically

MANIFEST = ".effprobe-files.json"
CHECKPOINT, WINNER = "checkpoint.pt", "winner.json"

_RESULT_START = re.compile(rb'\{"format_version": ?[0-9]+, ?"verb"')


@dataclass
class Manifest:
    files: dict[str, list[str]] = field(default_factory=dict)
    """The checksum of each. One that is about to be replaced has the next checksum too."""
    place_in_sweep: str | None = None
    """If a sweep wrote them: the folder's path from the sweep's own, which is "."."""

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        with contextlib.suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            stored = json.loads((folder / MANIFEST).read_bytes())
            # A folder may come from anyone, and a name must not lead out of it.
            files = {x: list(sums) for x, sums in stored["files"].items() if Path(x).name == x}
            return cls(files, stored["place_in_sweep"])
        return None

    @classmethod
    def of_whole_result(cls, folder: Path) -> Self:
        """Release 0.1 kept no record. If one of its results is there whole, the files are its."""
        if not (folder / RESULT_FILE).is_file():
            return cls()
        from effprobe.report.loading import load
        from effprobe.report.training import Training

        with contextlib.suppress(UsageError, OSError):
            result = load(folder)
            names = list(result._file_names())
            if isinstance(result, Training) and (folder / CHECKPOINT).is_file():
                names.append(CHECKPOINT)
            page = (folder / "report.html").read_bytes()
            if b"effprobe" in page and MANIFEST.encode() not in page:  # later pages name it
                return cls({name: [checksum_of(folder / name)] for name in names})
        return cls()

    def write(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, json.dumps(asdict(self)).encode())

    def covers(self, path: Path) -> bool:
        """A file that someone has changed is theirs. A result that was cut short is still ours."""
        if path.is_symlink() or not path.is_file():
            return False
        if path.name == RESULT_FILE:
            with path.open("rb") as file:
                start = file.read(100)
            is_stub = path.name in self.files and b'{"format_version":1,"verb"'.startswith(start)
            if is_stub or _RESULT_START.match(start):
                return True
        return path.name in self.files and checksum_of(path) in self.files[path.name]


def checksum_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
