"""Sends cases to a profiling worker, and finds the limits to hold them against."""

from collections.abc import Sequence

from effprobe.errors import CannotRun
from effprobe.layers import profiling
from effprobe.layers.limits import cached_limits, limits_from
from effprobe.layers.profiling import Profiled
from effprobe.results.profile import Limits
from effprobe.results.records import Failure, Machine
from effprobe.timing.engine import Engine
from effprobe.timing.messages import Lost
from effprobe.timing.plan import Case


def profiles(engine: Engine, cases: Sequence[Case]) -> list[Profiled | Failure]:
    """All in one worker, to meet the same machine. After a failure, the rest try again."""
    found: dict[int, Profiled | Failure] = {}
    while waiting := [n for n in range(len(cases)) if not isinstance(found.get(n), Failure)]:
        job = [cases[n] for n in waiting], engine.settings.seed
        outcomes = engine.run(profiling.profile, job)
        if not isinstance(lost := outcomes[-1], Lost):
            found |= {waiting[x.position]: x for x in outcomes if isinstance(x, Profiled)}
            break
        found[waiting[max(lost.step, 0)]] = lost.failure
    return [found[n] for n in range(len(cases))]


def limits_of(engine: Engine, cases: Sequence[Case], machine: Machine, *, again: bool) -> Limits:
    def measure() -> Limits:
        layers = []
        for case, prepared in zip(cases, engine.prepare(cases), strict=True):
            (found,) = [prepared.failure] if prepared.failure else profiles(engine, [case])
            if isinstance(found, Failure):
                raise CannotRun(
                    f"The limits of {case.target.backend} could not be measured: {found.detail}"
                )
            layers.append(found.layers)
        return limits_from(*layers)

    return cached_limits(cases, machine, measure, again=again)
