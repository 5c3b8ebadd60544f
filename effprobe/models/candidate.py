"""The small file that names a backbone and its blocks."""

from dataclasses import replace
from pathlib import Path

from effprobe.errors import UsageError
from effprobe.models.builtin import catalog
from effprobe.results.storage import read_document, validated


def read_candidate(path: Path) -> catalog.Architecture:
    from effprobe.results.search import CandidateFile

    document = read_document(path, "candidate")
    if "verb" in document:
        raise UsageError(f"{path} is a result, not a model. A search's model is its winner.json.")
    file = validated(document, CandidateFile, path)
    architecture = catalog.find(f"{file.backbone}:{' '.join(file.blocks)}")
    if architecture is None:
        raise UsageError(f"{path} names the backbone {file.backbone!r}, which is unknown.")
    return replace(architecture, size=file.size, classes=file.classes)
