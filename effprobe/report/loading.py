"""Opens a saved result of any verb."""

from os import PathLike
from pathlib import Path

from effprobe.report.count import Count
from effprobe.report.result import Result
from effprobe.results.storage import RESULT_FILE, read_document, validated


def load(path: str | PathLike[str]) -> Result | Count:
    """Open a saved `result.json`, or the folder that holds it."""
    file = Path(path).expanduser()
    if file.is_dir():
        file /= RESULT_FILE
    document = read_document(file)
    if document.get("verb") == "count":
        return validated(document, Count, file)
    return validated(document, Result, file)
