"""Detection, gates and recipes, without timing anything."""

import faulty
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from effprobe.backends.export import ensure_exported
from effprobe.data.staging import staged
from effprobe.layers.clock import clock_type
from effprobe.models.reference import resolve
from effprobe.models.subject import Subject
from effprobe.results.counts import ConvShape
from effprobe.results.profile import Layer
from effprobe.results.records import Replicate
from effprobe.results.target import Target
from effprobe.vet.budgets import Budgets
from effprobe.vet.findings import CHECKS, suspects
from effprobe.vet.recipes import Conversion, code_for

pytestmark = pytest.mark.filterwarnings("ignore")


def detected(model, inputs, backend, folder):
    subject = staged(Subject("model", 0, resolve(model), inputs, folder), [None], 0)
    target = Target(backend=backend)
    if backend == "onnxruntime":  # as a user's own file
        file = resolve(ensure_exported(subject, target, 0))
        subject = staged(Subject("file", 0, file, None, folder), [None], 0)
    clock = clock_type(backend)(subject, target, 0, folder)
    clock.profiled.call()
    return {each.code: each.layers for each in suspects(clock.layers(None))}


@pytest.mark.parametrize("backend", ["torch", "onnxruntime"])
@pytest.mark.parametrize(
    ("model", "inputs", "expected"),
    [
        ("shufflenet_v1_g8_x1_0", "1x3x64x64", {"G2": 31}),
        ("torchvision:mobilenet_v2", "1x3x64x64", {"G1": 30}),
        (f"{faulty.__file__}:Inception", "1x16x8x8", {"G3": 4}),
        (f"{faulty.__file__}:Plain", "1x16x8x8", {}),
        ("wrn_16_2", None, {}),
    ],
    ids=lambda value: str(value).rpartition(":")[2],
)
def test_each_network_breaks_its_own_guideline(tmp_path, backend, model, inputs, expected):
    found = detected(model, inputs, backend, tmp_path)
    assert {
        code: len(found[code]) for code in ("G1", "G2", "G3") if code in found
    }.items() >= expected.items()
    assert expected or not found.keys() & {"G1", "G2", "G3", "ALIGN"}


@given(st.integers(5, 200), st.integers(5, 200), st.sampled_from([1, 3, 4, 8]))
def test_an_alternative_keeps_its_guideline_and_about_the_flops(inputs, outputs, groups):
    shape = ConvShape(inputs * groups, outputs * groups, (1, 1), groups, 49)
    for check in CHECKS.values():
        if check.alternative and check.offenders([Layer(name="", op="", kind="other", conv=shape)]):
            other = check.alternative(shape)
            assert not check.offenders([Layer(name="", op="", kind="other", conv=other)])
            assert min(inputs, outputs) < 24 or other.madds == pytest.approx(shape.madds, rel=0.2)


def workers(latencies_ms, calls=3):
    return [
        Replicate(worker=n, rounds_ms=[[ms] * calls], baseline_ms=[1.0])
        for n, ms in enumerate(latencies_ms)
    ]


@pytest.mark.parametrize(
    ("budget", "status"),
    [
        ({"max_latency": "1.5ms"}, "pass"),
        ({"max_latency": "1.49ms"}, "undecided"),
        ({"max_latency": "0.99ms"}, "fail"),
        ({"min_throughput": "2000/s"}, "pass"),
        ({"min_throughput": "3k/s"}, "undecided"),
        ({"min_throughput": "4.1k/s"}, "fail"),
        ({"max_slowdown": "51%"}, "pass"),
        ({"max_slowdown": "5%"}, "undecided"),
        ({"max_p99": "1min"}, "undecided"),  # 18 calls can show that it is too slow, and no more
        ({"max_p99": "1ms"}, "fail"),
    ],
)
def test_a_timing_gate_needs_its_whole_interval_on_one_side(budget, status):
    budgets, replicates = (
        Budgets.parse(budget | {"baseline": "x"}),
        workers([1, 1.1, 1.2, 1.3, 1.4, 1.5]),
    )
    assert [gate.status for gate in budgets.timing_gates(replicates, batch=4)] == [status]
    assert budgets.is_open(replicates, batch=4) == (status == "undecided")


def test_stalls_count_against_throughput():
    stalling = [Replicate(worker=n, rounds_ms=[[1, 1, 28]], baseline_ms=None) for n in range(6)]
    (gate,) = Budgets.parse({"min_throughput": "500/s"}).timing_gates(stalling, 1)
    assert (gate.status, gate.evidence[:5]) == ("fail", "100/s")


def test_a_p99_passes_once_there_are_calls_enough():
    (gate,) = Budgets.parse({"max_p99": "2ms"}).timing_gates(workers([1] * 6, calls=100), 1)
    assert gate.status == "pass"


ORT = Target(backend="onnxruntime")


@pytest.mark.parametrize(
    ("target", "conversion"),
    [
        (Target(channels_last=True), Conversion()),
        (Target(precision="bf16"), Conversion()),
        (ORT, Conversion()),
        (ORT, Conversion(varying=((2, 3),))),
        (ORT, Conversion(varying=((2, 3),), traced=True)),
        (Target(backend="onnxruntime", precision="int8"), Conversion(static=True)),
        (Target(backend="onnxruntime", precision="int8"), Conversion()),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_the_lines_of_code_give_the_models_outputs(here, target, conversion):
    scope = {"model": faulty.Plain(), "inputs": (torch.randn(1, 16, 8, 8),)}
    expected = scope["model"](*scope["inputs"]).detach().numpy()
    exec("\n".join(code_for(target, conversion)), scope)
    found = scope["outputs"].float().numpy() if target.backend == "torch" else scope["outputs"][0]
    assert np.abs(found - expected).max() < 0.05
    if conversion.varying:
        assert isinstance(scope["session"].get_inputs()[0].shape[2], str)


def test_the_lines_of_code_keep_the_provider_and_turn_tf32_off():
    code = code_for(Target(device="cuda", tf32=False), Conversion())
    assert "torch.backends.cudnn.allow_tf32 = False" in code
    code = code_for(Target(backend="onnxruntime", provider="openvino"), Conversion(from_file=True))
    assert "providers = [(installed['openvinoexecutionprovider'], {})]" in code
