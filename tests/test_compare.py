"""Real comparisons of small models."""

import getpass
import json
import os
import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch
from counting import Applies, export, graph, node, saved, weight
from onnx import TensorProto
from torch import nn

import effprobe
from effprobe.backends.base import session_type
from effprobe.backends.targets import Request
from effprobe.checks.tensors import TensorError, distance
from effprobe.comparison import layout
from effprobe.comparison.entrants import Field, input_sizes
from effprobe.comparison.published import published_for
from effprobe.data.staging import staged
from effprobe.results.target import Target
from effprobe.timing import inspection, tasks
from effprobe.workloads.forward import runner_for

QUICK = {"max_time": "0.001s", "progress": False}
NETS = """
import torch
from torch import nn

def small():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 1)
    return nn.Sequential(*layers), torch.randn(1, 3, 16, 16)

class Moody(nn.Module):
    def forward(self, x):
        return x.exp() if x.sum() > 0 else x.sin()

def moody():
    return Moody(), torch.ones(1, 3, 16, 16)

class Counting(nn.Module):
    def __init__(self, breaks_at=-1):
        super().__init__()
        self.breaks_at, self.calls = breaks_at, 0

    def forward(self, x):
        self.calls += 1
        assert self.calls != self.breaks_at
        return x.mul_(0.5) + self.calls, x.to_sparse()

def late():
    return Counting(breaks_at=9)

def heavy():
    return nn.Sequential(nn.Flatten(), nn.Linear(768, 8192))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "my nets"
    folder.mkdir()
    (folder / "nets.py").write_text(NETS)
    (folder / "scores.csv").write_text("model;F1\nwrn_10_1;0,9\nnets.py:small;0,7\n")
    export(nn.Conv2d(3, 4, 3), (torch.ones(1, 3, 16, 16),), folder / "conv.onnx")
    return folder


def run(folder, *words, before=(), **options):
    command = [sys.executable, *before, "-m", "effprobe", "compare", "--max-time", "0.001s"]
    return subprocess.run([*command, *words], capture_output=True, text=True, cwd=folder, **options)


@pytest.fixture(scope="module")
def mixed(project):
    models = ["wrn_10_1", f"{project}/nets.py:small", "nets.py:moody", project / "conv.onnx"]
    done = run(project, *models, "--accuracy", project / "scores.csv", "--out", project / "out")
    assert done.returncode == 0, done.stderr
    return done, pd.read_csv(project / "out/summary.csv").set_index(["backend", "name"])


def test_every_form_of_model_is_timed_where_it_can_run(mixed):
    _, frame = mixed
    assert len(frame) == 7 and ("torch", "conv.onnx") not in frame.index
    for backend in ("torch", "onnxruntime"):
        assert frame.verdict[backend, "wrn_10_1"] == "baseline"
        small = frame.loc[backend, "nets.py:small"]
        assert (small.madds, small.accuracy, small.workers) == (14 * 14 * 16 * (27 + 8), 0.7, 6)
        assert small.ratio_low <= small.ratio <= small.ratio_high
        assert small.throughput_per_s == pytest.approx(1e3 / small.latency_ms, rel=1e-4)
        assert min(small.load_ms, small.first_call_ms, small.p90_ms) > 0


def test_a_model_that_does_not_export_is_a_row_that_says_why(mixed):
    done, frame = mixed
    assert frame.latency_ms["torch", "nets.py:moody"] > 0
    assert frame.verdict["onnxruntime", "nets.py:moody"] == "cannot run"
    assert "does not export to ONNX" in frame.note["onnxruntime", "nets.py:moody"]
    assert "Input: 1x3x32x32; 1x3x16x16" in done.stdout
    assert "1 of 7 rows could not be timed" in done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 100


def test_an_export_is_checked_on_outputs_that_depend_on_the_input(mixed):
    row = mixed[1].loc["onnxruntime", "wrn_10_1"]
    assert row.output_error < 1e-4 and row.input_effect > 0.01 and row.export_ms > 0
    assert pd.isna(mixed[1].output_error["torch", "wrn_10_1"])


def test_the_report_names_no_folder_and_its_command_repeats_the_run(mixed, project):
    for file in (project / "out").glob("*.*[vnld]"):
        assert "my nets" not in file.read_text()
        assert f"/{getpass.getuser()}" not in file.read_text()
    assert shlex.split(effprobe.load(project / "out").command) == [
        *("effprobe", "compare", "wrn_10_1", "nets.py:small", "nets.py:moody", "conv.onnx"),
        *("--accuracy", "scores.csv", "--max-time", "0.001s"),
    ]


def test_a_baseline_that_fails_late_gives_way_and_state_is_no_error(project):
    models = [f"{project}/nets.py:{name}" for name in ("late", "Counting", "Counting")]
    result = effprobe.compare(
        models, inputs=torch.ones(1, 8), backend="torch", channels_last=True, **QUICK
    )
    broken, first, second = result.rows
    assert (broken.failure.kind, broken.baseline, first.baseline) == ("failed", False, True)
    assert second.ratio.low and second.inspection.output_error == 0


def test_one_model_at_several_batches_is_judged_by_throughput_too(project):
    fixed = effprobe.compare(project / "conv.onnx", inputs=["1x3x16x16", "1x3x9x9"], **QUICK)
    assert [row.failure and row.failure.kind for row in fixed.rows] == [None, "cannot run"]
    result = effprobe.compare(f"{project}/nets.py:small", backend="torch", batch=[1, 4], **QUICK)
    assert "highest throughput" in str(result) and "Items/s" in str(result)


def test_paths_are_kept_from_the_working_folder_down_and_no_further_up(
    tmp_path, monkeypatch, project
):
    (tmp_path / "v1").mkdir()
    shutil.copy(project / "conv.onnx", tmp_path / "v1")
    monkeypatch.chdir(tmp_path)
    models = [tmp_path / "v1/conv.onnx", project / "conv.onnx", f"hf:{project}"]
    field = Field.of([*models, {"/home/alice/ckpt/a.pt": nn.ReLU()}], None, None, tmp_path)
    assert field.references == ["v1/conv.onnx", "conv.onnx", "hf:./my nets", "<a.pt>"]
    assert field.names[-1] == "a.pt"


def test_one_model_compares_its_targets(project):
    result = effprobe.compare(
        f"{project}/nets.py:small",
        backend=["torch", "onnxruntime"],
        provider=["CPUExecutionProvider", "azure", "nowhere"],
        precision=["fp32", "int8"],
        calls=500,
        **QUICK,
    )
    rows = {row.label: row for row in result.rows}
    assert len(result.groups) == 1 and rows["torch fp32"].baseline
    assert 1e-4 < rows["onnxruntime int8"].inspection.output_error < 0.1
    assert "ONNX Runtime on the CPU only" in rows["torch int8"].failure.detail
    assert "would leave" in rows["onnxruntime azure fp32"].failure.detail
    assert "has no nowhere provider" in rows["onnxruntime nowhere fp32"].failure.detail
    assert result.frame().dropna(subset="latency_ms").p99_ms.notna().tolist() == [True] * 3


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_compile_mode_really_compiles():
    model = Applies(lambda x: x.sin() * (1.01 if torch.compiler.is_compiling() else 1))
    result = effprobe.compare(model, inputs=(1, 8), backend="torch", mode="compile", **QUICK)
    assert result.rows[0].inspection.output_error == pytest.approx(0.01, rel=1e-3)


def test_live_modules_with_keywords_are_copied_and_not_touched():
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.norm = nn.Embedding(9, 8), nn.BatchNorm1d(5)

        def forward(self, scale, ids):
            return {"y": self.norm(self.embed(ids)) * scale, "ids": ids + 1}

    model, inputs = Scaled(), {"ids": torch.full((2, 5), 8), "scale": torch.ones(8)}
    result = effprobe.compare({"old": model, "new": model}, inputs=inputs, **QUICK)
    assert [(x.name, x.target.batch, x.failure) for x in result.rows] == [
        (name, 2, None) for name in ("old", "new")
    ] * 2
    assert result.rows[-1].inspection.output_error < 1e-5
    assert model.training and not model.norm.num_batches_tracked


def test_an_output_may_have_another_shape_in_each_call(tmp_path):
    nodes = [node("RandomNormalLike", "x", "r"), node("Greater", "r x", "g"), node("NonZero", "g")]
    path = saved(tmp_path / "m.onnx", graph(nodes, {"x": [1, 99]}))
    assert effprobe.compare(path, **QUICK).rows[0].workers == 6


def test_onnx_files_need_no_torch_and_take_sizes_and_batches(tmp_path):
    ids = (TensorProto.INT64, ["batch", "length"])
    nodes = [node("Mul", "ids mask", "m"), node("Gather", "w m", "e"), node("MatMul", "e v")]
    weights = [weight("w", 2, 8), weight("v", 8, 4)]
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        saved(tmp_path / folder / "m.onnx", graph(nodes, {"ids": ids, "mask": ids}, weights))
    (tmp_path / "torch.py").write_text("raise ImportError('torch was imported')")
    words = "old/m.onnx new/m.onnx --input 1x5 --input 1x9 --batch 1 --batch 3 --json"
    done = run(tmp_path, *words.split(), env=os.environ | {"PYTHONPATH": str(tmp_path)})
    rows = json.loads(done.stdout)["rows"]
    assert [(row["name"], row["input"], row["cost"]["madds"]) for row in rows] == [
        (name, f"{batch}x{length}", batch * length * 32)
        for length in (5, 9)
        for batch in (1, 3)
        for name in ("old/m.onnx", "new/m.onnx")
    ]
    assert all(row["latency_ms"] for row in rows)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_models_that_do_not_fit_together_still_compare(project, monkeypatch):
    """Each has 25 MB of weights, and a worker that holds over three of them dies."""
    guard = "\nimport weakref\nALIVE = torch.__dict__.setdefault('alive', weakref.WeakSet())\n"
    guard += (
        "def guarded():\n    ALIVE.add(net := heavy())\n    assert len(ALIVE) < 4\n    return net"
    )
    (project / "big.py").write_text(NETS + guard)
    monkeypatch.setattr(tasks, "check_target", lambda *_: iter([1_400_000_000]))
    models = [f"{project}/big.py:guarded"] * 10
    result = effprobe.compare(models, inputs="1x3x16x16", backend="torch", **QUICK)
    assert [(row.failure, row.workers) for row in result.rows] == [(None, 6)] * 10
    assert all(row.ratio.low for row in result.rows[1:])
    assert all(25e6 < row.inspection.peak_memory_bytes < 37e6 for row in result.rows)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("wrn_10_1 shuflenet_v2_x1_0", 2, "Did you mean shufflenet_v2_x1_0?"),
        ("wrn_10_1 nets.py:heavy", 2, "nets.py:heavy: The model does not state its input"),
        ("wrn_10_1 wrn_16_1 --name a", 2, "once for each of the 2 models"),
        ("wrn_10_1 --accuracy gone.csv", 2, "Cannot read gone.csv"),
        ("wrn_10_1 --out nets.py", 2, "is a file"),
        ("wrn_10_1 --include-transfers", 2, "needs --device cuda"),
        ("wrn_10_1 --backend torch --precision int8", 4, "ONNX Runtime on the CPU only"),
        ("wrn_10_1 --backend torch --input 1x4x8x8", 2, "to have 3 channels"),
    ],
)
def test_what_is_wrong_is_said_before_anything_is_timed(project, words, code, message):
    done = run(project, *words.split())
    assert message in done.stderr
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)


@pytest.mark.parametrize(
    ("inputs", "sizes"),
    [
        (["1x3x8x8", "1x3x9x9"], [["1x3x8x8"], ["1x3x9x9"]]),
        ([(1, 3, 8, 8), (1, 10)], [["1x3x8x8", "1x10"]]),
        (["a=1x5", "a=1x9", "b=1x2"], [["a=1x5", "b=1x2"], ["a=1x9", "b=1x2"]]),
    ],
)
def test_an_input_that_is_given_again_is_another_size(inputs, sizes):
    assert [[each.spelling for each in size] for size in input_sizes(inputs)] == sizes


def subjects(folder, *models, inputs=None, **options):
    return Field.of(models, None, None, folder, **options).subjects(inputs, folder)


def test_targets_that_could_never_run_are_left_out_unless_their_backend_is_named(tmp_path):
    options = {"mode": ["eager", "compile"], "precision": ["fp32", "int8"], "conversions": True}
    models = subjects(tmp_path, "wrn_10_1")
    assert len(layout.targets_for(Request.parse(**options), models, 99)) == 4
    assert len(layout.targets_for(Request.parse(backend="torch", **options), models, 99)) == 4


@pytest.mark.parametrize(
    ("options", "published"),
    [({}, True), ({"classes": 10}, False), ({"inputs": "1x3x64x64"}, False)],
)
def test_published_figures_go_only_with_the_published_network(tmp_path, options, published):
    models = subjects(tmp_path, "shufflenet_v2_x0_5", "shufflenet_v1_g3_x0_5", **options)
    scores, speeds = published_for(staged(each, [None], 0) for each in models)
    assert (scores is not None, bool(speeds)) == (published, published)
    if published:
        assert (scores.published, scores.values["shufflenet_v2_x0_5"]) == (True, 60.3)


@pytest.mark.parametrize(
    "name",
    ["shufflenet_v2_x1_0", "torchvision:efficientnet_b0", "torchvision:resnet101", "timm:test_vit"],
)
def test_fresh_weights_give_outputs_of_a_usual_size_that_follow_the_input(tmp_path, name):
    (subject,) = subjects(tmp_path, name)
    subject = staged(subject, [None], 0)
    session = session_type("torch")(subject, Target(), 0)
    runner, found = runner_for(subject, session, Target(), 0, "eager"), []
    for position in (0, 1, 0):
        runner.prepare(position)
        runner.call()
        found.append(session.outputs())
    assert 0.01 < found[0]["output"].std() < 100
    assert distance(found[2], found[0]) == 0 and distance(found[1], found[0]) > 0.01


def test_only_what_cannot_change_unseen_is_exported_into_the_cache(tmp_path, project):
    built_in, own = subjects(tmp_path, "shufflenet_v2_x0_5", f"{project}/nets.py:small")
    assert (built_in.scratch, own.scratch) == (None, tmp_path)
    (other,) = subjects(tmp_path, "shufflenet_v2_x0_5", classes=3)
    assert built_in.fingerprint() != other.fingerprint()


@pytest.mark.parametrize(
    ("found", "error"),
    [([3, 4, -np.inf], 0), ([3, 5, -np.inf], 0.2), ([3, np.nan, -np.inf], 1e9), ([3, 4], 1e9)],
)
def test_the_error_is_relative_to_the_size_of_the_output(found, error):
    assert TensorError().add(np.array(found), np.array([3, 4, -np.inf]), 0) == pytest.approx(error)


def test_energy_is_the_counters_rise_over_the_calls_that_caused_it(monkeypatch):
    class Card:
        calls = 0
        throttled, shared = (lambda _: True), (lambda _: None)

        def call(self):
            self.calls += 1
            time.sleep(0.001)

        def energy_mj(self):
            return 5000 + 7 * self.calls

    monkeypatch.setattr(inspection, "_ENERGY_S", 0.01)
    monkeypatch.setattr(inspection, "_SETTLING_S", 0.01)
    card = Card()
    assert inspection.watch_card(card, card.call) == {
        "energy_mj": 7,
        "throttled": True,
        "shared_gpu": None,
    }
