"""The generated networks, against the paper's tables and through both runtimes."""

import numpy as np
import onnx
import pytest
import torch
from fvcore.nn import FlopCountAnalysis
from hypothesis import given
from hypothesis import strategies as st
from networks import groups_of, models_of, open_session, output_of, relative_error

from effprobe.backends import export, onnx_sessions
from effprobe.guidelines.catalog import GUIDELINES
from effprobe.guidelines.groups import FILLING_BATCH, MAX_DEPTH, Scope, lay_out
from effprobe.results.records import Measurement
from effprobe.results.target import Target
from effprobe.timing import tasks

ORT = Target(backend="onnxruntime")

# Multiply-adds, and memory access in elements, of the paper's narrowest networks.
PAPER_COSTS = {
    ("g1", "cuda"): {
        "1:1 (128:128)": (1_027_604_480, 16_384_000),
        "1:2 (90:180)": (1_016_064_000, 17_258_400),
        "1:6 (52:312)": (1_017_569_280, 23_154_560),
        "1:12 (36:432)": (975_421_440, 29_664_000),
    },
    ("g1", "cpu"): {
        "1:1 (32:32)": (64_225_280, 4_034_560),
        "1:2 (22:44)": (60_712_960, 4_158_880),
        "1:6 (13:78)": (63_598_080, 5_727_800),
        "1:12 (9:108)": (60_963_840, 7_357_680),
    },
    ("g2", "cuda"): {
        "g=1 (c=128)": (513_802_240, 8_192_000),
        "g=2 (c=180)": (508_032_000, 11_451_600),
        "g=4 (c=256)": (513_802_240, 16_220_160),
        "g=8 (c=360)": (508_032_000, 22_741_200),
    },
    ("g2", "cpu"): {
        "g=1 (c=64)": (128_450_560, 4_055_040),
        "g=2 (c=90)": (127_008_000, 5_685_300),
        "g=4 (c=128)": (128_450_560, 8_069_120),
        "g=8 (c=184)": (132_715_520, 11_582_800),
    },
}


def cost_of(model):
    return tasks.cost_of(model, Target(), seed=0)


@pytest.mark.parametrize(("name", "device"), PAPER_COSTS)
def test_the_papers_networks_have_the_papers_costs(name, device):
    (group,) = groups_of(name, device=device, quick=True)
    costs = {v.name: cost_of(models_of(group)[v.label]) for v in group.variants}
    found = {name: (cost.madds, cost.memory_bytes // 4) for name, cost in costs.items()}
    assert found == PAPER_COSTS[name, device]


@pytest.mark.parametrize("name", GUIDELINES)
def test_flops_are_what_fvcore_gives_for_the_convs(name):
    for model in models_of(groups_of(name, size=4, depth=2)[0]).values():
        peer = FlopCountAnalysis(model.module(0), torch.randn(model.input_shape(1)))
        assert cost_of(model).madds == peer.unsupported_ops_warnings(False).by_operator()["conv"]


@pytest.mark.parametrize(
    ("name", "device", "label", "channels"),
    [
        ("g1", "cuda", "1:12", ["36:432", "72:864", "144:1728"]),
        ("g1", "cuda", "1:16", ["32:512", "64:1024", "128:2048"]),
        ("g2", "cuda", "g=8", ["c=360", "c=720", "c=1440"]),
        ("g3", "cuda", "2 in series", ["c=90", "c=180", "c=360"]),
        ("g3", "cpu", "2 in parallel", ["c=45", "c=90", "c=180"]),
        ("g4", "cpu", "ReLU", ["c=32", "c=64", "c=128"]),
    ],
)
def test_wider_networks_multiply_the_narrowest(name, device, label, channels):
    groups = groups_of(name, device=device)
    assert [v.channels for g in groups for v in g.variants if v.label == label] == channels


@given(st.sampled_from(["g1", "g2", "g3", "g4"]), st.integers(1, 24))
def test_at_any_width_controls_have_exactly_equal_flops(name, sixteenths):
    (group,) = groups_of(name, widths=[16 * sixteenths], size=2, depth=1)
    madds = {label: cost_of(model).madds for label, model in models_of(group).items()}
    baseline = madds[group.variants[0].label]
    assert all(madds[control.label] == baseline for control in group.controls)
    assert all(0.7 < each / baseline < 1.2 for each in madds.values())


def test_the_filling_batch_runs_at_one_width_unless_it_is_asked_for():
    def widths(batch_given):
        target = Target(device="cuda", batch=FILLING_BATCH)
        scope = Scope([], 56, 10, quick=False)
        groups = lay_out(list(GUIDELINES.values()), [target], scope, batch_given=batch_given)
        return [group.width.channels for group in groups]

    assert widths(batch_given=False) == [128] * 5
    assert len(widths(batch_given=True)) == 13


def test_published_ratios_are_latency_ratios_at_the_matching_width():
    groups = [*groups_of("g1"), *groups_of("g1", widths=[48])]
    rows = [group.rows([Measurement()] * 6) for group in groups]
    assert [each[3].published_gpu_ratio for each in rows] == [
        1480 / 748,
        723 / 392,
        232 / 163,
        None,
    ]
    assert rows[0][3].published_arm_ratio == 76.2 / 57.6
    assert rows[0][5].published_gpu_ratio is None


@pytest.mark.parametrize("name", GUIDELINES)
@pytest.mark.parametrize("depth", [10, MAX_DEPTH])
def test_activations_neither_vanish_nor_overflow_fp16(name, depth):
    for model in models_of(groups_of(name, depth=depth)[0]).values():
        output = output_of(model, Target())
        assert output.std() > 1e-2
        assert np.abs(output).max() < 1e4


def small_networks():
    for name in GUIDELINES:
        (group,) = groups_of(name, widths=[128 if name == "align" else 64], size=6, depth=2)
        yield from (pytest.param(m, id=f"{name} {label}") for label, m in models_of(group).items())


@pytest.mark.parametrize("model", list(small_networks()))
def test_both_runtimes_give_the_same_output(model):
    expected = output_of(model, Target())
    assert relative_error(output_of(model, ORT), expected) < 1e-5
    assert relative_error(output_of(model, Target(channels_last=True)), expected) < 1e-5


@pytest.mark.parametrize("model", list(small_networks()))
def test_the_optimizer_keeps_every_conv_and_its_flops(model, tmp_path):
    export.ensure_exported(model, ORT, 0)
    onnx_sessions.open_session(export.graph_path(model, ORT, 0), ORT, tmp_path / "optimized.onnx")
    graph = onnx.load(tmp_path / "optimized.onnx").graph
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    convs = [node for node in graph.node if node.op_type.endswith("Conv")]
    groups = [next((a.i for a in node.attribute if a.name == "group"), 1) for node in convs]
    intended = [*model.stem, *model.block.chain * model.block.branches * model.depth]
    assert groups == [conv.groups for conv in intended]
    assert len({node.input[1] for node in convs}) == len(intended)
    # Blocked layouts pad the weights with zeros, which are no part of the network.
    taps = sum(np.count_nonzero(weights[node.input[1]]) for node in convs)
    assert taps * model.size**2 == cost_of(model).madds


@pytest.mark.parametrize(
    ("name", "label", "operators"),
    [
        ("g3", "4 in series", {"Conv": 8}),
        ("g3", "4 in parallel", {"Conv": 8, "Add": 6}),
        ("g4", "convs only", {"Conv": 7}),
        ("g4", "ReLU + shortcut", {"Conv": 7, "Relu": 6, "Add": 2}),
    ],
)
def test_every_operator_is_either_run_or_reported_as_fused(name, label, operators):
    model = models_of(groups_of(name, widths=[64], size=6, depth=2)[0])[label]
    rewrite = open_session(model, ORT).rewrite
    kinds = {*rewrite.operators, *rewrite.removed} - {"ReorderInput", "ReorderOutput"}
    assert {k: rewrite.operators.get(k, 0) + rewrite.removed.get(k, 0) for k in kinds} == operators
    assert "Conv" not in rewrite.removed
    assert rewrite.operators.get("ReorderInput", 0) <= 1
    assert cost_of(model).operators == sum(operators.values())
