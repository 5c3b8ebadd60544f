"""Profiles a model that has been timed, and gathers all the findings on it."""

from collections.abc import Callable, Collection
from pathlib import Path

from effprobe.comparison.layout import Seat
from effprobe.errors import CannotRun
from effprobe.layers.measuring import profile_of
from effprobe.results.records import Failure
from effprobe.results.vetting import Advice
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Case
from effprobe.vet import findings, surroundings
from effprobe.vet.remedies import remedies_for


def advise(
    engine: Engine, unpinned: Engine | None, seat: Seat, ignored: Collection[str], scratch: Path
) -> tuple[list[Advice], list[Advice]]:
    """What matters, and what costs nothing here. No gate rests on it, so a fault is a notice."""
    sources: dict[str, Callable[[], list[Advice | None]]] = {
        "layers": lambda: _on_layers(engine, seat, ignored, scratch),
        findings.INITIALIZERS: lambda: [surroundings.initializers_as_inputs(engine, seat, scratch)],
        findings.PAGE_FAULTS: lambda: (
            [surroundings.page_faults(engine, unpinned, seat)] if unpinned else []
        ),
    }
    found = []
    for topic, source in sources.items():
        try:
            found += (
                [] if topic in ignored else [x for x in source() if x and x.code not in ignored]
            )
        except CannotRun as error:
            engine.notices.append(f"There are no findings on {topic.lower()}. {error}")
    found.sort(key=lambda each: -each.stake_ms)
    cut = sum(findings.matters(each.stake_ms, seat.measurement.latency_ms or 0) for each in found)
    return found[:cut], found[cut:]


def _on_layers(
    engine: Engine, seat: Seat, ignored: Collection[str], scratch: Path
) -> list[Advice | None]:
    target, latency_ms = seat.case.target, seat.measurement.latency_ms or 0
    if {*findings.CHECKS, findings.LAUNCH} <= set(ignored):
        return []
    if target.mode == "compile":
        raise CannotRun("A compiled model has none left to time. Vet it in eager mode for those.")
    engine.progress("Profiling", 0.0)
    profiled = profile_of(engine, Case(seat.subject, target))
    if isinstance(profiled, Failure):
        raise CannotRun(profiled.detail)
    # The profiler slows small layers, and a stake must never pass the latency that it is part of.
    total_ms = sum(layer.time_ms for layer in profiled.layers)
    scale = 1.0 if target.on_cuda else latency_ms / total_ms
    layers = [x.model_copy(update={"time_ms": x.time_ms * scale}) for x in profiled.layers]
    suspects = findings.suspects(layers, ignored)
    if seat.subject.stored_precision == "int8" and seat.subject.onnx_file and not target.on_cuda:
        target = target.model_copy(update={"precision": "int8"})
    if target.on_cuda and not target.provider:  # or launches would hide what the kernels take
        target = target.model_copy(update={"mode": "graph"})
    worth_timing = [each for each in suspects if findings.matters(each.time_ms, latency_ms)]
    remedies = remedies_for(engine, worth_timing, target, scratch)
    return [
        *(findings.advice_on(each, layers, remedies.get(each.code, {})) for each in suspects),
        surroundings.launch_bound(seat, profiled),
    ]
