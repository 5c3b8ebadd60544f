"""The benchmark loop."""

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

# Short visits keep a variant close in time to its baseline, so that both meet the same machine.
_VISIT_MS = 1.0
_MAX_CALLS_PER_VISIT = 10
_SLOW_VISIT_MS = 200.0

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


def time_in_rounds(
    runners: Mapping[int, Runner],
    pace: Pace,
    rng: random.Random,
    step: Callable[[int], None],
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
        for number in order:
            turn_to(number).call()  # picks kernels and allocates
        deadline = perf_counter_ns() + pace.rounds_s * 1e9
        for done in range(_MAX_ROUNDS):
            if done >= MIN_ROUNDS and perf_counter_ns() >= deadline:
                break
            rng.shuffle(order)
            for number in order:
                _visit(turn_to(number), times[number], pace)
        for number in order:
            times[number].launch_share = _launch_share(turn_to(number))
    return times


def _visit(runner: Runner, times: Times, pace: Pace) -> None:
    if not times.rounds_ms or times.rounds_ms[-1][0] < _ALWAYS_WARM_MS:
        _calls_ms(runner, pace.refill_ms, _MAX_DISCARDED)
    calls_ms, faults = _timed_calls(runner, pace)
    while times.retakes_left and (faults or 0) > _TOLERATED_FAULTS_PER_MS * sum(calls_ms):
        times.retakes_left -= 1
        calls_ms, faults = _timed_calls(runner, pace)
    times.rounds_ms.append(calls_ms)
    if faults is not None:
        times.page_faults = (times.page_faults or 0) + faults


def _timed_calls(runner: Runner, pace: Pace) -> tuple[list[float], int | None]:
    before = page_faults()
    calls_ms = _calls_ms(runner, _VISIT_MS, _MAX_CALLS_PER_VISIT)
    while len(calls_ms) < pace.least_calls or (
        len(calls_ms) < pace.wanted_calls and sum(calls_ms) < _SLOW_VISIT_MS
    ):
        calls_ms.append(_time_ms(runner.call))
    after = page_faults()
    return calls_ms, None if before is None or after is None else after - before


def _calls_ms(runner: Runner, enough_ms: float, most_calls: int) -> list[float]:
    calls_ms = [_time_ms(runner.call)]
    while sum(calls_ms) < enough_ms and len(calls_ms) < most_calls:
        calls_ms.append(_time_ms(runner.call))
    return calls_ms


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
