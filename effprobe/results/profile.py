"""The format of a profile's `result.json`."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from effprobe.results.comparison import SubjectRow
from effprobe.results.counts import ConvShape, Kind
from effprobe.results.records import AnyRun
from effprobe.results.target import Record

Bound = Literal["compute", "memory", "overhead"]
LayerKind = Kind | Literal["layout conversion", "no layer"]


# The slices of figure 2 in the ShuffleNet v2 paper.
CATEGORIES = ("Conv", "Element-wise", "Data and shuffle", "Other")


class Layer(Record):
    """One call of one of the runtime's operators, which may stand for several of the model's."""

    name: str
    op: str
    kind: LayerKind
    members: list[str] = Field(default_factory=list)
    """All that was fused into it, if that is more than one."""
    madds: int = 0
    memory_bytes: int = 0
    """What is left after fusion."""
    time_ms: NonNegativeFloat = 0.0
    best_ms: NonNegativeFloat = 0.0
    """In the quickest call."""
    conv: ConvShape | None = None
    reads: list[int] = Field(default_factory=list)
    """The layers whose results it takes, a conv's own input first. -1 is the model's input."""


class Limits(Record):
    """The most that this machine was seen to do on one target."""

    madds_per_s: PositiveFloat
    integer_madds_per_s: PositiveFloat | None = None
    """Measured only for a quantized model in ONNX Runtime."""
    bytes_per_s: list[tuple[int, PositiveFloat]] = Field(min_length=1)
    """By the bytes that an operator reads and writes, from few to many."""
    overhead_ms: dict[str, float]
    """The time of the smallest `conv`, `matmul` and `other` operator."""


class ProfileRow(SubjectRow):
    layers: list[Layer] = Field(default_factory=list)
    profiled_ms: float | None = None
    """The latency with the profiler on."""
    limits: Limits | None = None


class ProfileRun(AnyRun):
    rows: list[ProfileRow] = Field(min_length=1)
    published: dict[str, dict[str, dict[str, float]]] = Field(default_factory=dict)
    """Percent of the time, by model, platform and category."""
