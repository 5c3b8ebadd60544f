"""The finished units of a sweep, one file each. None is ever changed or removed."""

import time
from collections.abc import Sequence
from pathlib import Path

from effprobe.errors import CannotRun, NewerFormat, UsageError
from effprobe.report.folder import write_progress
from effprobe.report.sweep import PARTS, Measured
from effprobe.report.vetting import Vetting
from effprobe.results.storage import FORMAT_VERSION, read_document, validated
from effprobe.results.target import Record

# Of a time in nanoseconds.
_DIGITS = 19


class Part(Record):
    format_version: int = FORMAT_VERSION
    names: dict[str, str]
    """By key: the model whose rows stand for it, or nothing where the whole result does."""
    node: str | None
    """Ray's id for it, which is no host's name."""
    result: Measured

    def done(self) -> list[str]:
        """What could not run, or was undecided, is tried again in the next run."""
        if isinstance(self.result, Vetting):
            return list(self.names) if self.result.verdict in ("pass", "fail") else []
        failed = {row.name for row in self.result.rows if row.failure}
        return [key for key, name in self.names.items() if not (name in failed if name else failed)]


class Parts:
    """It holds no result in memory, only where the latest for each key is."""

    def __init__(self, out: Path, *, afresh: bool) -> None:
        self._folder = out / PARTS
        self.paths: dict[str, Path] = {}
        self.done: set[str] = set()
        self.damaged = 0
        for path in [] if afresh else sorted(self._folder.glob("[0-9]" * _DIGITS + ".json")):
            try:
                self._note(self.read(path), path)
            except NewerFormat:
                raise
            except UsageError:
                self.damaged += 1

    @staticmethod
    def read(path: Path) -> Part:
        return validated(read_document(path, "part of a sweep"), Part, path)

    def add(self, part: Part) -> None:
        path = self._folder / f"{time.time_ns()}.json"
        try:
            write_progress(path, part.model_dump_json().encode())
        except CannotRun as error:
            raise CannotRun(f"{error} Earlier parts are kept.") from None
        self._note(part, path)

    def forget(self, keys: Sequence[str]) -> None:
        """For this run. Their files stay."""
        self.done.difference_update(keys)
        for key in keys:
            self.paths.pop(key, None)

    def _note(self, part: Part, path: Path) -> None:
        self.paths |= dict.fromkeys(part.names, path)
        self.done.difference_update(part.names)
        self.done.update(part.done())
