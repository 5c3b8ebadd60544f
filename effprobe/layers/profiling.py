"""One worker's job: time some cases with and without the profiler, in the same rounds."""

import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from effprobe.errors import CannotRun
from effprobe.layers import kernels
from effprobe.layers.clock import NO_OPERATORS, clock_type
from effprobe.results.profile import Layer
from effprobe.results.records import Replicate
from effprobe.timing.plan import Case
from effprobe.timing.replicate import replicate_of
from effprobe.timing.rounds import Pace, Times, time_in_rounds
from effprobe.timing.worker import Supervision

_SECONDS_PER_CASE = 1.5
# Traces of CUDA calls are large, and the kernels are steady.
_TRACED = Pace(rounds_s=0.0, refill_ms=0.5, wanted_calls=3)


@dataclass(frozen=True)
class Profiled:
    position: int
    replicate: Replicate
    profiled_ms: float
    layers: list[Layer]


def profile(job: tuple[list[Case], int], supervision: Supervision) -> Iterator[Profiled]:
    """The steps are positions among the cases."""
    cases, seed = job
    count, rng = len(cases), random.Random(seed)

    def step(number: int) -> None:
        supervision.step(number % count)

    with tempfile.TemporaryDirectory() as scratch:
        clocks = []
        for position, case in enumerate(cases):
            step(position)
            folder = Path(tempfile.mkdtemp(dir=scratch))
            clocks.append(clock_type(case.target.backend)(case.model, case.target, seed, folder))
        runners = {position: clock.plain for position, clock in enumerate(clocks)}
        # The GPU's profiler slows every call of the process, so there it comes afterwards.
        runners |= {
            count + n: x.profiled for n, x in enumerate(clocks) if not cases[n].target.on_cuda
        }
        pace = Pace(rounds_s=_SECONDS_PER_CASE * count, refill_ms=5.0, wanted_calls=3)
        times = time_in_rounds(runners, pace, rng, step)

        def traced(number: int) -> None:
            times.update(
                time_in_rounds({number: clocks[number - count].profiled}, _TRACED, rng, step)
            )

        for position, (case, clock) in enumerate(zip(cases, clocks, strict=True)):
            step(position)
            on_cuda = case.target.on_cuda
            trace = (
                kernels.recorded(partial(traced, count + position), Path(scratch))
                if on_cuda
                else None
            )
            replicate = replicate_of(0, times[position], times[0])
            layers = clock.layers(trace)
            if not any(layer.time_ms for layer in layers):
                raise CannotRun(NO_OPERATORS)
            yield Profiled(position, replicate, _median_ms(times[count + position]), layers)


def _median_ms(times: Times) -> float:
    return median(ms for calls in times.rounds_ms for ms in calls)
