"""Full disks, damaged caches, runs that meet or are killed, and systems other than Linux."""

import errno
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import psutil
import pytest
from commands import COMMAND, killed_when, run

import effprobe
from effprobe.report.manifest import MANIFEST
from effprobe.results import storage
from effprobe.scratch import scratch_folder
from effprobe.verbs import turns

QUICK = ["compare", "wrn_10_1", "--backend", "torch"]
REPORT = Path(__file__).parents[1] / "reports/networks-cpu"


def test_a_second_run_says_why_it_waits_and_then_goes_on():
    with (
        filelock.FileLock(os.environ["EFFPROBE_LOCK"]) as first,
        psutil.Popen([*COMMAND, *QUICK], stderr=subprocess.PIPE, stdout=subprocess.PIPE) as second,
    ):
        assert b"would disturb the other" in second.stderr.readline()
        assert second.children() == []
        first.release()
        assert b"baseline" in second.communicate()[0]


def test_a_timing_tells_of_a_training_beside_it_and_a_second_training_stays_out(images, tmp_path):
    with turns.training_in(tmp_path):
        assert "train was running" in str(effprobe.compare("wrn_10_1", backend="torch"))
        with pytest.raises(effprobe.UsageError, match="Another run is training"):
            effprobe.train("wrn_10_1", data=images, out=tmp_path)


def test_a_killed_run_leaves_no_worker_and_the_next_one_tidies_up(tmp_path, monkeypatch):
    killed_when(
        lambda: any(tmp_path.glob("*/log")), *QUICK, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert any(tmp_path.glob("effprobe-*/"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as live, scratch_folder() as other:
        assert set(tmp_path.glob("effprobe-*/")) == {live, other}


def test_a_kill_in_the_middle_of_a_write_keeps_the_old_result(tmp_path):
    result = effprobe.load(REPORT)
    (tmp_path / "result.json").write_text(result.model_dump_json())
    dying = "import os, sys, effprobe; os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    dying += "effprobe.report(sys.argv[1], out=sys.argv[2], overwrite=True)"
    subprocess.run([sys.executable, "-c", dying, REPORT.with_name("shares-cpu"), tmp_path])
    assert effprobe.load(tmp_path) == result and any(tmp_path.glob(".*.partial"))
    result.save(tmp_path, overwrite=True)
    assert not any(tmp_path.glob(".*.partial"))


def test_a_full_disk_keeps_the_last_checkpoint(images, tmp_path, monkeypatch):
    def fsync(descriptor):
        if any(tmp_path.glob("*checkpoint.pt.partial")) and (tmp_path / "checkpoint.pt").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    settings = {"data": images, "images": 16, "epochs": 2, "out": tmp_path}
    with monkeypatch.context() as patch, pytest.raises(effprobe.CannotRun, match="No space left"):
        patch.setattr(os, "fsync", fsync)
        effprobe.train("wrn_10_1", **settings)
    assert [path.name for path in tmp_path.iterdir() if path.name != MANIFEST] == ["checkpoint.pt"]
    assert effprobe.train("wrn_10_1", **settings).settings["resumed"]


def test_a_damaged_latency_table_is_measured_again(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFPROBE_CACHE", str(tmp_path))
    options = {"pool": "S B(2)", "finalists": 1, "backend": "onnxruntime"}
    effprobe.blockswap("wrn_10_1", **options)
    (table,) = tmp_path.glob("tables/*.json")
    table.write_bytes(b"\0" * 200)
    assert effprobe.blockswap("wrn_10_1", **options).candidates[0].predicted_ratio > 0
    assert table.read_text().startswith("{")


def test_a_result_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / storage.RESULT_FILE).open("wb") as file:
        file.truncate(2 * 10**9)
    with pytest.raises(effprobe.UsageError, match="over 1 GB"):
        effprobe.load(tmp_path)


def test_other_systems_lose_the_refinements_and_nothing_else(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import effprobe.system as x\nx.ON_LINUX = False\n")
    words = [
        "vet",
        "wrn_10_1",
        "--max-latency",
        "1s",
        "--max-memory",
        "1GB",
        "--out",
        tmp_path / "out",
    ]
    quiet = [
        word for code in ("G1", "G2", "G3", "G4", "ALIGN", "LAUNCH") for word in ("--ignore", code)
    ]
    done = run(*words, *quiet, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    result = effprobe.load(tmp_path / "out")
    assert (done.returncode, result.settings["allocator"]) == (3, "system")
    assert {x.code for x in result.gates if x.status != "pass"} == {"memory"}
    assert result.rows[0].page_faults_per_call is None


def test_only_two_modules_know_of_linux():
    sources = Path(effprobe.__file__).parent.rglob("*.py")
    marks = ("/proc/", "/sys/", "sys.platform", "libc_ver", "sched_getaffinity", "getrusage")
    assert {x.name for x in sources if any(mark in x.read_text() for mark in marks)} == {
        "system.py",
        "containers.py",
    }
