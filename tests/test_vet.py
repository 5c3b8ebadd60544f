"""Planted faults, and all that a vet writes."""

import json
from xml.etree import ElementTree

import faulty
import numpy as np
import onnx
import pytest
import torch
from commands import run
from fake_machine import use_stored_times
from pages import opened
from tiny import statuses

import effprobe
from effprobe.backends.onnx_graphs import write_convs
from effprobe.models.stack import Conv
from effprobe.vet.findings import CODES

pytestmark = pytest.mark.filterwarnings("ignore")

SHAPE = "1x16x8x8"
GATES_ONLY = {"ignore": list(CODES), "progress": False}
X = torch.randn(1, 16, 8, 8, generator=torch.Generator().manual_seed(0))


def planted(name):
    return f"{faulty.__file__}:{name}"


def exported(module, path, **options):
    """The older exporter bakes in what it sees."""
    torch.onnx.export(module.eval(), (X,), path, dynamo=False, input_names=["x"], **options)
    return path


@pytest.mark.parametrize(
    ("name", "words", "code", "gate"),
    [
        ("Branches", ["--backend", "onnxruntime"], 1, "export"),
        ("Overflows", ["--precision", "fp16"], 1, "finite"),
        ("NotFinite", [], 1, "finite"),
        ("Hangs", ["--timeout", "3s", "--max-params", "1M"], 4, "runs"),
        ("Dies", ["--max-latency", "1s"], 4, "runs"),
        ("custom", ["--max-flops", "1G"], 3, "flops"),
        ("Deaf", ["--backend", "onnxruntime"], 3, "parity"),
    ],
)
def test_a_planted_fault_gives_its_exit_code(tmp_path, name, words, code, gate):
    quiet = [word for each in CODES for word in ("--ignore", each)]
    done = run("vet", planted(name), "--input", SHAPE, *words, *quiet, "--json", "--out", tmp_path)
    result, verdict = json.loads(done.stdout), {1: "fail", 3: "undecided", 4: "could not run"}[code]
    assert (done.returncode, result["verdict"], result["passed"]) == (code, verdict, False)
    assert gate in [each["code"] for each in result["gates"] if each["status"] == verdict]
    suite = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert (
        suite.find(f".//testcase[@name='{gate}']/{'failure' if code == 1 else 'error'}") is not None
    )


@pytest.mark.parametrize("role", ["original", "baseline"])
def test_a_branch_that_an_export_baked_in_is_caught(tmp_path, role):
    module = faulty.Branches()
    file = exported(module, tmp_path / "baked.onnx")
    if role == "baseline":  # which cannot be exported, so it fails too, but for another cause
        result = effprobe.vet(file, baseline=module, inputs=SHAPE, **GATES_ONLY)
    else:
        result = effprobe.vet(file, original=module, **GATES_ONLY)
    assert (result.verdict, statuses(result)["parity"]) == ("fail", "fail")
    with pytest.raises(AssertionError, match=r"parity: .* Relative error: 200%"):
        result.assert_passed()


class Pair(torch.nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work = work

    def forward(self, a, b, mask):
        return self.work(a, b, mask.float()), 3 * a


@pytest.mark.parametrize(
    ("work", "status"),
    [
        (lambda a, b, mask: (b - 2 * a) * mask, "fail"),
        (lambda a, b, mask: a - 2 * b + 0 * mask, "fail"),
        (lambda a, b, mask: (a - 2 * b) * mask, "pass"),
    ],
    ids=["swapped inputs", "a dropped mask", "other orders"],
)
def test_parity_tells_each_input_from_the_others(tmp_path, work, status):
    inputs = (torch.ones(1, 8), torch.ones(1, 8), torch.ones(1, 8, dtype=torch.int64))
    for name, own in (("old", lambda a, b, mask: (a - 2 * b) * mask), ("new", work)):
        torch.onnx.export(
            Pair(own),
            inputs,
            tmp_path / name,
            dynamo=False,
            input_names=["a", "b", "mask"],
            output_names=["y", "z"],
        )
    model = onnx.load(tmp_path / "new")
    model.graph.input.reverse()
    model.graph.output.reverse()
    onnx.save(model, tmp_path / "new")
    result = effprobe.vet(tmp_path / "new", original=tmp_path / "old", **GATES_ONLY)
    assert statuses(result)["parity"] == status


def test_an_export_is_held_to_a_factory_with_its_weights(tmp_path):
    module = faulty.Plain()
    torch.save(module.state_dict(), tmp_path / "weights.pt")
    file, options = exported(module, tmp_path / "a.onnx"), {"inputs": SHAPE, **GATES_ONLY}
    assert effprobe.vet(
        file, original=planted("Plain"), weights=tmp_path / "weights.pt", **options
    ).passed
    assert statuses(effprobe.vet(file, baseline=faulty.Plain(), **options))["parity"] == "undecided"


@pytest.mark.parametrize(("depth", "status"), [(20, "pass"), (23, "fail")])
def test_a_slowdown_is_judged_against_the_baseline(monkeypatch, depth, status):
    use_stored_times(monkeypatch)
    options = {"inputs": SHAPE, "max_slowdown": "5%", **GATES_ONLY}
    result = effprobe.vet(faulty.Plain(depth), baseline=faulty.Plain(20), **options)
    assert statuses(result)["slowdown"] == status


def test_no_slowdown_is_given_against_a_baseline_that_died():
    options = {"inputs": SHAPE, "max_slowdown": "5%", **GATES_ONLY}
    found = statuses(effprobe.vet(planted("Plain"), baseline=planted("Dies"), **options))
    assert (found["baseline"], found["slowdown"]) == ("could not run", "undecided")


def test_a_slowdown_against_another_batch_is_refused(tmp_path):
    for batch in (1, 4):
        write_convs(tmp_path / f"{batch}.onnx", [Conv(8, 8)], (batch, 8, 4, 4), "fp32")
    with pytest.raises(effprobe.UsageError, match="batch of 1 and its baseline one of 4"):
        effprobe.vet(tmp_path / "1.onnx", baseline=tmp_path / "4.onnx", max_slowdown="5%")


class KeepsOne(faulty.Plain):
    def forward(self, x):
        return self.convs(x).reshape(1, -1)


class Flattens(faulty.Plain):
    def forward(self, x):
        return self.convs(x).view(1, 16 * 8 * 8)


@pytest.mark.parametrize(
    ("module", "status"), [(faulty.Plain(), "pass"), (Flattens(), "fail"), (KeepsOne(), "fail")]
)
def test_a_dynamic_dimension_is_tried_at_a_second_size(tmp_path, module, status):
    file = exported(module, tmp_path / "a.onnx", dynamic_axes={"x": {0: "N"}})
    model = onnx.load(file)
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(model, file)
    (gate,) = (x for x in effprobe.vet(file, **GATES_ONLY).gates if x.code == "dynamic")
    assert (gate.status, "batch 2" in gate.evidence) == (status, True)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("models")
    return exported(faulty.Plain(), folder / "<b>=a&|.onnx", keep_initializers_as_inputs=True)


@pytest.fixture(scope="module")
def vetted(file):
    budgets = {
        "max_latency": "1s",
        "max_p99": "10 s",
        "min_throughput": "1/s",
        "max_memory": "1GiB",
    }
    sizes = {"max_file_size": "10kB", "max_params": 4640, "max_flops": "294.9K"}
    with pytest.MonkeyPatch.context() as patch:
        use_stored_times(patch)
        return effprobe.vet(file, max_memory_access="1MB", **budgets, **sizes)


def test_every_budget_has_its_gate(vetted, file):
    assert statuses(vetted) == {
        **dict.fromkeys(["latency", "p99", "throughput", "memory", "params"], "pass"),
        **dict.fromkeys(["memory-access", "runs", "finite", "responds"], "pass"),
        **dict.fromkeys(["file-size", "flops"], "fail"),  # 294,912
    }
    used = {gate.code: gate.used for gate in vetted.gates}
    assert (used["params"], used["file-size"]) == (1, file.stat().st_size / 10_000)


def test_weights_that_are_listed_as_inputs_are_timed_without_that(vetted, file):
    (found,) = (x for x in [*vetted.findings, *vetted.costless] if x.code == "INITIALIZERS")
    assert found.what.startswith("4 of them") and len(onnx.load(file).graph.input) == 5


def test_the_reports_keep_a_name_as_text(vetted, browser, tmp_path):
    page, trouble = opened(browser, vetted, tmp_path)
    assert (trouble, page.inner_text("h1")) == ([], "<b>=a&|.onnx fails: file-size, flops.")
    assert effprobe.load(tmp_path / "saved") == vetted
    assert r"\<b\>=a\&\|.onnx" in (tmp_path / "saved/report.md").read_text()
    suite = ElementTree.parse(tmp_path / "saved/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite)) == ("11", "2", 11)
    assert max(map(len, str(vetted).splitlines())) <= 100


def test_a_file_gives_what_the_command_line_does_not(file, tmp_path):
    (tmp_path / "below").mkdir()
    (tmp_path / "old.onnx").write_bytes(file.read_bytes())
    (tmp_path / "pyproject.toml").write_text(
        '[tool.effprobe.vet]\nbaseline = "old.onnx"\nmax-params = "1K"\nMax_Flops = "1K"\n'
        f"ignore = {list(CODES)}\n",
        encoding="utf-8-sig",
    )
    done = run("vet", file, "--max-params", "1M", "--json", cwd=tmp_path / "below")
    result = json.loads(done.stdout)
    assert [(x["code"], x["status"]) for x in result["gates"][:2]] == [
        ("params", "pass"),
        ("flops", "fail"),
    ]
    assert (result["rows"][0]["name"], result["findings"]) == ("old.onnx", [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('max-latancy = "5ms"', "max-latancy is an unknown key. Did you mean max-latency"),
        ("max-latency = 5", "a time with its unit"),
        ("max-latency = 5ms", "need straight quotes"),
        ('max-slowdown = "5%"', "Add --baseline"),
        ('explore = "yes"', "true or false"),
        ('[tool.effprobe.vett]\nmax-params = "1M"', "vett is an unknown key"),
        ('ignore = "G5"', "--ignore takes"),
        ("", "has no options"),
    ],
)
def test_a_bad_file_names_the_key(file, tmp_path, text, message):
    (tmp_path / "budgets.toml").write_text(text)
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.vet(file, config=tmp_path / "budgets.toml")


def test_a_conv_finding_comes_with_a_measured_remedy():
    layers = [torch.nn.Conv2d(48, 48, 1, groups=8) for _ in range(3)]
    result = effprobe.assert_fit(
        torch.nn.Sequential(*layers), inputs=(1, 48, 16, 16), ignore="align"
    )
    (found,) = (x for x in [*result.findings, *result.costless] if x.code in ("G2", "ALIGN"))
    (remedy,) = found.remedies
    assert (found.what, sorted(found.layers)) == (
        "1x1 from 48 to 48 in 8 groups (3 times)",
        [*"012"],
    )
    assert remedy.alternative == "1x1 from 16 to 16" and remedy.ratio.low <= remedy.ratio.high


def test_exploring_offers_no_int8_without_real_samples(file):
    exploration = effprobe.vet(file, explore=True, **GATES_ONLY).exploration
    assert exploration.best is None and "--data" in exploration.trials[0].problem


def test_exploring_an_onnx_file_tries_int8(file, tmp_path):
    np.savez(tmp_path / "x.npz", x=np.random.default_rng(0).standard_normal((30, 16, 8, 8)))
    options = {"data": tmp_path / "x.npz", "tolerance": "25%", **GATES_ONLY}
    (trial,) = effprobe.vet(file, explore=True, **options).exploration.trials
    assert (trial.label, trial.problem) == ("onnxruntime int8", None)
    assert 1e-4 < trial.output_error < 0.25 and trial.ratio.high
