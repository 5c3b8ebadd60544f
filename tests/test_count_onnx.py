import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from counting import Applies, constant, export, graph, node, randn, saved, weight
from onnx import TensorProto, helper
from onnxruntime import GraphOptimizationLevel, InferenceSession, SessionOptions, quantization
from torch import nn

import effprobe

pytestmark = pytest.mark.filterwarnings("ignore")

MS = "com.microsoft::"
BOOL, INT32, INT64 = TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def classifier(path):
    nodes = [node("Conv", "x w", "c"), node("Flatten", "c", "f"), node("MatMul", "f m")]
    made = graph(nodes, {"x": ["N", 3, 8, 8]}, [weight("w", 4, 3, 3, 3), weight("m", 144, 5)])
    made.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", 5]))
    return saved(path, made)


def test_the_batch_is_one_unless_it_is_given(classifier):
    assumed = effprobe.count(classifier)
    assert (assumed.madds, assumed.params, assumed.assumed) == (4608, 828, ["batch 1"])
    for given in ({"batch": 2}, {"inputs": "2x3x8x8"}, {"inputs": np.zeros((2, 3, 8, 8), "f")}):
        count = effprobe.count(classifier, **given)
        assert (count.madds, count.assumed, count.depends_on_values) == (9216, [], False)


class Calibration:
    def __init__(self):
        self._batches = iter([{"x": np.ones((1, 3, 8, 8), np.float32)}])

    def get_next(self):
        return next(self._batches, None)


@pytest.mark.parametrize("style", ["dynamic", "QDQ", "QOperator"])
@pytest.mark.parametrize("optimized", [False, True])
def test_quantizing_changes_neither_flops_nor_parameters(classifier, tmp_path, style, optimized):
    small = tmp_path / "small.onnx"
    if style == "dynamic":
        quantization.quantize_dynamic(classifier, small, weight_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_static(
            classifier, small, Calibration(), quantization.QuantFormat[style]
        )
    count = effprobe.count(optimize(small) if optimized else small)
    assert (count.madds, count.params, count.uncounted) == (4608, 828, [])
    assert count.totals.weight_bytes == 828


def optimize(path):
    options = SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    InferenceSession(path, options)
    return options.optimized_model_filepath


def branch(*nodes, inputs=None, outputs="out"):
    return graph(nodes, inputs or {}, outputs=outputs)


def lengths():
    return [constant("seen", [6], np.int32), constant("total", 7, np.int32)]


CASES = {
    "4-bit weights": (
        [node(MS + "MatMulNBits", "x w s", K=32, N=8, bits=4, block_size=32)],
        {"x": [2, 32]},
        [weight("w", 8, 1, 16, dtype=np.uint8), weight("s", 8)],
        512,
    ),
    "transposed gemm": ([node("Gemm", "x w", transA=1)], {"x": [6, 2]}, [weight("w", 6, 5)], 60),
    "fused matmul": (
        [node(MS + "FusedMatMul", "x x", transA=1)],
        {"x": [3, 6, 2]},
        [],
        72,
    ),
    "transposed conv": (
        [node("ConvTranspose", "x w", strides=[2, 2], pads=[1] * 4)],
        {"x": [1, 6, 5, 5]},
        [weight("w", 6, 4, 4, 4)],
        9600,
    ),
    "deformable conv": (
        [node("DeformConv", "x w offset", pads=[1] * 4)],
        {"x": [1, 4, 7, 7], "offset": [1, 18, 7, 7]},
        [weight("w", 6, 4, 3, 3)],
        10584,
    ),
    "einsum": (
        [node("Einsum", "a b", equation="bihd,bjhd->bhij")],
        {"a": [1, 37, 3, 11], "b": [1, 29, 3, 11]},
        [],
        35409,
    ),
    "lstm": (
        [node("LSTM", "x w r", hidden_size=10)],
        {"x": [13, 1, 6]},
        [weight("w", 1, 40, 6), weight("r", 1, 40, 10)],
        8320,
    ),
    "attention with projections": (
        [node(MS + "Attention", "x w b", num_heads=4)],
        {"x": [1, 10, 16]},
        [weight("w", 16, 48), weight("b", 48)],
        13440 - 2560,
    ),
    "multi-head attention": (
        [node(MS + "MultiHeadAttention", "q k v", num_heads=3)],
        {"q": [1, 20, 24], "k": [1, 7, 24], "v": [1, 7, 12]},
        [],
        3 * 20 * 7 * (8 + 4),
    ),
    "grouped-query attention with a past": (
        [
            node(
                MS + "GroupQueryAttention",
                "q k k past past seen total",
                "y k2 v2",
                num_heads=4,
                kv_num_heads=2,
            )
        ],
        {"q": [1, 1, 32], "k": [1, 1, 16], "past": [1, 2, 6, 8]},
        lengths(),
        4 * 7 * 16,
    ),
    "standard attention": ([node("Attention", "q q q")], {"q": [1, 3, 20, 8]}, [], 19200),
    "bfloat16, which has no kernels here": (
        [node("Conv", "x w")],
        {"x": (TensorProto.BFLOAT16, [1, 3, 8, 8]), "w": (TensorProto.BFLOAT16, [4, 3, 3, 3])},
        [],
        3888,
    ),
    "nodes out of order": (
        [node("MatMul", "r w"), node("Relu", "x", "r")],
        {"x": [2, 6]},
        [weight("w", 6, 5)],
        60,
    ),
    "a sequence": (
        [
            node("SplitToSequence", "x", "s"),
            node("SequenceAt", "s one", "row"),
            node("MatMul", "row w"),
        ],
        {"x": [2, 6]},
        [weight("w", 6, 5), constant("one", 1)],
        30,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_known_counts(path, case):
    nodes, inputs, weights, madds = CASES[case]
    count = effprobe.count(saved(path, graph(nodes, inputs, weights), opset=23))
    assert (count.madds, count.uncounted, count.depends_on_values) == (madds, [], False)


@pytest.mark.parametrize(
    "making",
    [
        [node("ConstantOfShape", "shape", "w")],
        [node("Constant", "", "w", value=weight("", 6, 5))],
        [node("Identity", "stored", "t"), node("Transpose", "t", "w")],
    ],
)
def test_weights_built_from_constants_are_weights(path, making):
    weights = [constant("shape", [6, 5]), weight("stored", 5, 6)]
    count = effprobe.count(
        saved(path, graph([*making, node("MatMul", "x w")], {"x": [2, 6]}, weights))
    )
    assert (count.params, count.madds, count.memory_bytes) == (30, 60, 4 * (12 + 30 + 10))


def test_weights_listed_as_inputs_are_not_asked_for(path):
    made = graph([node("MatMul", "x w")], {"x": [2, 6], "w": [6, 5]}, [weight("w", 6, 5)])
    count = effprobe.count(saved(path, made))
    assert (count.inputs, count.params) == (["x=2x6:float32"], 30)


@pytest.mark.parametrize(("flag", "madds"), [(True, 60), (False, 84), (None, 60)])
def test_only_the_branch_that_runs_counts(path, flag, madds):
    then, otherwise = (branch(node("MatMul", f"x {name}", "out")) for name in ("w", "v"))
    nodes = [node("If", "c", then_branch=then, else_branch=otherwise)]
    made = graph(nodes, {"x": [2, 6], "c": (BOOL, [])}, [weight("w", 6, 5), weight("v", 6, 7)])
    count = effprobe.count(saved(path, made), None if flag is None else {"c": np.array(flag)})
    assert (count.madds, count.depends_on_values) == (madds, True)


def looping(path, trips):
    body = branch(
        node("MatMul", "h w", "next"),
        node("Identity", "go", "on"),
        node("Relu", "next", "each"),
        inputs={"i": (INT64, []), "go": (BOOL, []), "h": [2, 6]},
        outputs="on next each",
    )
    nodes = [node("Loop", "n _ x", "last all", body=body), node("MatMul", "all w")]
    return saved(path, graph(nodes, {"x": [2, 6]}, [weight("w", 6, 6), constant("n", trips)]))


def test_a_loop_counts_each_trip_and_its_weights_once(path):
    count = effprobe.count(looping(path, 7))
    assert (count.madds, count.params, count.depends_on_values) == (2 * 7 * 72, 36, False)


def test_an_endless_loop_is_refused(path):
    with pytest.raises(effprobe.UsageError, match="runs over 20,000 times"):
        effprobe.count(looping(path, 2**62))


def test_a_loop_that_ends_on_a_value(path):
    @torch.jit.script
    def doubling(x, w):
        while x.sum() < 100:
            x = x @ w
        return x

    inputs = (torch.ones(1, 2), 2 * torch.eye(2))
    export(Applies(doubling), inputs, path)
    for model in (path, Applies(doubling)):
        count = effprobe.count(model, inputs)
        assert (count.madds, count.depends_on_values, count.uncounted) == (6 * 4, True, [])


def test_scan(path):
    body = branch(node("MatMul", "row w", "out"), inputs={"row": [6]})
    nodes = [node("Scan", "x", "rows", body=body, num_scan_inputs=1), node("MatMul", "rows v")]
    made = graph(nodes, {"x": [9, 6]}, [weight("w", 6, 5), weight("v", 5, 2)])
    assert effprobe.count(saved(path, made)).madds == 9 * 30 + 9 * 10


def test_a_function_is_counted_at_each_call_with_its_attributes(path):
    gemm = node("Gemm", "a b", "c")
    gemm.attribute.add(name="transB", ref_attr_name="flip", type=onnx.AttributeProto.INT)
    opsets = [helper.make_opsetid("", 21)]
    dense = helper.make_function("own", "Dense", ["a", "b"], ["c"], [gemm], opsets, ["flip"])
    nodes = [node("own::Dense", "x w", "h"), node("own::Dense", "h w", flip=1)]
    made = saved(path, graph(nodes, {"x": [2, 6]}, [weight("w", 6, 5)]), functions=[dense])
    assert effprobe.count(made).madds == 120


def test_rows_that_a_mask_lets_through(path):
    model = Applies(lambda self, x: self.fc(x[x[:, 0] > 0]), fc=nn.Linear(6, 9))
    x = torch.tensor([1.0] * 4 + [-1.0] * 6)[:, None].repeat(1, 6)
    count = effprobe.count(export(model, (-x,), path), x.numpy())
    assert (count.madds, count.depends_on_values) == (216, True)


@pytest.mark.parametrize("declared", [False, True])
def test_an_unknown_operator_is_listed_with_all_that_it_hides(path, declared):
    nodes = [node("acme::Mix", "x", "h", taps=3), node("MatMul", "h w")]
    made = graph(nodes, {"x": ["N", 6]}, [weight("w", 6, 5)])
    if declared:
        made.value_info.append(helper.make_tensor_value_info("h", TensorProto.FLOAT, ["N", 6]))
    count = effprobe.count(saved(path, made), batch=2)
    expected = (60, ["acme::Mix"]) if declared else (0, ["MatMul", "acme::Mix"])
    assert (count.madds, count.uncounted) == expected
    effprobe.register_formula("acme::Mix", lambda call: call.inputs[0][1] * call.attributes["taps"])
    try:
        count = effprobe.count(path, batch=2)
    finally:
        effprobe.register_formula("acme::Mix", None)
    assert (count.madds, count.uncounted) == ((78, []) if declared else (18, ["MatMul"]))


@pytest.mark.parametrize("dynamo", [False, True])
def test_both_exporters_give_torchs_count_under_torchs_module_names(path, dynamo):
    block = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
    model = Applies(lambda m, x: m.fc(m.block(x).flatten(1)), block=block, fc=nn.Linear(144, 5))
    inputs = randn((1, 3, 8, 8))
    torch.onnx.export(model.eval(), inputs, path, dynamo=dynamo, verbose=False)
    ours, theirs = (effprobe.count(each, inputs).by_module for each in (model, path))
    assert {name: each.madds for name, each in theirs.items() if each.madds} == {
        name: each.madds for name, each in ours.items() if each.madds
    }
    assert theirs["fc"] == ours["fc"]


def test_weights_stay_on_disk_and_are_found_there_when_needed(path):
    w = np.zeros((2000, 6), np.float32)
    w[:11] = 1
    nodes = [node("Mul", "x w", "p"), node("NonZero", "p", "at"), node("Cast", "at", "f", to=1)]
    made = graph(
        [*nodes, node("Einsum", "f f", equation="ij,kj")], {"x": [6]}, [constant("w", w, "f")]
    )
    assert effprobe.count(saved(path, made), np.ones(6, "f")).madds == 2 * 2 * 66


def test_the_command_imports_neither_torch_nor_onnx(classifier):
    command = [sys.executable, "-X", "importtime", "-m", "effprobe", "count", classifier]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "4,608" in done.stdout
    assert imported & {"torch", "onnx", "pandas", "onnxruntime"} == {"onnxruntime"}
