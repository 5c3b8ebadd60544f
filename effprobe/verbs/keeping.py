"""Saves a result so that minutes of measuring are never lost, however the run ended."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from time import monotonic

from effprobe.backends.cache import cache_folder
from effprobe.errors import CannotRun, EffprobeError
from effprobe.report.comparison import Comparison
from effprobe.report.profile import Profile
from effprobe.report.result import Interrupted, Result
from effprobe.report.search import Search
from effprobe.report.vetting import Vetting
from effprobe.results.storage import RESULT_FILE

AnyPath = str | PathLike[str]


class Stopwatch:
    def __init__(self) -> None:
        self.started, self._began = datetime.now(UTC), monotonic()

    @property
    def elapsed_s(self) -> float:
        return monotonic() - self._began


def keep(
    result: Result | Comparison | Profile | Search | Vetting,
    destination: Path | None,
    *,
    overwrite: bool,
    stopped_by: KeyboardInterrupt | CannotRun | None,
) -> None:
    """Raises what stopped the run or the saving, with the place where the result went."""
    spare = cache_folder() / "results" / f"{result.verb}-{result.started:%Y%m%d-%H%M%S-%f}"
    # Part of a result never replaces a whole one.
    if stopped_by and (destination is None or (destination / RESULT_FILE).exists()):
        destination = spare
    if destination is None:
        return
    try:
        # Ctrl-C reaches only the main thread, so the files are completed all the same.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(result.save, destination, overwrite=overwrite).result()
    except KeyboardInterrupt as cause:
        stopped_by = cause
    except EffprobeError as error:
        result.save(spare)
        raise type(error)(f"{error} The result is in {spare} instead.") from None
    if isinstance(stopped_by, CannotRun):
        raise CannotRun(f"{stopped_by} What was finished is saved in {destination}.")
    if stopped_by:
        raise Interrupted(result, destination) from None
