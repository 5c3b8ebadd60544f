"""A profile in Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import Any

from effprobe.report.profile_tables import profiled, shown_name
from effprobe.results.profile import Layer, ProfileRow, ProfileRun
from effprobe.results.roofline import standing

Placed = tuple[Layer, int]
"""A layer and its start, in whole nanoseconds so that slices nest exactly."""


def as_trace(run: ProfileRun) -> bytes:
    """A typical call for each row: its layers end to end, inside their modules."""
    events = []
    for number, row in enumerate(profiled(run), start=1):
        starts = accumulate((_ns(layer) for layer in row.layers), initial=0)
        placed = [pair for pair in zip(row.layers, starts, strict=False) if _ns(pair[0])]
        name = {"name": "process_name", "ph": "M", "args": {"name": row.label}}
        events += [event | {"pid": number, "tid": 1} for event in (name, *_slices(row, placed, 0))]
    return json.dumps({"traceEvents": events}).encode()


def _slices(row: ProfileRow, placed: list[Placed], level: int) -> Iterator[dict[str, Any]]:
    for part, members in groupby(placed, lambda pair: pair[0].name.split(".")[level : level + 1]):
        inside = list(members)
        if part and part[0]:
            yield _slice(part[0], "module", inside, {})
            yield from _slices(row, inside, level + 1)
            continue
        for layer, start in inside:
            found = standing(layer, row.limits)
            details = layer.model_dump(include={"madds", "memory_bytes", "members"})
            details |= {"layer": shown_name(layer), "bound": found and found.bound}
            yield _slice(layer.op, layer.kind, [(layer, start)], details)


def _slice(
    name: str, category: str, placed: list[Placed], details: dict[str, Any]
) -> dict[str, Any]:
    length = sum(_ns(layer) for layer, _ in placed)
    timing = {"ph": "X", "ts": placed[0][1] / 1e3, "dur": length / 1e3}
    return {"name": name, "cat": category, **timing, "args": details}


def _ns(layer: Layer) -> int:
    return round(layer.time_ms * 1e6)
