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
