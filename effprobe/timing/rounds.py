"""The benchmark loop."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from time import perf_counter_ns, sleep

from effprobe.backends.base import Runner
from effprobe.garbage import no_collections
from effprobe.system import page_faults

# The median of three outvotes one disturbed round.
MIN_ROUNDS = 3
_MAX_ROUNDS = 200
# From a multiple of it, so many calls in a row get samples of all sizes in fair shares.
BLOCK_OF_SAMPLES = 9

# Short visits keep a variant close in time to its baseline, so that both meet the same machine.
_VISIT_MS = 1.0
_MAX_CALLS_PER_VISIT = 10
_SLOW_VISIT_MS = 200.0
# Where samples differ in their work, a worker needs more of them to find the median one.
_SLOW_VARYING_VISIT_MS = 2000.0

# After another variant, the second call of a 2 ms network was still 4% slow, and the third 1%.
_MAX_DISCARDED = 3
# Past this, refilling the caches is lost in a call, and discarding one would double the run.
_ALWAYS_WARM_MS = 250.0

# A pinned heap still grows now and then. A visit that paid over 1% for that is taken again, a few
# times at most, since some models always fault. A fault costs about 2 microseconds.
_TOLERATED_FAULTS_PER_MS = 5
_MAX_RETAKES = 4


@dataclass(frozen=True)
class Pace:
    rounds_s: float
    """Rounds go on until this has passed."""
    refill_ms: float
    """A visit discards calls until this has passed, while the caches refill."""
    retake_page_faults: bool = False
    least_calls: int = 1
    wanted_calls: int = 1
    """A visit times this many calls, unless they are slow."""


@dataclass
class Times:
    """One runner's calls, by round."""

    rounds_ms: list[list[float]] = field(default_factory=list)
    page_faults: int | None = None
    launch_share: float | None = None
    retakes_left: int = 0


@dataclass(frozen=True)
class _Visit:
    runner: Runner
    position: int
    """That of its first timed sample, which is the same for all in a round."""
    calls: int | None
    """Where samples differ in their work, all time the same ones."""
    warm: bool


def time_in_rounds(
    runners: Mapping[int, Runner],
    pace: Pace,
    rng: random.Random,
    step: Callable[[int], None],
    position: int = BLOCK_OF_SAMPLES,
) -> dict[int, Times]:
    """Warm every runner, then visit them all in a new order each round."""
    times = {
        number: Times(retakes_left=_MAX_RETAKES * pace.retake_page_faults) for number in runners
    }
    order = list(runners)
    previous: Runner | None = None

    def turn_to(number: int) -> Runner:
        nonlocal previous
        step(number)
        runner = runners[number]
        if previous is not None and previous.spin_s > runner.spin_s:
            sleep(previous.spin_s)
        runner.activate()
        previous = runner
        return runner

    with no_collections():
        rng.shuffle(order)
        # The first call picks kernels and allocates.
        slowest_ms = max(_call_ms(turn_to(number), position - 1) for number in order)
        calls = None
        if any(runner.work_varies for runner in runners.values()):
            affordable = math.ceil(_SLOW_VARYING_VISIT_MS / slowest_ms)
            calls = max(pace.least_calls, min(pace.wanted_calls, affordable))
        deadline = perf_counter_ns() + pace.rounds_s * 1e9
        for done in range(_MAX_ROUNDS):
            if done >= MIN_ROUNDS and perf_counter_ns() >= deadline:
                break
            rng.shuffle(order)
            for number in order:
                # Discarding at a fixed beat could hide a model that stalls at the same beat.
                warm = bool(done and previous is runners[number] and runners[number].prepare)
                _visit(_Visit(turn_to(number), position, calls, warm), times[number], pace)
            position += calls or max(_MAX_CALLS_PER_VISIT, pace.least_calls) + _MAX_DISCARDED
        for number in order:
            times[number].launch_share = _launch_share(turn_to(number))
    return times


def _visit(visit: _Visit, times: Times, pace: Pace) -> None:
    if not visit.warm and (not times.rounds_ms or times.rounds_ms[-1][0] < _ALWAYS_WARM_MS):
        discarded_ms = 0.0
        for before in range(_MAX_DISCARDED, 0, -1):
            discarded_ms += _call_ms(visit.runner, visit.position - before)
            if discarded_ms >= pace.refill_ms:
                break
    calls_ms, faults = _timed_calls(visit, pace)
    while times.retakes_left and (faults or 0) > _TOLERATED_FAULTS_PER_MS * sum(calls_ms):
        times.retakes_left -= 1
        calls_ms, faults = _timed_calls(visit, pace)
    times.rounds_ms.append(calls_ms)
    if faults is not None:
        times.page_faults = (times.page_faults or 0) + faults


def _timed_calls(visit: _Visit, pace: Pace) -> tuple[list[float], int | None]:
    runner, faults = visit.runner, 0
    calls_ms: list[float] = []
    while _wants_more(calls_ms, visit, pace):
        if runner.prepare:
            runner.prepare(visit.position + len(calls_ms))
        before = page_faults()
        calls_ms.append(_time_ms(runner.call))
        faults += (page_faults() or 0) - (before or 0)
    return calls_ms, None if before is None else faults


def _wants_more(calls_ms: list[float], visit: _Visit, pace: Pace) -> bool:
    count, spent_ms = len(calls_ms), sum(calls_ms)
    if visit.calls:
        return count < visit.calls
    return (
        count < max(pace.least_calls, 1)
        or (count < _MAX_CALLS_PER_VISIT and spent_ms < _VISIT_MS)
        or (count < pace.wanted_calls and spent_ms < _SLOW_VISIT_MS)
    )


def _call_ms(runner: Runner, position: int) -> float:
    if runner.prepare:
        runner.prepare(position)
    return _time_ms(runner.call)


def _launch_share(runner: Runner) -> float | None:
    """The part of a call that the CPU spends queueing work. Near 1, the GPU is waiting for it."""
    if runner.launch is None:
        return None
    runner.call()
    launch_ms = _time_ms(runner.launch)
    return launch_ms / (launch_ms + _time_ms(runner.wait))


def _time_ms(action: Callable[[], object]) -> float:
    start = perf_counter_ns()
    action()
    return max(perf_counter_ns() - start, 1) / 1e6
