"""Findings that lie in no layer: kernel launches, the file's inputs, and the allocator."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from effprobe.comparison.layout import Seat
from effprobe.layers.profiling import Profiled
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.reference import OnnxModel
from effprobe.results.vetting import Advice
from effprobe.system import pinning_command
from effprobe.timing import faults
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Case
from effprobe.timing.worker import Supervision
from effprobe.vet.findings import INITIALIZERS, LAUNCH, PAGE_FAULTS, matters

# Before this version, ONNX demanded it, and runtimes take such inputs for constants.
_FIRST_IR_WITH_DEFAULTS = 4
# Whether glibc gives memory back differs between processes.
_WORKERS_FOR_FAULTS = 3


def launch_bound(seat: Seat, profiled: Profiled) -> Advice | None:
    timed, kernels_ms = seat.measurement, sum(layer.time_ms for layer in profiled.layers)
    if not (timed.launch_bound and timed.latency_ms and seat.asked.mode == "eager"):
        return None
    return Advice(
        code=LAUNCH,
        title="The GPU waits for launches",
        what=f"The CPU spends {timed.launch_share:.0%} of a call queueing kernels",
        stake_ms=max(timed.latency_ms - kernels_ms, 0),
        advice="Replay a CUDA graph (--mode graph), or use a larger batch.",
    )


def initializers_as_inputs(engine: Engine, seat: Seat, scratch: Path) -> Advice | None:
    subject, latency_ms = seat.subject, seat.measurement.latency_ms or 0
    model = OnnxFile.read(subject.onnx_file).model if subject.onnx_file else None
    if not (subject.onnx_file and model and model.ir_version >= _FIRST_IR_WITH_DEFAULTS):
        return None
    weights = {each.name for each in model.graph.initializer}
    if not (listed := [each.name for each in model.graph.input if each.name in weights]):
        return None
    mended = scratch / "mended" / subject.onnx_file.name
    list(engine.stream(_write_without, (subject.onnx_file, mended)))
    twin = replace(subject, name=f"{subject.name} mended", source=OnnxModel(subject.name, mended))
    cases = [Case(each, seat.case.target) for each in (subject, twin)]
    ((_, timed),) = engine.measure([cases], replace(engine.settings, max_time_s=0))
    if not (ratio := timed.ratio):
        return None
    return Advice(
        code=INITIALIZERS,
        title="Weights listed as inputs",
        what=f"{len(listed)} of them, which the runtime cannot fold or pack",
        stake_ms=latency_ms * (1 - ratio.value) * ((ratio.high or 1) < 1),
        advice=f"Without that it takes {ratio} as long. Export it with "
        "keep_initializers_as_inputs=False, or remove them from graph.input.",
    )


def _write_without(job: tuple[Path, Path], supervision: Supervision) -> Iterator[None]:
    import onnx

    source, destination = job
    OnnxFile.read(source).copy_to(destination)
    model = onnx.load(source, "protobuf", load_external_data=False)
    weights = {each.name for each in model.graph.initializer}
    real = [each for each in model.graph.input if each.name not in weights]
    model.graph.ClearField("input")
    model.graph.input.extend(real)
    destination.write_bytes(model.SerializeToString())
    yield None


def page_faults(engine: Engine, unpinned: Engine, seat: Seat) -> Advice | None:
    """`unpinned` starts its workers under the system's own allocator."""
    found: list[faults.Faults] = []
    for _ in range(_WORKERS_FOR_FAULTS):
        found += unpinned.stream(faults.count_faults, (seat.case, unpinned.settings.seed))
        if not matters(found[0].ms, seat.measurement.latency_ms or 0):
            break
    if not (per_call := round(median(each.per_call for each in found))):
        return None
    treated = "includes" if unpinned.settings == engine.settings else "leaves out"
    return Advice(
        code=PAGE_FAULTS,
        title="Page faults under the default allocator",
        what=f"{per_call:,} in each call, which the latency here {treated}",
        stake_ms=median(each.ms for each in found),
        advice=f"Keep freed memory by starting the program with: {pinning_command()}",
    )
