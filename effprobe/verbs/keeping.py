"""Saves a result so that minutes of measuring are never lost, however the run ends."""

import contextlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Generic, Self, TypeVar

from effprobe.backends.cache import cache_folder
from effprobe.errors import CannotRun, EffprobeError, NotSaved
from effprobe.report.comparison import Comparison
from effprobe.report.folder import OutputFolder, write_progress
from effprobe.report.profile import Profile
from effprobe.report.result import Interrupted, Result
from effprobe.report.search import Search
from effprobe.report.vetting import Vetting
from effprobe.results.storage import DRAFT_PREFIX, RESULT_FILE
from effprobe.timing.engine import Engine

AnyPath = str | PathLike[str]
Timed = TypeVar("Timed", bound=Result | Comparison | Profile | Search | Vetting)


class Stopwatch:
    def __init__(self) -> None:
        self.started, self._began = datetime.now(UTC), monotonic()

    @property
    def elapsed_s(self) -> float:
        return monotonic() - self._began


class Keeper(Generic[Timed]):
    """Use as a context manager, around the engine: it saves after the workers have ended."""

    def __init__(
        self, out: AnyPath | None, names: Iterable[str], *, overwrite: bool, reads: object = ()
    ) -> None:
        self.folder = None
        if out is not None:
            self.folder = OutputFolder(out, names, overwrite=overwrite, reads=reads).claimed()
        self._stamp = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
        self._so_far: Callable[[], Timed] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, cause: BaseException | None, trace: object) -> None:
        if cause is None or self._so_far is None:
            return
        result = self._stopped()
        if not (isinstance(cause, KeyboardInterrupt) or any(x.latency_ms for x in result.rows)):
            return
        # Part of a result never replaces a whole one.
        is_free = self.folder and not self.folder.holds_result
        place = self._save(result, self.folder if self.folder and is_free else self._spare(result))
        if isinstance(cause, KeyboardInterrupt):
            raise Interrupted(result, place) from None
        if isinstance(cause, CannotRun):
            raise CannotRun(f"{cause} What was finished is saved in {place}.") from None

    def follow(self, engine: Engine, so_far: Callable[[], Timed]) -> None:
        """From now on there is work to lose. `so_far` makes a result of it at any moment."""
        self._so_far = so_far
        if self.folder:
            engine.on_finished_work = lambda: self._write_draft(self._stopped())

    def keep(self, result: Timed) -> Timed:
        if self.folder:
            if self.folder.holds_result:  # which stays until all the new files are drawn
                self._write_draft(result)
            self._save(result, self.folder)
        return result

    def _stopped(self) -> Timed:
        assert self._so_far
        return self._so_far().model_copy(update={"interrupted": True})  # type: ignore[return-value]

    def _save(self, result: Timed, folder: OutputFolder) -> Path:
        try:
            # Ctrl-C reaches only the main thread, so the files are completed all the same.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(result._save_in, folder).result()
        except KeyboardInterrupt:
            raise Interrupted(result, folder.path) from None
        except EffprobeError as error:
            raise NotSaved(f"{error} {self._rescue(result)}", result) from None
        if self.folder:
            self._draft(self.folder).unlink(missing_ok=True)
        return folder.path

    def _rescue(self, result: Timed) -> str:
        """Returns a sentence on where the result is."""
        spare = self._spare(result)
        with contextlib.suppress(EffprobeError):
            result._save_in(spare)
        if (spare.path / RESULT_FILE).is_file():
            return f"The result is in {spare.path} instead."
        with contextlib.suppress(OSError):
            spare.path.rmdir()
        return "There is no room for the result in the cache folder either."

    def _spare(self, result: Timed) -> OutputFolder:
        path = cache_folder() / "results" / f"{result.verb}-{self._stamp}"
        return OutputFolder(path, result._file_names(), overwrite=True)

    def _write_draft(self, result: Timed) -> None:
        """A kill leaves no time to save, so it leaves this."""
        assert self.folder
        with contextlib.suppress(CannotRun):  # there may be room again by the end
            write_progress(self._draft(self.folder), result.model_dump_json().encode())

    def _draft(self, folder: OutputFolder) -> Path:
        return folder.path / f"{DRAFT_PREFIX}{self._stamp}.json"
