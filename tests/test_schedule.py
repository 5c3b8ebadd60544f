"""Looks, stopping, seating and recovery, on a fake clock."""

import math
from collections import Counter

import pytest
from fake_machine import GB, FakeMachine, Pretend
from hypothesis import given
from hypothesis import strategies as st

from effprobe.results.target import Target
from effprobe.timing.plan import Case, number_entries
from effprobe.timing.seating import Room, crew_size, seat


@pytest.fixture
def machine(monkeypatch):
    return FakeMachine(monkeypatch)


def test_clear_cases_stop_at_the_first_look(machine):
    ((base, slow, fast, same),) = machine.measure([Pretend(ms) for ms in (10, 15, 5, 10)])
    assert [m.latency_ms for m in (base, slow, fast, same)] == [10, 15, 5, 10]
    assert [m.ratio.verdict for m in (slow, fast, same)] == ["slower", "faster", "equivalent"]
    assert slow.ratio.value == pytest.approx(1.5)
    assert (base.ratio, base.workers, slow.workers) == (None, 6, 6)
    assert machine.progress[-1] == 1


def test_only_undecided_variants_go_on(machine):
    models = [Pretend(10), Pretend(20), Pretend(10.3, worker_noise=0.05)]
    ((base, clear, borderline),) = machine.measure(models, max_time_s=1000)
    assert (base.workers, clear.workers, borderline.workers) == (320, 6, 320)
    assert borderline.ratio.verdict == "inconclusive"


@pytest.mark.parametrize(("decisive", "workers"), [(False, 6), (True, 320)])
def test_an_answer_waits_until_flops_cannot_explain_it(machine, decisive, workers):
    models = [Pretend(10), Pretend(12.36, worker_noise=0.01, madds=1200)]
    ((_, wider),) = machine.measure(models, decisive=decisive, max_time_s=1000)
    assert (wider.ratio.verdict, wider.workers) == ("slower", workers)


def test_later_looks_stay_within_the_time_and_are_never_partial(machine):
    comparisons = [[Pretend(10 + n), Pretend(1.03 * (10 + n), 0.05)] for n in range(20)]
    results = machine.measure(*comparisons, max_time_s=45)
    assert machine.now_ms <= 45_500
    assert {variant.workers for _, variant in results} == {6, 12}


def test_a_machine_that_drifts_and_stalls_leaves_the_ratio_alone(monkeypatch):
    def slowdown(now_ms):
        return (1.5 + 0.5 * math.sin(now_ms / 900)) * (4 if now_ms % 400 < 30 else 1)

    ((_, variant),) = FakeMachine(monkeypatch, slowdown=slowdown).measure([Pretend(2), Pretend(3)])
    assert variant.ratio.value == pytest.approx(1.5, rel=0.01)


@pytest.mark.parametrize(("threads", "slowest_ms"), [(1, 10), (2, 20)])
def test_with_several_threads_workers_outlast_a_spell_of_the_machine(
    monkeypatch, threads, slowest_ms
):
    machine = FakeMachine(monkeypatch, slowdown=lambda now_ms: 1 if now_ms < 30_000 else 2)
    ((base, _),) = machine.measure([Pretend(10), Pretend(15)], threads=threads)
    assert max(max(replicate.baseline_ms) for replicate in base.replicates) == slowest_ms


def test_intervals_hold_the_truth_wherever_the_run_stops(machine):
    comparisons = [[Pretend(40, madds=n), Pretend(42, 0.02, madds=n)] for n in range(300)]
    results = machine.measure(*comparisons, max_time_s=1e6)
    ratios = [variant.ratio for _, variant in results]
    assert {variant.workers for _, variant in results} >= {6, 12, 20, 40}
    assert sum(r.low <= 1.05 <= r.high for r in ratios) / len(ratios) >= 0.94


def test_a_model_is_rarely_told_from_itself(machine):
    comparisons = [[Pretend(40, 0.1, madds=n)] * 2 for n in range(200)]
    results = machine.measure(*comparisons, max_time_s=1e6)
    verdicts = Counter(copy.ratio.verdict for _, copy in results)
    assert verdicts["faster"] + verdicts["slower"] < 200 / 20
    assert all(copy.ratio.low < copy.ratio.high for _, copy in results)


def test_models_that_do_not_fit_together_each_meet_the_baseline(monkeypatch):
    machine = FakeMachine(monkeypatch, free_bytes=15 * GB)
    ((_, *variants),) = machine.measure([Pretend(10 * n, weight_bytes=GB) for n in range(1, 11)])
    assert machine.most_resident == 3
    assert [v.ratio.value for v in variants] == pytest.approx(range(2, 11))
    assert {v.workers for v in variants} == {6}


def test_only_a_model_that_is_too_large_by_itself_is_called_out_of_memory(monkeypatch):
    sizes = [1, 6, 6, 6, 20]
    models = [Pretend(10 * n, secret_bytes=size * GB) for n, size in enumerate(sizes, start=1)]
    ((base, *fitting, huge),) = FakeMachine(monkeypatch, free_bytes=10 * GB).measure(models)
    assert [m.failure for m in (base, *fitting)] == [None] * 4
    assert [m.workers for m in fitting] == [6] * 3
    assert huge.failure.kind == "out of memory"


def test_a_variant_that_fails_late_gives_no_number(machine):
    ((_, flaky, fine),) = machine.measure([Pretend(1), Pretend(2, fails_from_load=4), Pretend(3)])
    assert (flaky.latency_ms, flaky.ratio, flaky.failure.kind) == (None, None, "failed")
    assert (fine.workers, fine.ratio.value) == (6, pytest.approx(3))


def test_without_their_baseline_variants_have_a_latency_but_no_ratio(machine):
    ((base, variant),) = machine.measure([Pretend(1, fails_from_load=2), Pretend(3)])
    assert base.failure.detail == "RuntimeError: broken. --verbose shows the traceback."
    assert (variant.latency_ms, variant.ratio, variant.workers) == (3, None, 6)


def heats_and_room(sizes_gb, free_gb, device):
    heats = number_entries(
        [
            [
                Case(Pretend(n, weight_bytes=size * GB // 3), Target(device=device, mode=mode))
                for n, size in enumerate(sizes)
            ]
            for sizes in sizes_gb
            for mode in ("eager", "graph")
        ]
    )
    costs = {load: load.model.cost() for heat in heats for load in heat.loads}
    return heats, Room({device: free_gb * GB}, costs)


@given(
    st.lists(st.lists(st.integers(0, 6), min_size=1, max_size=8), min_size=1, max_size=4),
    st.integers(1, 60),
    st.sampled_from(["cpu", "cuda"]),
)
def test_everyone_is_seated_once_beside_their_baseline_and_within_memory(sizes, free_gb, device):
    heats, room = heats_and_room(sizes, free_gb, device)
    sittings = seat(heats, room)
    parts = [part for sitting in sittings for part in sitting.heats]
    assert all(part.entries[0].number == part.baseline for part in parts)
    seated = sorted(entry.number for part in parts for entry in part.entries[1:])
    assert seated == [entry.number for heat in heats for entry in heat.entries[1:]]
    for sitting in sittings:
        loads = {load for part in sitting.heats for load in part.loads}
        assert room.holds(loads) or len(loads) <= 2


@pytest.mark.parametrize(
    ("device", "free_gb", "cpus", "crew"),
    [
        ("cuda", 78, 16, 6),
        ("cuda", 23, 16, 3),
        ("cuda", 7, 16, 1),
        ("cuda", 78, 4, 2),
        ("cpu", 78, 16, 1),
    ],
)
def test_workers_load_side_by_side_only_on_cuda_and_where_there_is_room(
    device, free_gb, cpus, crew
):
    heats, room = heats_and_room([[1, 3]], free_gb, device)
    assert crew_size(heats, room, cpus, free_host_bytes=100 * GB) == crew
