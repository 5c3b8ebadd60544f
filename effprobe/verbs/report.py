"""`effprobe.report`: draw saved results again, set them side by side, or draw a history."""

import shlex
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from effprobe.comparison.accuracy import read_scores
from effprobe.errors import UsageError
from effprobe.report.comparison import Comparison
from effprobe.report.folder import OutputFolder
from effprobe.report.history import History
from effprobe.report.loading import Saved, load, result_file
from effprobe.report.result import Result
from effprobe.report.side_by_side import SideBySide
from effprobe.report.vetting import Vetting
from effprobe.results.privacy import shareable_path
from effprobe.results.storage import RESULT_FILE

Given = str | PathLike[str] | Saved

_MOST_RUNS = 1000
_MOST_SIDE_BY_SIDE = 50


def report(
    *results: Given | Sequence[Given],
    accuracy: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Saved:
    """Takes results, or their files or folders. Nothing is timed, and no runtime is imported."""
    given: list[Any] = [
        x for each in results for x in (each if isinstance(each, list | tuple) else [each])
    ]
    if not 0 < len(given) <= _MOST_RUNS:
        raise UsageError(f"report takes from 1 to {_MOST_RUNS} results, not {len(given)}.")
    loaded: list[Saved] = [
        load(each) if isinstance(each, str | PathLike) else each for each in given
    ]
    result = loaded[0] if len(loaded) == 1 else _together(loaded)
    if accuracy is not None:
        if not isinstance(result, Comparison):
            raise UsageError("--accuracy goes with one result of effprobe compare.")
        scores = read_scores(Path(accuracy).expanduser(), result.names)
        # Of an option that is given twice, the last counts.
        command = f"{result.command} --accuracy {shlex.quote(shareable_path(accuracy))}"
        result = result.model_copy(update={"scores": scores, "command": command})
    if out is not None:
        sources = [result_file(each) for each in given if isinstance(each, str | PathLike)]
        folder = OutputFolder(
            out, result._file_names(), overwrite=overwrite, reads=[sources, accuracy]
        )
        if result is loaded[0] and folder.is_input(RESULT_FILE):  # it is drawn again where it is
            folder.adopt(RESULT_FILE)
        result._save_in(folder.claimed())
    return result


def _together(results: list[Saved]) -> SideBySide | History:
    runs: list[Any] = []
    for each in results:
        runs += each.runs if isinstance(each, SideBySide | History) else [each]
    if len(set(map(type, runs))) > 1 or not isinstance(runs[0], Comparison | Result | Vetting):
        raise UsageError(
            "Results go side by side only if all are from compare, all from guidelines or all "
            "from vet."
        )
    if isinstance(runs[0], Vetting):
        return History(runs=sorted(runs, key=lambda run: run.started))
    if len(runs) > _MOST_SIDE_BY_SIDE:
        raise UsageError(f"At most {_MOST_SIDE_BY_SIDE} results go side by side, not {len(runs)}.")
    return SideBySide.model_validate({"runs": runs})
