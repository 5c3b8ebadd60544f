"""What holds a layer back, and how near it comes to that limit."""

import re
from typing import NamedTuple

import numpy as np

from effprobe.results.profile import Bound, Layer, Limits

# The limits are best cases, but the machine's speed still moves by about this much.
_NOISE = 1.15

_INTEGER = re.compile(r"Integer|^Q[A-Z]|^DynamicQuantize|NBits|quantized")
_WHY_ABOVE = {
    ("compute", "dense conv"): "padding taps are skipped, or it uses Winograd's method",
    ("compute", "grouped conv"): "padding taps are skipped, or it uses Winograd's method",
    ("compute", "attention"): "masked scores are skipped",
    ("memory", "data movement"): "it works in place, or on a part of its input",
    ("memory", "layout conversion"): "it works in place",
    ("memory", "pointwise conv"): "with a stride, it reads only a part of its input",
}


class Standing(NamedTuple):
    bound: Bound
    limit_ms: float
    share: float
    """Of the attainable rate: the time at the limit over the time that it took."""
    remark: str


def family(layer: Layer) -> str:
    return "conv" if layer.kind.endswith("conv") else "matmul" if layer.madds else "other"


def bandwidth(limits: Limits, memory_bytes: int) -> float:
    """Small operands fit in a cache, and so have a higher roof."""
    sizes, rates = np.log(limits.bytes_per_s).T
    return float(np.exp(np.interp(np.log(max(memory_bytes, 1)), sizes, rates)))


def standing(layer: Layer, limits: Limits | None) -> Standing | None:
    """None for what took no time of its own, or belongs to no layer."""
    if limits is None or not layer.time_ms or layer.kind == "no layer":
        return None
    peak = limits.integer_madds_per_s if _INTEGER.search(layer.op) else limits.madds_per_s
    floors: dict[Bound, float] = {
        "overhead": limits.overhead_ms.get(family(layer), 0.0),
        "memory": 1e3 * layer.memory_bytes / bandwidth(limits, layer.memory_bytes),
        "compute": 1e3 * layer.madds / (peak or limits.madds_per_s),
    }
    bound = max(floors, key=floors.__getitem__)
    # Some operators have a lower fixed cost than the ones that were measured.
    limit_ms = min(floors[bound], layer.time_ms) if bound == "overhead" else floors[bound]
    share = limit_ms / layer.time_ms
    why = _WHY_ABOVE.get((bound, layer.kind), "the cause is unknown; try --calibrate")
    remark = f"above the limit: {why}" if share > _NOISE else ""
    if layer.madds and not peak:
        remark = "held against the limit for floats, though it works on integers"
    return Standing(bound, limit_ms, share, remark)
