import numpy as np
import pytest
import tiny
import torch
from networks import (
    TINY,
    Faulty,
    WithLiterals,
    first_output,
    groups_of,
    models_of,
    open_session,
    output_of,
    relative_error,
)
from onnx import TensorProto, helper, save
from plain_fisher import plain_fisher

import effprobe
from effprobe.backends import onnx_sessions
from effprobe.blockswap.fisher import Scorer
from effprobe.blockswap.scoring import Scoring
from effprobe.guidelines.guideline import pointwise
from effprobe.models.builtin.catalog import find
from effprobe.models.stack import Stack
from effprobe.results.target import Target
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Case, Settings
from effprobe.vet.recipes import Conversion, code_for

pytestmark = pytest.mark.cuda

BACKENDS = ["torch", "onnxruntime"]
WIDE = Stack(pointwise(256), depth=2, size=28)


def on_cuda(**fields):
    return Target(**{"device": "cuda", "tf32": False, "cudnn_search": True, **fields})


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["g1", "g2", "g3", "g4"])
def test_outputs_match_the_cpu(name, backend, mode):
    (group,) = groups_of(name, widths=[64], size=8, depth=2)
    model = models_of(group)[group.probes[0].label]
    found = output_of(model, on_cuda(backend=backend, mode=mode, batch=2))
    assert relative_error(found, output_of(model, Target(batch=2))) < 1e-5


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("setting", "least", "most"),
    [
        ({}, 0, 1e-5),
        ({"tf32": True}, 5e-5, 2e-3),
        ({"precision": "fp16"}, 1e-4, 2e-3),
        ({"precision": "bf16"}, 2e-3, 2e-2),
    ],
    ids=["fp32", "tf32", "fp16", "bf16"],
)
def test_rounding_error_shows_that_the_precision_is_really_used(backend, setting, least, most):
    found = output_of(WIDE, on_cuda(backend=backend, batch=8, **setting))
    assert least <= relative_error(found, output_of(WIDE, Target(batch=8))) < most


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_each_call_computes_from_the_input_on_the_device(backend, mode):
    session = open_session(TINY, on_cuda(backend=backend, mode="graph"))
    runner = session.runner(mode)
    runner.call()
    first = first_output(session)
    assert session._inputs[0].is_cuda
    session._inputs[0].mul_(2)
    torch.cuda.synchronize()
    runner.launch()
    runner.wait()
    np.testing.assert_allclose(first_output(session), 2 * first, rtol=1e-5)


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_call_computes_from_the_values_that_were_fed(backend, mode):
    session = open_session(TINY, on_cuda(backend=backend, mode=mode))
    runner, values = session.runner(mode), np.ones(TINY.input_shape(1), np.float32)
    found = []
    for factor in (1, 2):
        session.feed([factor * values])
        runner.call()
        found.append(first_output(session))
    np.testing.assert_allclose(found[1], 2 * found[0], rtol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_graph_mode_replays_a_graph(backend):
    session = open_session(TINY, on_cuda(backend=backend, mode="graph"))
    replays = {}
    for mode in ("graph", "eager"):
        runner = session.runner(mode)
        runner.call()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            runner.call()
        replays[mode] = sum("cudaGraphLaunch" in event.name for event in profile.events())
    assert replays == {"graph": 1, "eager": 0}


@pytest.mark.parametrize("search", [True, False])
def test_the_algorithm_search_is_set_alike_in_both_runtimes(search):
    open_session(TINY, on_cuda(cudnn_search=search)).runner("eager")
    session = open_session(TINY, on_cuda(backend="onnxruntime", cudnn_search=search))._session
    options = session.get_provider_options()["CUDAExecutionProvider"]
    assert torch.backends.cudnn.benchmark is search
    assert (options["cudnn_conv_algo_search"] == "EXHAUSTIVE") is search


def test_a_node_without_a_cuda_kernel_is_refused(tmp_path):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, 2])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, [])
    graph = helper.make_graph([helper.make_node("Det", ["x"], ["y"])], "det", [x], [y])
    opsets = [helper.make_opsetid("", 22)]
    save(helper.make_model(graph, ir_version=10, opset_imports=opsets), tmp_path / "det.onnx")
    with pytest.raises(effprobe.CannotRun, match="Det on the CPU"):
        onnx_sessions.open_session(tmp_path / "det.onnx", on_cuda())


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(effprobe.CannotRun, match="no cuda:99"):
        effprobe.guidelines("g1", device="cuda:99")


def test_running_out_of_gpu_memory_costs_one_row():
    cases = [Case(model, on_cuda()) for model in (TINY, Faulty("wants a petabyte"), WIDE)]
    with Engine(Settings(max_time_s=0.001)) as engine:
        ((_, greedy, wide),) = engine.measure([cases])
    assert greedy.failure.kind == "out of memory"
    assert wide.workers == 6


def test_the_default_covers_both_runtimes_and_modes_and_two_batches():
    result = effprobe.guidelines("g4", device="cuda", quick=True, depth=1, max_time="1ms")
    frame = result.frame()
    assert len(frame.groupby(["backend", "mode", "batch"])) == 8
    assert set(frame.device) == {"cuda"}
    assert frame.tf32.all() and frame.cudnn_search.all()
    assert frame.latency_ms.notna().all() and frame.launch_share.between(0, 1).all()


def test_a_comparison_has_energy_memory_and_checked_outputs_in_every_mode():
    result = effprobe.compare(
        "wrn_10_1", device="cuda", mode=["eager", "graph", "compile"], precision=["fp32", "fp16"]
    )
    assert [row.failure for row in result.rows] == [None] * 10
    for found in (row.inspection for row in result.rows):
        assert found.energy_mj > 0 and found.peak_memory_bytes > 0
        assert found.throttled is not None
        assert found.output_error < 0.03


def test_transfers_leave_the_outputs_as_they_were():
    result = effprobe.compare("wrn_10_1", device="cuda", include_transfers=True, tf32=False)
    assert [row.inspection.output_error < 1e-3 for row in result.rows] == [True] * 4


@pytest.mark.parametrize("backend", ["torch", "onnxruntime"])
def test_a_profile_is_in_kernel_times_that_land_on_the_layers(backend):
    result = effprobe.profile("wrn_16_2", device="cuda", backend=backend, mode="graph", batch=256)
    (row,), layers = result.rows, result.layer_frame()
    assert layers.madds.sum() == row.cost.madds
    assert layers.time_ms[layers.kind == "no layer"].sum() < 0.05 * layers.time_ms.sum()
    assert (layers.time_ms[layers.madds > 0] > 0).all()


def test_replayed_blocks_score_as_the_plain_formula_does(all_images, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    minibatch = Scoring.of(find("wrn_16_1"), all_images, 32, on_cuda(), 0)
    images, labels = (torch.tensor(x).cuda() for x in (minibatch.images, minibatch.labels))
    scorer = Scorer(find("wrn_16_1"), images, labels)
    for seed, blocks in enumerate(["S", "G(N/2)", "BG(2,4)", "S G(N/2) BG(2,4) S G(N) B(2)", "S"]):
        architecture = find(f"wrn_16_1:{blocks}")
        tuned, network = scorer.score(architecture.blocks, seed), architecture.module()
        scorer.copy_weights(architecture.blocks, network)
        assert tuned == pytest.approx(plain_fisher(network.cuda(), images, labels), rel=0.02)


def test_a_search_and_a_student_in_mixed_precision(images, tmp_path):
    search = effprobe.blockswap(
        "wrn_16_1", data=images, device="cuda", max_params="80K", samples=30, out=tmp_path
    )
    assert search.rows[0].target.mode == "graph" and search.winner
    settings = {"data": images, "device": "cuda", "epochs": 6, "batch": 32, "augment": False}
    teacher = effprobe.train("wrn_16_1", precision="bf16", out=tmp_path / "teacher", **settings)
    student = effprobe.train(
        tmp_path / "winner.json",
        teacher=teacher.checkpoint,
        precision="fp16",
        out=tmp_path / "student",
        **settings,
    )
    assert min(teacher.accuracy, student.accuracy) > 50


def test_real_work_on_the_cpu_is_refused_whatever_its_operator(here):
    ports = "(uint8[N,4096] x) => (float[N,4096] y)"
    body = "same = Equal(x, seven) ones = Cast<to=1>(same) y = Relu(ones)"
    model = tiny.onnx_file("net.onnx", ports, body, seven=np.uint8(7))
    assert tiny.statuses(tiny.vet(model, device="cuda"))["placement"] == "fail"


def test_a_scale_that_follows_from_a_size_may_stay_on_the_cpu(here):
    body = """size = Shape<start=1>(x) wide = Cast<to=1>(size) root = Sqrt(wide)
        kept = Relu(x) y = Div(kept, root)"""
    model = tiny.onnx_file("net.onnx", "(float[1,T] x) => (float[1,T] y)", body)
    assert tiny.statuses(tiny.vet(model, inputs="1x4096", device="cuda"))["placement"] == "pass"


def test_a_file_that_runs_only_on_a_gpu_is_timed_and_checked(here):
    ports = "(bfloat16[64,64] x) => (bfloat16[64,64] y)"
    model = tiny.onnx_file("net.onnx", ports, "y = MatMul(x, x)")
    assert all(row.latency_ms for row in effprobe.compare(model, device="cuda").rows)
    assert tiny.statuses(tiny.vet(model, original=model, device="cuda"))["parity"] == "pass"


def test_a_list_of_outputs_is_timed(here):
    ports = "(float[1,4] x) => (seq(float[1,4]) y)"
    model = tiny.onnx_file("net.onnx", ports, "r = Relu(x) y = SequenceConstruct(r, r)")
    assert effprobe.compare(model, device="cuda", mode="eager").rows[0].latency_ms > 0


def test_an_operator_without_bf16_is_named():
    with pytest.raises(effprobe.CannotRun, match=r"ONNX Runtime has no \w+ for bf16 on cuda"):
        effprobe.compare("wrn_16_1", device="cuda", backend="onnxruntime", precision="bf16")


@pytest.mark.parametrize("exported_on", ["cpu", "cuda"])
def test_an_exported_program_runs_on_either_device(here, exported_on):
    model, x = WithLiterals().to(exported_on), torch.randn(1, 6, device=exported_on)
    model.table = model.table.to(exported_on)
    torch.export.save(torch.export.export(model, (x,)), "net.pt2")
    targets = {"device": ["cpu", "cuda"], "backend": "torch", "mode": "eager"}
    rows = effprobe.compare("net.pt2", trust=True, **targets).rows
    assert [row.failure for row in rows] == [None, None]
    assert rows[1].inspection.output_error < 0.03


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_peak_memory_leaves_out_the_libraries_workspace(mode):
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 64))
    (row,) = effprobe.compare(model, inputs="1x64", device="cuda", backend="torch", mode=mode).rows
    assert 4 * row.cost.params <= row.inspection.peak_memory_bytes < 1e6


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_lines_of_code_from_exploring_run(here, backend, mode, precision):
    scope = {"model": torch.nn.Linear(8, 8), "inputs": (torch.randn(2, 8),)}
    expected = scope["model"](*scope["inputs"]).detach()
    target = on_cuda(backend=backend, mode=mode, precision=precision)
    exec("\n".join(code_for(target, Conversion())), scope)
    found = scope["outputs"] if backend == "torch" else scope["outputs"][0]
    assert (found.float().cpu() - expected).abs().max() < 0.05
