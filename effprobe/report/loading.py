"""Opens a saved result of any verb."""

from os import PathLike
from pathlib import Path

from effprobe.errors import UsageError
from effprobe.report.comparison import Comparison
from effprobe.report.count import Count
from effprobe.report.history import History
from effprobe.report.profile import Profile
from effprobe.report.result import Result
from effprobe.report.search import Search
from effprobe.report.side_by_side import SideBySide
from effprobe.report.sweep import Sweep
from effprobe.report.training import Training
from effprobe.report.vetting import Vetting
from effprobe.results.storage import DRAFT_PREFIX, RESULT_FILE, read_document, validated

Saved = (
    Result
    | Count
    | Comparison
    | Profile
    | Search
    | Training
    | Vetting
    | Sweep
    | SideBySide
    | History
)

_BY_VERB: dict[str, type[Saved]] = {
    "guidelines": Result,
    "count": Count,
    "compare": Comparison,
    "profile": Profile,
    "blockswap": Search,
    "train": Training,
    "vet": Vetting,
    "run": Sweep,
    "report": SideBySide,
    "history": History,
}


def result_file(path: str | PathLike[str]) -> Path:
    """In a folder without a finished result, the latest that a killed run has left."""
    given = Path(path).expanduser()
    if not given.is_dir():
        return given
    finished = given / RESULT_FILE
    if finished.exists():
        return finished
    return max(given.glob(f"{DRAFT_PREFIX}*.json"), default=finished)


def load(path: str | PathLike[str]) -> Saved:
    """Open a saved `result.json`, or the folder that holds it."""
    file = result_file(path)
    document = read_document(file)
    kind = _BY_VERB.get(str(document.get("verb")))
    if kind is None:
        raise UsageError(
            f"{file} is damaged, or was written by a newer effprobe: its verb is unknown."
        )
    return validated(document, kind, file)
