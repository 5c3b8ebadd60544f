"""The program as users run it."""

import getpass
import json
import os
import pty
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from commands import COMMAND, run

import effprobe

SMALL = ["--width", "16", "--size", "6", "--depth", "1", "--max-time", "0.001s"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run") / "résultats 結果"
    done = run(
        "guidelines", "G4", "g1", *SMALL, "--out", folder, env=os.environ | {"COLUMNS": "200"}
    )
    assert done.returncode == 0, done.stderr
    return folder, done


def test_the_summary_fits_and_answers_each_guideline_and_target(finished):
    lines = finished[1].stdout.splitlines()
    assert max(map(len, lines)) <= 100
    assert [line.split()[0] for line in lines if "At c=16" in line] == ["torch", "onnxruntime"] * 2


def test_the_folder_has_every_file(finished):
    plots = {f"{name}.{suffix}" for name in ("g1", "g4") for suffix in ("png", "svg")}
    names = {"result.json", "summary.csv", "report.html", "report.md", *plots}
    assert {path.name for path in finished[0].iterdir()} == {*names, ".effprobe-files.json"}


def test_the_table_has_the_fixed_columns_and_a_baseline_in_each_group(finished):
    table = pd.read_csv(finished[0] / "summary.csv")
    assert " ".join(table.columns[:16]) == (
        "group name backend device mode precision batch threads params madds memory_bytes "
        "latency_ms ratio ratio_low ratio_high verdict"
    )
    assert len(table) == 2 * (6 + 4)
    assert (table.groupby(["group", "backend"]).verdict.first() == "baseline").all()
    assert ((table.ratio_low <= table.ratio) & (table.ratio <= table.ratio_high)).all()
    assert table.madds[0] == 2 * 16 * 16 * 36


def test_nothing_saved_names_a_person_a_host_or_a_folder(finished):
    for name in ("result.json", "summary.csv", "report.md", "g1.svg"):
        text = (finished[0] / name).read_text()
        assert str(Path.home()) not in text and str(finished[0].parent) not in text
        words = set(text.replace('"', " ").split())
        assert not words & {getpass.getuser(), socket.gethostname()}


def test_the_recorded_command_repeats_the_run_and_json_stands_alone(finished):
    first = effprobe.load(finished[0])
    again = json.loads(run(*shlex.split(first.command)[1:], "--json").stdout)
    assert again["command"] == first.command
    assert [row["name"] for row in again["rows"]] == [row.name for row in first.rows]


def test_an_earlier_result_is_not_overwritten_unasked(finished):
    before = (finished[0] / "result.json").read_bytes()
    done = run("guidelines", "--out", finished[0])
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "--overwrite" in done.stderr
    assert (finished[0] / "result.json").read_bytes() == before


@pytest.mark.parametrize("words", [["--help"], ["guidelines", "--help"], ["--version"]])
def test_help_imports_nothing_heavy(words):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *words], capture_output=True, text=True
    )
    imported = {line.rsplit("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "effprobe" in done.stdout and "typer" in imported
    assert not imported & {"torch", "pandas", "matplotlib", "numpy", "scipy", "onnx"}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs CUDA to be missing")
def test_cuda_without_a_gpu_gives_a_message_and_no_number():
    done = run("guidelines", "--device", "cuda")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (4, "", 1)
    assert "GPU" in done.stderr or "CPU-only" in done.stderr


def test_without_onnx_runtime_torch_runs_and_one_line_says_how_to_add_it(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "COLUMNS": "80"}
    done = run("guidelines", "g4", *SMALL, env=environment)
    assert done.returncode == 0 and "At c=16" in done.stdout
    (line,) = (line for line in done.stdout.splitlines() if "onnxruntime" in line)
    assert line.endswith("pip install onnxruntime")


def test_a_script_without_a_main_guard_runs_once_and_imports_no_runtime(tmp_path):
    (tmp_path / "script.py").write_text(
        "import sys, effprobe, effprobe.guidelines.align\n"
        "print('started')\n"
        "result = effprobe.guidelines('g4', backend='torch', width=16, size=4, max_time='1ms')\n"
        "print(len(result.frame()), 'torch' in sys.modules)\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.stdout == "started\n4 False\n", done.stderr


def test_doctor_times_a_model_against_itself_on_each_backend():
    checkup = json.loads(run("doctor", "--json").stdout)
    on_cpu = [check for check in checkup["checks"] if check["target"]["device"] == "cpu"]
    assert [check["target"]["backend"] for check in on_cpu] == ["torch", "onnxruntime"]
    assert all(check["ratio"]["low"] <= check["ratio"]["high"] for check in on_cpu)
    assert torch.__version__.startswith(checkup["machine"]["versions"]["torch"])


@pytest.fixture
def mid_run(tmp_path):
    """A run in a terminal whose bar shows some timing done, and the processes that it started."""
    screen, terminal = pty.openpty()
    words = ["guidelines", "--backend", "torch", *SMALL, "--out", tmp_path]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "1"}
    process = psutil.Popen([*COMMAND, *words], stdout=terminal, stderr=terminal, env=environment)
    os.close(terminal)
    shown = b""
    while not re.search(rb"Timing[^\r\n]* [1-9]\d%[^\r\n]*\d\d:\d\d[^\r\n]*left", shown):
        shown += os.read(screen, 4096)
    yield process, process.children(recursive=True)
    os.close(screen)


def all_end(processes):
    def alive(process):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    for _ in range(600):
        if not any(map(alive, processes)):
            return True
        time.sleep(0.1)
    return False


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_stopping_saves_what_is_finished_and_leaves_no_worker(mid_run, tmp_path, stop):
    process, children = mid_run
    process.send_signal(stop)
    assert process.wait(120) == 130
    assert children and all_end(children)
    result = effprobe.load(tmp_path)
    assert result.interrupted
    assert any(row.latency_ms for row in result.rows)
    assert all(row.ratio.low is None for row in result.rows if row.ratio and row.workers < 6)
    assert "stopped early" in (tmp_path / "report.html").read_text()


def test_losing_the_supervisor_loses_no_finished_timing(mid_run, tmp_path):
    process, children = mid_run
    process.children()[0].kill()
    assert process.wait(120) == 4
    assert all_end(children)
    assert any(row.latency_ms for row in effprobe.load(tmp_path).rows)


def test_even_a_kill_leaves_no_worker(mid_run):
    process, children = mid_run
    process.kill()
    process.wait()
    assert children and all_end(children)
