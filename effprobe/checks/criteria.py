"""What the user asks of a model's answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, cast, get_args

from effprobe.errors import UsageError
from effprobe.models.user_code import FUNCTION
from effprobe.options import choices, listed, share

OutputKind = Literal[
    "classes", "multilabel", "language", "embedding", "detections", "tensor", "ignore"
]
EVERY_OUTPUT = ""


@dataclass(frozen=True)
class Criteria:
    tolerance: float | None = None
    min_agreement: float | None = None
    max_drop: float | None = None
    metric: str | None = None
    kinds: Mapping[str, OutputKind] = field(default_factory=dict)
    """By the name of the output."""
    show_samples: bool = False

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """From those of a verb's options that it has."""
        shares = {
            name: share("--" + name.replace("_", "-"), options[name])
            for name in ("tolerance", "min_agreement", "max_drop")
            if options.get(name) is not None
        }
        if shares.get("min_agreement", 0) > 1:
            raise UsageError("--min-agreement takes at most 100%.")
        metric = options.get("metric")
        if metric is not None and not FUNCTION.fullmatch(str(metric)):
            raise UsageError(f"--metric takes a function, as in file.py:function, not {metric!r}.")
        for name in ("max_drop", "metric"):
            if options.get(name) is not None and options.get("data") is None:
                raise UsageError(f"--{name.replace('_', '-')} needs samples. Add --data.")
        return cls(
            shares.get("tolerance"),
            shares.get("min_agreement"),
            shares.get("max_drop"),
            metric,
            dict(map(_output_kind, listed(options.get("output_kind")))),
            bool(options.get("show_samples")),
        )


def _output_kind(given: object) -> tuple[str, OutputKind]:
    name, _, word = str(given).rpartition("=")
    (kind,) = choices("--output-kind", word, get_args(OutputKind))
    return name.strip(), cast(OutputKind, kind)
