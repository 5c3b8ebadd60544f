"""The benchmark loop, on a fake clock."""

import random

import pytest
from fake_machine import FakeMachine

from effprobe.backends.base import Runner
from effprobe.timing import rounds
from effprobe.timing.rounds import Pace, time_in_rounds

PACE = Pace(rounds_s=0.5, refill_ms=5)


@pytest.fixture
def machine(monkeypatch):
    return FakeMachine(monkeypatch)


def run(runners, pace=PACE, step=lambda number: None):
    return time_in_rounds(dict(enumerate(runners)), pace, random.Random(0), step)


def calls_of(times):
    return [ms for visit in times.rounds_ms for ms in visit]


def test_cold_calls_are_not_counted(machine):
    history = []

    def cached(name, ms):
        def call():
            machine.spend(ms * (1 if history[-1:] == [name] else 3))
            history.append(name)

        return Runner(call)

    times = run([cached("a", 2), cached("b", 30)])
    assert (set(calls_of(times[0])), set(calls_of(times[1]))) == ({2}, {30})


def test_every_round_visits_everyone_and_the_order_changes(machine):
    visits = []
    times = run([Runner(lambda: machine.spend(1))] * 3, step=visits.append)
    orders = [tuple(visits[first : first + 3]) for first in range(0, len(visits), 3)]
    assert all(sorted(order) == [0, 1, 2] for order in orders)
    assert len(set(orders)) == 6
    assert len({len(each.rounds_ms) for each in times.values()}) == 1


def test_a_slow_model_gets_three_rounds_and_few_wasted_calls(machine):
    (times,) = run([Runner(lambda: machine.spend(1000))]).values()
    assert times.rounds_ms == [[1000]] * 3
    assert machine.now_ms == 5000


def test_threads_that_still_spin_are_waited_out(machine):
    spinning_until = [0.0]

    def spinner():
        machine.spend(0.1)
        spinning_until[0] = machine.now_ms + 9

    def victim():
        machine.spend(0.4 if machine.now_ms < spinning_until[0] else 0.1)

    times = run([Runner(spinner, spin_s=0.012), Runner(victim)])
    assert calls_of(times[1]) == pytest.approx([0.1] * len(calls_of(times[1])))


@pytest.mark.parametrize(("retake", "slowest"), [(True, 10), (False, 14)])
def test_a_visit_that_grew_the_heap_is_retaken(machine, monkeypatch, retake, slowest):
    calls = []
    monkeypatch.setattr(rounds, "page_faults", lambda: 2000 * (len(calls) >= 3))

    def call():
        calls.append(None)
        machine.spend(14 if len(calls) == 3 else 10)

    (times,) = run([Runner(call)], Pace(0, 5, retake_page_faults=retake)).values()
    assert max(calls_of(times)) == slowest


def test_the_launch_share_is_the_cpus_part_of_a_call(machine):
    runner = Runner(
        lambda: machine.spend(1), launch=lambda: machine.spend(0.9), wait=lambda: machine.spend(0.1)
    )
    assert run([runner])[0].launch_share == pytest.approx(0.9)


def on_samples(machine, seen, ms_of):
    """A runner that notes the position of each call's sample."""
    return Runner(lambda: machine.spend(ms_of(seen[-1])), prepare=seen.append, work_varies=True)


def test_paired_models_time_the_same_samples(machine):
    quick, slow = [], []
    runners = [
        on_samples(machine, quick, lambda position: 0.01 * position),
        on_samples(machine, slow, lambda position: 0.5 * position),
    ]
    times = run(runners, Pace(rounds_s=0.5, refill_ms=5, wanted_calls=3))
    assert [50 * ms for ms in calls_of(times[0])] == pytest.approx(calls_of(times[1]))
    assert len(set(calls_of(times[1]))) == len(calls_of(times[1]))


def test_discarded_calls_do_not_hide_a_stall_of_the_same_beat(machine):
    seen = []
    runner = on_samples(machine, seen, lambda _: 30 if len(seen) % 4 == 2 else 6)
    (times,) = run([runner], Pace(rounds_s=1, refill_ms=5, wanted_calls=3)).values()
    assert calls_of(times).count(30) / len(calls_of(times)) == pytest.approx(0.25, abs=0.02)
