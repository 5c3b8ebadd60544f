"""What a search has done so far, saved as it goes so that the same command can take it up."""

import contextlib
from pathlib import Path
from time import monotonic

from effprobe.errors import CannotRun
from effprobe.results.search import Candidate
from effprobe.results.storage import write_atomically
from effprobe.results.target import Record

_LEAST_PAUSE_S = 1.0
_PAUSE_OVER_WRITING = 20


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
        self._due = 0.0

    def read(self) -> Draw | None:
        with contextlib.suppress(OSError, ValueError):  # then the search starts again
            return Draw.model_validate_json(self._path.read_bytes())
        return None

    def write(self, draw: Draw, *, if_due: bool = False) -> None:
        if if_due and monotonic() < self._due:
            return
        began = monotonic()
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self._path, draw.model_dump_json().encode())
        except OSError as error:
            raise CannotRun(f"Cannot write to {self._path.parent}: {error.strerror}.") from None
        self._due = began + max(_PAUSE_OVER_WRITING * (monotonic() - began), _LEAST_PAUSE_S)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)
