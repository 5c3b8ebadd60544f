"""The engine with real processes."""

import os
import time
from contextlib import closing

import psutil
import pytest
from networks import TINY, Faulty

from effprobe import CannotRun
from effprobe.guidelines.guideline import pointwise
from effprobe.models.stack import Stack
from effprobe.results.target import Target
from effprobe.timing.engine import Engine
from effprobe.timing.messages import Lost
from effprobe.timing.plan import Case, Settings
from effprobe.timing.pool import Pool

FAULTS = {
    "segfaults": ("crashed", "Segmentation fault"),
    "exits": ("crashed", "code 7"),
    "hangs": ("timed out", "--timeout"),
    "is killed": ("out of memory", "killed"),
    "wants a petabyte": ("out of memory", "allocate"),
    "raises": ("failed", "RuntimeError: kernel [bold]refused"),
    "cannot be built": ("failed", "ValueError: no weights in w.pt"),
}


@pytest.fixture(scope="module")
def with_faults():
    models = {"baseline": TINY} | {how: Faulty(how) for how in [*FAULTS, "prints"]}
    huge = Case(Stack(pointwise(2048), depth=1, size=1024), Target(batch=4096))
    with Engine(Settings(timeout_s=10, max_time_s=0.001)) as engine:
        cases = [Case(model, Target()) for model in models.values()]
        together, (alone,) = engine.measure([cases, [huge]])
    return dict(zip(models, together, strict=True)) | {"huge": alone}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_becomes_a_row_that_says_so(with_faults, fault):
    kind, detail = FAULTS[fault]
    assert with_faults[fault].failure.kind == kind
    assert detail in with_faults[fault].failure.detail
    assert with_faults[fault].latency_ms is None


def test_the_rest_go_on(with_faults):
    assert with_faults["baseline"].workers == with_faults["prints"].workers == 6
    assert with_faults["prints"].ratio.low is not None


def test_an_input_beyond_all_memory_is_counted_but_never_allocated(with_faults):
    assert with_faults["huge"].cost.madds == 4096 * 1024**2 * 2048**2
    assert "One operator needs" in with_faults["huge"].failure.detail


def test_each_replicate_is_a_fresh_process_and_none_outlives_the_pool():
    def identify(_, supervision):
        yield os.getpid(), os.getppid(), os.environ["MALLOC_MMAP_MAX_"]

    with closing(Pool([], "pinned", timeout_s=60)) as pool:
        found = [outcome for _ in range(3) for _, outcome in pool.run(identify, [None])]
    assert len({pid for pid, _, _ in found}) == 3
    assert {setting for _, _, setting in found} == {"0"}
    assert not any(psutil.pid_exists(pid) for *pids, _ in found for pid in pids)


def test_a_crew_member_is_alone_in_its_turn(tmp_path):
    diary = tmp_path / "diary"

    def task(name, supervision):
        def write(event):
            with diary.open("a") as file:
                file.write(f"{event} {name}\n")
            time.sleep(0.01)

        write("load")
        with supervision.alone():
            write("start")
            write("end")
            yield name
        write("free")

    with closing(Pool([], "system", timeout_s=60)) as pool:
        done = [name for _, name in pool.run_crew(task, ["ad", "be", "cf"])]
    lines = diary.read_text().splitlines()
    turns = [index for index, line in enumerate(lines) if line.startswith("start")]
    assert done == list("abcdef")
    assert turns == [3, 5, 7, 15, 17, 19]
    assert [lines[index + 1] for index in turns] == [f"end {name}" for name in done]


def test_a_loss_stops_the_whole_crew_and_the_pool_still_works():
    def task(dies, supervision):
        with supervision.alone():
            supervision.step(5)
            if dies:
                os._exit(1)
            yield "timed"

    with closing(Pool([], "system", timeout_s=60)) as pool:
        first, second = (outcome for _, outcome in pool.run_crew(task, [[False], [True], [False]]))
        assert (first, type(second), second.step) == ("timed", Lost, 5)
        assert list(pool.run(task, [False])) == [(False, "timed")]


def test_a_runtime_that_cannot_be_imported_is_named():
    with (
        closing(Pool(["no_such_runtime"], "system", 60)) as pool,
        pytest.raises(CannotRun, match="no_such"),
    ):
        list(pool.run(print, [None]))
