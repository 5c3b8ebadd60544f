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
from effprobe.results.storage import RESULT_FILE, read_document, validated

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


def load(path: str | PathLike[str]) -> Saved:
    """Open a saved `result.json`, or the folder that holds it."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= RESULT_FILE
    document = read_document(file)
    kind = _BY_VERB.get(str(document.get("verb")))
    if kind is None:
        raise UsageError(
            f"{file} is damaged, or was written by a newer effprobe: its verb is unknown."
        )
    return validated(document, kind, file)
