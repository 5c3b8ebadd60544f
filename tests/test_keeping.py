"""Finished work survives Ctrl-C, a kill and a full disk."""

import _thread
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import tiny
from commands import run

import effprobe
from effprobe.backends.cache import cache_folder
from effprobe.report import figures
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings
from effprobe.verbs import profile, vet
from effprobe.verbs.keeping import Keeper

pytestmark = pytest.mark.usefixtures("here")

KILLED_AT_A_DRAFT = """
import os
from effprobe.cli.app import main
from effprobe.verbs import keeping

write = keeping.write_progress
keeping.write_progress = lambda *draft: write(*draft) or os.kill(os.getpid(), 9)
main()
"""


@pytest.fixture
def result(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFPROBE_CACHE", str(tmp_path / "cache"))
    whole = effprobe.load(Path(__file__).parents[1] / "reports/guidelines-cpu")
    return whole.model_copy(update={"experiments": whole.experiments[-1:]})


@pytest.fixture
def model(here):
    return tiny.dense("net.onnx", tiny.draw(8, 4))


def interrupt(*args, **kwargs):
    raise KeyboardInterrupt


def test_a_stopped_run_never_replaces_an_earlier_result(result):
    result.save("out")
    keeper = Keeper("out", result._file_names(), overwrite=True)
    with pytest.raises(effprobe.Interrupted) as stopped, keeper:
        keeper.follow(SimpleNamespace(), lambda: result)
        interrupt()
    assert effprobe.load("out") == result
    assert effprobe.load(stopped.value.folder).interrupted


def test_a_folder_that_went_bad_during_the_run_loses_nothing(result):
    keeper = Keeper("out", result._file_names(), overwrite=False)
    Path("out/report.md").write_text("mine")
    with pytest.raises(effprobe.NotSaved, match="instead") as unsaved:
        keeper.keep(result)
    (spare,) = (cache_folder() / "results").iterdir()
    assert effprobe.load(spare) == unsaved.value.result == result
    assert Path("out/report.md").read_text() == "mine"


def test_ctrl_c_while_saving_still_completes_the_files(result, monkeypatch):
    plots = figures.plots
    monkeypatch.setattr(figures, "plots", lambda run: _thread.interrupt_main() or plots(run))
    with pytest.raises(effprobe.Interrupted):
        Keeper("out", result._file_names(), overwrite=False).keep(result)
    assert Path("out/report.md").exists()


def test_a_vet_that_is_stopped_while_timing_keeps_its_timings_and_does_not_pass(model, monkeypatch):
    monkeypatch.setattr(Keeper, "_write_draft", interrupt)
    with pytest.raises(effprobe.Interrupted):
        tiny.vet(model, out="out")
    saved = effprobe.load("out")
    assert (saved.verdict, saved.interrupted, saved.rows[0].workers) == ("undecided", True, 1)
    assert tiny.statuses(saved)["responds"] == "pass"


def test_a_vet_that_is_stopped_while_exploring_keeps_its_verdict(model, monkeypatch):
    monkeypatch.setattr(vet, "explore", interrupt)
    with pytest.raises(effprobe.Interrupted):
        tiny.vet(model, max_params=1, explore=True, out="out")
    assert tiny.statuses(effprobe.load("out"))["params"] == "fail"
    assert "finished" not in tiny.statuses(effprobe.load("out"))


@pytest.mark.parametrize("finished", [0, 1])
def test_a_stopped_profile_keeps_its_counts_and_the_finished_layers(model, monkeypatch, finished):
    def profiles(engine, cases, real=profile.profiles):
        yield from list(real(engine, cases))[:finished]
        interrupt()

    monkeypatch.setattr(profile, "profiles", profiles)
    with pytest.raises(effprobe.Interrupted) as stopped:
        effprobe.profile(model, tiny.dense("other.onnx", tiny.draw(8, 5)), out="out")
    rows = effprobe.load("out").rows
    assert [row.cost.madds for row in rows] == [32, 40]
    assert sum(bool(row.layers) for row in rows) == finished
    assert "stopped early" in str(stopped.value.result)


@pytest.mark.parametrize(
    "words",
    [
        ("compare", "net.onnx"),
        ("vet", "net.onnx", "--max-p99", "1s"),
        ("guidelines", "g1", "--quick", "--backend", "torch", "--depth", "1"),
    ],
    ids=lambda words: words[0],
)
def test_a_killed_run_leaves_its_timings_for_report(model, words):
    done = subprocess.run([sys.executable, "-c", KILLED_AT_A_DRAFT, *words, "--out", "out"])
    assert done.returncode == -signal.SIGKILL
    assert effprobe.report("out", out="drawn").rows[0].latency_ms > 0


def test_a_full_disk_leaves_the_earlier_result_whole_and_prints_the_new_one(model):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    effprobe.count(model, out="out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    done = run("compare", model, "--out", "out", "--overwrite", "--json", preexec_fn=little_room)
    assert (done.returncode, "Cannot write to out" in done.stderr) == (4, True)
    assert json.loads(done.stdout)["rows"][0]["latency_ms"] > 0
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_reader_that_leaves_early_does_not_change_the_exit_code(model):
    def reader_has_left():
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 1)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)

    assert run("count", model, preexec_fn=reader_has_left).returncode == 0
    assert run("vet", model, "--max-params", "1", preexec_fn=reader_has_left).returncode == 1


def test_a_job_that_was_left_unread_does_not_spoil_the_next():
    def numbers(first, supervision):
        yield from range(first, first + 3)

    with Engine(Settings(), backends=()) as engine:
        assert next(engine.stream(numbers, 0)) == 0
        assert engine.run(numbers, 10) == [10, 11, 12]
