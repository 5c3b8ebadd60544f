"""Real profiles of small models, and the logic that attributes and judges their layers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from counting import Applies, constant, export, graph, node, randn, saved, weight
from onnx import TensorProto, helper
from pages import opened
from torch import nn

import effprobe
from effprobe.comparison.entrants import Field
from effprobe.data.staging import staged
from effprobe.layers import kernels, onnx_clock
from effprobe.layers.limits import cached_limits, limits_from, probes_for
from effprobe.results.profile import Layer, Limits
from effprobe.results.roofline import standing
from effprobe.results.target import Target

pytestmark = pytest.mark.filterwarnings("ignore")

BACKENDS = ["torch", "onnxruntime"]
REPORTS = Path(__file__).parents[1] / "reports"


def unit(inputs, outputs, kernel):
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class Planted(nn.Module):
    """One layer has 97% of the FLOPs."""

    def __init__(self):
        super().__init__()
        self.stem, self.side, self.head = unit(3, 64, 1), unit(64, 64, 1), nn.Linear(128, 4)
        self.body = nn.Sequential(unit(64, 64, 1), unit(64, 64, 11))

    def forward(self, x):
        x = self.stem(x)
        y = torch.cat([self.body(x) + x, self.side(x)], 1)
        return self.head(y.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2).mean((2, 3)))


@pytest.fixture(scope="module")
def planted():
    return with_stored_times(effprobe.profile(Planted(), inputs="1x3x24x24", progress=False))


def with_stored_times(result):
    """The layers are the real ones. Their times and limits are those of a plain machine."""
    limits = Limits(madds_per_s=5e10, bytes_per_s=[(10**6, 2e10)], overhead_ms={"other": 0.002})

    def timed(layer):
        ms = 0.004 + layer.madds / 2e7 + layer.memory_bytes / 1e7
        return layer.model_copy(update={"time_ms": ms, "best_ms": ms})

    stored = {"limits": limits, "latency_ms": 16.0, "profiled_ms": 17.0}
    rows = [x.model_copy(update={**stored, "layers": [*map(timed, x.layers)]}) for x in result.rows]
    return result.model_copy(update={"rows": rows})


def layers_of(result, backend):
    frame = result.layer_frame()
    return frame[frame.backend == backend].sort_values("time_ms", ascending=False)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_planted_layer_comes_first_and_all_flops_are_found(planted, backend):
    layers = layers_of(planted, backend)
    first = layers.iloc[0]
    assert (first["name"], first.madds, first.bound) == ("body.1.0", 576 * 64 * 64 * 121, "compute")
    assert layers.madds.sum() == effprobe.count(Planted(), "1x3x24x24").madds
    assert (layers.kind == "data movement").sum() >= 2  # the cat and the shuffle


def test_what_a_runtime_fused_is_one_row_with_the_traffic_that_remains(planted):
    first = layers_of(planted, "onnxruntime").iloc[0]
    assert first.members.startswith("body.1.0 (Conv); body.1.1 (BatchNorm); body.1.2 (Relu)")
    assert first.memory_bytes in range(4 * (2 * 576 * 64 + 64 * 64 * 121), 2_280_000)
    assert "body.1.1" in layers_of(planted, "torch")["name"].tolist()


def test_the_remainder_is_shown_and_nothing_is_scaled(planted):
    for row, summary in zip(planted.rows, planted.frame().itertuples(), strict=True):
        assert summary.layers_ms == pytest.approx(sum(x.time_ms for x in row.layers))
        assert summary.layers_ms + summary.remainder_ms == pytest.approx(row.latency_ms)
    assert "The profiler changes a call's time by" in " ".join(str(planted).split())


def test_top_and_depth_shape_the_terminal_table(planted, capsys):
    planted.show(top=1, depth=1)
    lines = capsys.readouterr().out.splitlines()
    headings = [n for n, line in enumerate(lines) if line.startswith("Layer ")]
    assert [(lines[n + 1].split()[0], lines[n + 2]) for n in headings] == [("body", "")] * 2


def test_the_saved_files(planted, browser, tmp_path):
    page, trouble = opened(browser, planted, tmp_path)
    assert (trouble, page.locator("img").count()) == ([], 2)
    assert "What makes the difference" in page.inner_text("body")
    columns = ["name", "op", "backend", "madds", "memory_bytes", "time_ms", "bound"]
    assert list(pd.read_csv(tmp_path / "saved/layers.csv").columns[:7]) == columns
    assert effprobe.load(tmp_path / "saved") == planted
    events = json.loads((tmp_path / "saved/trace.json").read_text())["traceEvents"]
    slices = [x for x in events if x["ph"] == "X" and x["pid"] == 1]
    leaves = [x["dur"] for x in slices if x["cat"] != "module"]
    assert sum(leaves) / 1e3 == pytest.approx(planted.frame().layers_ms[0], rel=1e-3)
    (body,) = [x for x in slices if x["name"] == "body"]
    inside = [x for x in slices if x["args"].get("layer", "").startswith("body.")]
    assert body["dur"] == pytest.approx(sum(x["dur"] for x in inside))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_large_matmul_a_large_add_and_a_tiny_one_get_their_labels(backend):
    model = Applies(lambda square, long, tiny: (square @ square, long + long, tiny + tiny))
    inputs = {"square": (384, 384), "long": (2000, 2000), "tiny": (1, 4)}
    result = effprobe.profile(
        model, inputs=randn(*inputs.values()), backend=backend, progress=False
    )
    layers = (
        with_stored_times(result).layer_frame().dropna(subset="bound").sort_values("memory_bytes")
    )
    assert layers.bound.tolist() == ["overhead", "compute", "memory"]


def test_time_goes_to_the_operator_that_spent_it(here):
    imports = """
@torch.library.custom_op("slow::wait", mutates_args=())
def wait(x: torch.Tensor) -> torch.Tensor:
    time.sleep(0.02)
    return x.clone()
"""
    model = tiny.factory("net.py", "return wait(self.dense(x)).relu()", imports=imports)
    (layer,) = (
        x for x in effprobe.profile(model, backend="torch").rows[0].layers if "wait" in x.op
    )
    assert layer.best_ms >= 20


def test_a_model_whose_operators_vary_is_refused():
    def forward(x):
        return x.exp() if torch.rand(()) < 0.5 else x.sin()

    with pytest.raises(effprobe.CannotRun, match="other operators each time"):
        effprobe.profile(Applies(forward), inputs="1x4", backend="torch", progress=False)


def onnx_layers(path, tmp_path):
    """In this process, over two calls."""
    (subject,) = Field.of([path], None, None, tmp_path).subjects(None, tmp_path)
    subject = staged(subject, [None], 0)
    target = Target(backend="onnxruntime", batch=subject.settled[None].batch)
    clock = onnx_clock.OrtClock(subject, target, 0, tmp_path)
    clock.profiled.call()
    return clock.layers(None)


class Gated(nn.Module):
    """Pre-activation, a swish and a squeeze-and-excite gate, which the optimizer all rewrites."""

    def __init__(self):
        super().__init__()
        self.norm, self.gate = nn.BatchNorm2d(32), nn.Conv2d(32, 32, 1)
        self.first, self.second = nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 32, 1)

    def forward(self, x):
        y = nn.functional.silu(self.first(self.norm(x).relu()))
        return self.second(y * self.gate(y.mean((2, 3), keepdim=True)).sigmoid()) + x


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (nn.Sequential(nn.Conv2d(3, 32, 1), Gated(), Gated()), (1, 3, 8, 8)),
        (nn.Sequential(nn.TransformerEncoderLayer(16, 2, 40, activation="gelu")), (1, 5, 16)),
    ],
)
def test_each_product_lands_on_the_node_that_does_it(tmp_path, model, shape):
    path = export(model, randn(shape), tmp_path / "model.onnx")
    layers = onnx_layers(path, tmp_path)
    products = [x.madds for x in effprobe.count(path).operators if x.madds]
    assert sorted(x.madds for x in layers if x.madds) == sorted(products)
    assert {x.op for x in layers if x.madds} <= {
        "Conv",
        "FusedConv",
        "Gemm",
        "MatMul",
        "FusedMatMul",
    }
    assert [x.op for x in layers if x.kind == "no layer"] == []
    assert not any("Add" in x.members[0] for x in layers if x.members and x.op == "Conv")


def test_convs_are_found_between_the_casts_around_half_precision(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 1)).half()
    path = export(model, (torch.ones(1, 3, 8, 8).half(),), tmp_path / "model.onnx")
    found = [(x.name, x.op != "no node") for x in onnx_layers(path, tmp_path) if x.madds]
    assert found == [("/0/Conv", True), ("/2/Conv", True)]


def test_a_function_is_one_layer_with_all_that_it_runs(tmp_path):
    inside = [node("MatMul", "a b", "p"), node("Tanh", "p", "c")]
    dense = helper.make_function("own", "Dense", "ab", "c", inside, [helper.make_opsetid("", 21)])
    nodes = [node("own::Dense", "x w", "h"), node("own::Dense", "h v")]
    made = graph(nodes, {"x": [2, 6]}, [weight("w", 6, 5), weight("v", 5, 3)])
    layers = onnx_layers(saved(tmp_path / "model.onnx", made, functions=[dense]), tmp_path)
    assert [(x.name, x.op, x.madds) for x in layers] == [("h", "Dense", 60), ("y", "Dense", 30)]


def test_a_model_without_operators_is_a_row_and_a_caught_error_is_no_fault():
    def careful(x):
        try:
            return x.view(7)
        except RuntimeError:
            return x.exp()

    result = effprobe.profile(nn.Identity(), Applies(careful), inputs="1x4", backend="torch")
    assert [layer.op for layer in result.rows[0].layers] == ["exp"]
    assert "does no work" in result.rows[1].failure.detail


def test_unnamed_nodes_and_loops(tmp_path):
    carried = {"i": (TensorProto.INT64, []), "go": (TensorProto.BOOL, []), "h": [1, 6]}
    body = graph([node("MatMul", "h w", "n"), node("Identity", "go", "on")], carried, (), "on n")
    nodes = [
        node("MatMul", "x v", "a"),
        node("Loop", "trips _ a", "b", body=body),
        node("MatMul", "b u"),
    ]
    weights = [weight("v", 5, 6), weight("w", 6, 6), weight("u", 6, 2), constant("trips", 7)]
    path = saved(tmp_path / "model.onnx", graph(nodes, {"x": [1, 5]}, weights))
    found = [(x.name, x.op, x.madds, x.op != "no node") for x in onnx_layers(path, tmp_path)]
    assert found == [("a", "MatMul", 30, True), ("b", "Loop", 252, True), ("y", "MatMul", 12, True)]


def launch(correlation, at):
    return {"cat": "cuda_runtime", "ts": at, "dur": 3, "args": {"correlation": correlation}}


def kernel(correlation, length, category="kernel"):
    return {"cat": category, "ts": 5000, "dur": length, "args": {"correlation": correlation}}


# Written out in the format of torch's profiler. The kernels run long after they were launched.
GPU_TRACE = {
    "baseTimeNanoseconds": 7_000_000_000,
    "traceEvents": [
        *(launch(1, 1002), launch(2, 1008), launch(3, 1015), launch(4, 1021)),
        *(kernel(4, 50), kernel(2, 20), kernel(1, 300), kernel(3, 7, "gpu_memcpy")),
    ],
}


def test_a_kernel_belongs_to_the_operator_that_launched_it_not_the_one_that_ran_beside_it():
    spans = [(1000, 1010), (1012, 1013), (1020, 1030), (4990, 5400)]
    times, stray = kernels.kernel_times_ms(spans, GPU_TRACE)
    np.testing.assert_allclose([*times, stray], [0.32, 0, 0.05, 0, 0.007])


def test_the_two_profilers_clocks_meet():
    calls = [[{"ts": 600, "dur": 10}, {"ts": 620, "dur": 10}]]
    (call,), stray = onnx_clock.in_kernel_time(calls, GPU_TRACE, began_ns=7_000_400_000)
    np.testing.assert_allclose([*(event["dur"] for event in call), stray], [320, 50, 0.007])


LIMITS = Limits(
    madds_per_s=1e9, bytes_per_s=[(10**4, 1e11), (10**8, 1e9)], overhead_ms={"other": 0.002}
)


@pytest.mark.parametrize(
    ("fields", "bound", "limit_ms", "remark"),
    [
        ({"kind": "matmul", "madds": 10**6, "memory_bytes": 10**6}, "compute", 1.0, ""),
        ({"memory_bytes": 10**6}, "memory", 0.1, ""),  # between the cache and main memory
        ({"memory_bytes": 100}, "overhead", 0.002, ""),
        ({"kind": "dense conv", "madds": 4 * 10**6}, "compute", 4.0, "Winograd"),
        ({"op": "QLinearConv", "madds": 4 * 10**6}, "compute", 4.0, "integers"),
        ({"memory_bytes": 10**9}, "memory", 1000, "unknown"),
    ],
)
def test_a_layer_is_bound_by_its_slowest_floor(fields, bound, limit_ms, remark):
    layer = Layer(**{"name": "", "op": "", "kind": "element-wise", "time_ms": 2.0} | fields)
    found = standing(layer, LIMITS)
    assert (found.bound, found.limit_ms) == (bound, pytest.approx(limit_ms))
    assert found.share == pytest.approx(limit_ms / 2)
    assert remark in found.remark and bool(remark) == bool(found.remark)


def test_limits_are_the_best_that_the_probes_reached():
    def layer(name, size, ms, madds=0):
        kind = "matmul" if madds else "element-wise"
        return Layer(
            name=name, op="", kind=kind, madds=madds, memory_bytes=size, time_ms=ms, best_ms=ms
        )

    streams = [layer("", 8, 0.5), layer("a", 1000, 2.5), layer("a", 900, 9), layer("b", 9000, 3.5)]
    limits = limits_from([layer("", 8, 1, 10), layer("", 8, 4, 8000)], streams)
    assert (limits.madds_per_s, limits.overhead_ms) == (2e6, {"matmul": 1, "other": 0.5})
    assert limits.bytes_per_s == [(1000, 3e6), (9000, 3e6)]


def test_limits_are_cached_by_machine_and_target(planted, tmp_path, monkeypatch):
    monkeypatch.setenv("EFFPROBE_CACHE", str(tmp_path))
    measured = []

    def get(machine=planted.machine, again=False, **target):
        probes = probes_for(Target(**target), quantized=False)
        cached_limits(probes, machine, lambda: measured.append(1) or LIMITS, again=again)
        return len(measured)

    upgraded = planted.machine.model_copy(update={"versions": {"torch": "99"}})
    assert [get(), get(batch=8), get(threads=2), get(upgraded), get(again=True)] == [1, 1, 2, 3, 4]
    for file in tmp_path.glob("limits/*"):
        file.write_text("{")
    assert get() == 5


@pytest.mark.parametrize("path", sorted(REPORTS.glob("shares-*/result.json")))
def test_a_stored_profile_opens_whole_beside_the_published_shares(path):
    result = effprobe.load(path)
    assert json.loads(result.model_dump_json(exclude_unset=True)) == json.loads(path.read_text())
    assert max(map(len, str(result).splitlines())) <= 100
    assert all(sum(x.values()) == 100 for each in result.published.values() for x in each.values())
