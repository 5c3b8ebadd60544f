import gc
import sys
from dataclasses import replace
from pathlib import Path

import onnxruntime
import pytest
import torch
from networks import TINY, first_output, open_session, output_of

from effprobe import CannotRun, UsageError
from effprobe.backends import cuda, export, onnx_sessions, onnx_wheels
from effprobe.backends.base import session_type
from effprobe.backends.targets import Request
from effprobe.results.target import Target

ORT = Target(backend="onnxruntime")


def test_cuda_defaults_to_both_runtimes_and_modes_with_one_set_of_switches():
    targets = Request.parse(device=" CUDA:0 ", tf32=False).targets(default_cuda_batches=(1, 32))
    assert len({(t.backend, t.mode, t.batch) for t in targets}) == len(targets) == 8
    assert {(t.device, t.tf32, t.cudnn_search) for t in targets} == {("cuda", False, True)}
    assert onnx_sessions.provider_options(targets[-1])["use_tf32"] == "0"


def test_the_cpu_has_one_mode_and_only_torch_is_channels_last():
    targets = Request.parse(channels_last=True).targets()
    assert targets == [Target(channels_last=True), ORT]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "onnx"}, "Did you mean onnxruntime"),
        ({"device": "gpu"}, "cpu, cuda or cuda:N"),
        ({"mode": "graph"}, "needs --device cuda"),
        ({"mode": "graph", "device": ["cpu", "cuda"]}, "no graph mode"),
        ({"batch": 0}, "--batch takes a whole number"),
        ({"batch": 1.5}, "--batch takes a whole number"),
        ({"threads": 10_000}, "--threads takes a whole number from 1"),
        ({"channels_last": True, "backend": "onnxruntime"}, "torch only"),
    ],
)
def test_a_bad_target_is_named(options, message):
    with pytest.raises(UsageError, match=message):
        Request.parse(**options)


def test_a_missing_backend_is_a_notice_unless_it_was_named():
    targets, refusals = [Target(), ORT], {ORT: "Install it."}
    assert Request.parse().excuse(targets, refusals) == ["Skipped onnxruntime: Install it."]
    with pytest.raises(CannotRun, match="Install it"):
        Request.parse(backend=["torch", "onnxruntime"]).excuse(targets, refusals)


def test_a_working_cpu_does_not_excuse_a_missing_gpu():
    request = Request.parse(device=["cpu", "cuda"])
    refusals = {target: "No GPU." for target in request.targets() if target.on_cuda}
    with pytest.raises(CannotRun, match="No GPU"):
        request.excuse(request.targets(), refusals)


@pytest.mark.parametrize(
    ("has_gpu", "torch_cuda", "remedy"),
    [(False, "13.0", "nvidia-smi"), (True, None, "CUDA build"), (True, "13.0", "CUDA 13.0")],
)
def test_each_reason_for_no_cuda_has_its_remedy(has_gpu, torch_cuda, remedy):
    assert remedy in cuda.why_no_cuda(has_gpu=has_gpu, torch_cuda=torch_cuda)


@pytest.mark.parametrize(
    ("wheels", "message"),
    [
        ([], "not installed. Add it with: pip install onnxruntime-gpu"),
        (["onnxruntime"], "CPU-only"),
        (["onnxruntime", "onnxruntime_gpu"], "both installed"),
    ],
)
def test_the_wrong_wheels_for_cuda_are_refused(tmp_path, monkeypatch, wheels, message):
    for wheel in wheels:
        (tmp_path / "onnxruntime").mkdir(exist_ok=True)
        (tmp_path / "onnxruntime" / "__init__.py").touch()
        (tmp_path / f"{wheel}-1.30.0.dist-info").mkdir()
        (tmp_path / f"{wheel}-1.30.0.dist-info" / "METADATA").write_text("Version: 1.30.0\n")
    with monkeypatch.context() as patch, pytest.raises(CannotRun, match=message):
        patch.delitem(sys.modules, "onnxruntime")
        patch.setattr(sys, "path", [str(tmp_path)])
        onnx_wheels.check(cuda=True)


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs CUDA to be missing")
def test_a_session_that_fell_back_to_the_cpu_is_refused():
    export.ensure_exported(TINY, ORT, 0)
    with pytest.raises(CannotRun, match="fell back to the CPU"):
        onnx_sessions.open_session(export.graph_path(TINY, ORT, 0), Target(device="cuda"))


@pytest.mark.skipif(torch.cpu.get_capabilities()["architecture"] != "x86_64", reason="x86 only")
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_onnx_runtime_is_not_timed_in_a_precision_that_it_would_cast_away(precision):
    with pytest.raises(CannotRun, match=f"no {precision} convolution"):
        session_type("onnxruntime").check(Target(precision=precision))


def test_torch_runs_bf16_only_on_a_cpu_that_has_it(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "amx_bf16": False})
    with pytest.raises(CannotRun, match="would emulate"):
        session_type("torch").check(Target(precision="bf16"))
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    session = open_session(TINY, Target(precision="bf16"))
    session.runner("eager").call()
    assert session._output.dtype == torch.bfloat16


@pytest.mark.parametrize(
    "key", ["session.force_spinning_stop", "gpu_graph_id", "ORT_DISABLE_TELEMETRY"]
)
def test_onnx_runtime_knows_the_keys_that_it_would_silently_ignore(key):
    capi = Path(onnxruntime.__file__).parent / "capi"
    (library,) = capi.glob("onnxruntime_pybind11_state*.[sp][oy]*")
    assert key.encode() in library.read_bytes()


def test_a_runner_keeps_its_buffers_alive():
    runner = open_session(TINY, ORT).runner("eager")
    gc.collect()
    runner.call()
    assert (first_output(runner.call.func.__self__) == output_of(TINY, ORT)).all()


def test_each_runner_restores_its_own_thread_count():
    one, two = (open_session(TINY, Target(threads=n)).runner("eager") for n in (1, 2))
    for runner, threads in ((one, 1), (two, 2), (one, 1)):
        runner.activate()
        assert torch.get_num_threads() == threads


def test_the_cache_key_follows_all_that_changes_the_graph(monkeypatch):
    paths = [
        export.graph_path(TINY, ORT, 0),
        export.graph_path(TINY, ORT, 1),
        export.graph_path(TINY, Target(batch=2), 0),
        export.graph_path(TINY, Target(precision="fp16"), 0),
        export.graph_path(replace(TINY, depth=3), ORT, 0),
        export.graph_path(replace(TINY, size=9), ORT, 0),
    ]
    assert export.graph_path(TINY, Target(device="cuda", mode="graph", threads=2), 0) == paths[0]
    monkeypatch.setattr(export, "_toolchain", lambda: ("a newer exporter",))
    assert len({*paths, export.graph_path(TINY, ORT, 0)}) == len(paths) + 1


def test_a_whole_export_is_reused_and_a_damaged_one_is_redone():
    path = export.graph_path(TINY, ORT, 0)
    expected = output_of(TINY, ORT)
    written = path.stat().st_mtime_ns
    export.ensure_exported(TINY, ORT, 0)
    assert path.stat().st_mtime_ns == written
    path.write_bytes(path.read_bytes()[:100])
    assert (output_of(TINY, ORT) == expected).all()


def test_a_cache_that_cannot_be_written_names_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EFFPROBE_CACHE", str(tmp_path / "file"))
    with pytest.raises(CannotRun, match="Set EFFPROBE_CACHE"):
        session_type("onnxruntime").check(ORT)
