"""Gives each kernel's time on the GPU to the operator that launched it."""

import bisect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from effprobe.results.profile import Layer

Span = tuple[float, float]
"""When an operator began and ended on the CPU, in the trace's microseconds."""

_LAUNCHES = ("cuda_runtime", "cuda_driver")
_ON_THE_GPU = ("kernel", "gpu_memcpy", "gpu_memset")


def recorded(run: Callable[[], object], scratch: Path) -> dict[str, Any]:
    """Torch's profiler sees every kernel of the process, ONNX Runtime's too."""
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        run()
    path = scratch / "kernels.json"
    profiler.export_chrome_trace(str(path))
    trace: dict[str, Any] = json.loads(path.read_bytes())
    return trace


def kernel_times_ms(spans: Sequence[Span], trace: dict[str, Any]) -> tuple[list[float], float]:
    """For each span, and for the kernels that none of them launched. Spans are in order."""
    events = trace["traceEvents"]
    launched_at = {
        each["args"]["correlation"]: each["ts"]
        for each in events
        if each.get("cat") in _LAUNCHES and "correlation" in each.get("args", ())
    }
    starts = [start for start, _ in spans]
    times, stray = [0.0] * len(spans), 0.0
    for kernel in (each for each in events if each.get("cat") in _ON_THE_GPU):
        when = launched_at.get(kernel["args"].get("correlation"), -1)
        place = bisect.bisect_right(starts, when) - 1
        if place >= 0 and when <= spans[place][1]:
            times[place] += kernel["dur"] / 1e3
        else:
            stray += kernel["dur"] / 1e3
    return times, stray


def stray_kernels(time_ms: float) -> Layer:
    return Layer(name="", op="other kernels", kind="no layer", time_ms=time_ms)
