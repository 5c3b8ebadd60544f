"""What `effprobe train` saves: tensors and plain values, which load with `weights_only=True`."""

import io
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import ConfigDict, PositiveInt

from effprobe.models.weights import safely_loaded
from effprobe.results.storage import FORMAT_VERSION, validated, versioned
from effprobe.results.target import Record


class Checkpoint(Record):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    format_version: int = FORMAT_VERSION
    effprobe: Literal["checkpoint"] = "checkpoint"
    model: str | None
    """None where only the user's own code can build it."""
    classes: PositiveInt
    size: PositiveInt
    class_names: list[str]
    mean: list[float]
    std: list[float]
    """Of each channel, for pixels from 0 to 1."""
    state_dict: Any
    training: dict[str, Any]
    """All else that it takes to go on."""

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if some other program wrote it."""
        loaded = safely_loaded(path)
        if not isinstance(loaded, dict) or loaded.get("effprobe") != "checkpoint":
            return None
        return validated(versioned(loaded, path, "checkpoint"), cls, path)

    @property
    def tested_zoomed(self) -> bool:
        """Its recipe tests on the middle of each image."""
        options = self.training.get("identity", {})
        return options.get("--recipe") == "imagenet" and bool(options.get("--augment"))

    def as_bytes(self) -> bytes:
        content = io.BytesIO()
        torch.save(dict(self), content)
        return content.getvalue()
