"""What a search has done so far, saved as it goes so that the same command can take it up."""

import contextlib
from pathlib import Path

from effprobe.pacing import Pacer
from effprobe.report.folder import write_progress
from effprobe.results.search import Candidate
from effprobe.results.target import Record


class Draw(Record):
    """The networks of a search. A latency budget's depend on timings, so they must be kept."""

    teacher_ms: float
    teacher: Candidate
    candidates: list[Candidate]
    single_block: list[Candidate]
    pool: list[str]
    notices: list[str]


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._pacer = Pacer()

    def read(self) -> Draw | None:
        with contextlib.suppress(OSError, ValueError):  # then the search starts again
            return Draw.model_validate_json(self._path.read_bytes())
        return None

    def write(self, draw: Draw, *, if_due: bool = False) -> None:
        if self._pacer.is_due() or not if_due:
            with self._pacer.timed():
                write_progress(self._path, draw.model_dump_json().encode())

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
