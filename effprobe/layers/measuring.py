"""Sends cases to a profiling worker, and finds the limits to hold them against."""

from collections.abc import Iterator, Sequence

from effprobe.errors import CannotRun
from effprobe.layers import profiling
from effprobe.layers.limits import cached_limits, limits_from
from effprobe.layers.profiling import Profiled
from effprobe.results.profile import Limits
from effprobe.results.records import Failure, Machine
from effprobe.timing.engine import Engine
from effprobe.timing.messages import Lost
from effprobe.timing.plan import Case


def profiles(engine: Engine, cases: Sequence[Case]) -> Iterator[tuple[int, Profiled | Failure]]:
    """By position. All are in one worker, and after a failure the rest start again."""
    waiting = list(range(len(cases)))
    while waiting:
        job = [cases[n] for n in waiting], engine.settings.seed
        for outcome in engine.outcomes(profiling.profile, job):
            if isinstance(outcome, Lost):
                yield waiting.pop(max(outcome.step, 0)), outcome.failure
                break
            yield waiting[outcome.position], outcome
        else:
            return


def profile_of(engine: Engine, case: Case) -> Profiled | Failure:
    ((_, found),) = profiles(engine, [case])
    return found


def limits_of(engine: Engine, cases: Sequence[Case], machine: Machine, *, again: bool) -> Limits:
    def measure() -> Limits:
        layers = []
        for case, prepared in zip(cases, engine.prepare(cases), strict=True):
            found = prepared.failure or profile_of(engine, case)
            if isinstance(found, Failure):
                raise CannotRun(
                    f"The limits of {case.target.backend} could not be measured: {found.detail}"
                )
            layers.append(found.layers)
        return limits_from(*layers)

    return cached_limits(cases, machine, measure, again=again)
