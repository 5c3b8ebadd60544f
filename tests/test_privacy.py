"""Reports can be shared, and code runs only when the user names it."""

import json
import os
import platform
from pathlib import Path

import pytest
import tiny
import torch
from commands import git, run
from hypothesis import given
from hypothesis import strategies as st

import effprobe
from effprobe.errors import described
from effprobe.results.privacy import anonymous, shareable_path

SECRET = "madeup4f9c2b7e1d8a6035"


@pytest.fixture(autouse=True, scope="module")
def as_bert():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "USER": "bert",
            "HF_TOKEN": SECRET,
            "DB_PASSWORD": "plain words",
        }.items():
            patch.setenv(name, value)
        patch.setattr(platform, "node", lambda: "lab7.example.org")
        yield


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("No file /home/bert/work/w.bin here", "No file w.bin here"),
        ("No file '/home/other/My Models/Weights'", "No file 'Weights'"),
        (r"Cannot open C:\Users\First Last\w.bin", "Cannot open w.bin"),
        (
            "/m/w.pt has 3 where the input/output has 1/2",
            "w.pt has 3 where the input/output has 1/2",
        ),
        ("Cannot read /Users/First Last/x/w.bin and/or that", "Cannot read w.bin and/or that"),
        ("As plain%20words or plain+words", "As ... or ..."),
        ("See file:///home/other/w.bin", "See w.bin"),
        ("Full: /scratch/torchinductor_bert", "Full: torchinductor_..."),
        ("Bert may not use lab7 or lab7.example.org", "... may not use ... or ..."),
        (f"401: {SECRET} and plain words", "401: ... and ..."),
        ("Bad token hf_" + "a1" * 17, "Bad token ..."),
        ("Authorization: Bearer abc123def456", "Authorization: Bearer ..."),
        ("{'password': 'x', 'api_key': 'abcdefgh12'}", "{'password': '...', 'api_key': '...'}"),
        ("postgres://me:pw@db/x", "postgres://...@db/x"),
        (
            "https://a.org/w?download=1&X-Amz-Signature=ab12",
            "https://a.org/w?download=1&X-Amz-Signature=...",
        ),
        ("http://lab7:80/w.bin", "http://...:80/w.bin"),
    ],
)
def test_what_is_left_out(text, shared):
    assert anonymous(text) == shared


@pytest.mark.parametrize(
    "text",
    [
        "Get https://huggingface.co/google-bert/bert-base/resolve/main/w.bin?download=true first",
        "s3://bucket/bert/w.bin",
        "Cannot build hf:google-bert/bert-base-uncased from bert-base.onnx",
        "The node /encoder/layer.0/attention/MatMul and '/Relu_1' give /a/b/Add_output_0.",
        "albert and roberta, 1/2 of N/8, unknown token: [MASK], square root",
    ],
)
def test_what_arrives_unchanged(text):
    assert anonymous(text) == text


@given(st.integers(0, 500), st.sampled_from(" :='\"(/_"))
def test_no_part_of_a_secret_is_left_wherever_a_message_is_cut(length, before):
    message = described(RuntimeError(("word " * 100)[:length] + before + SECRET + " was refused"))
    assert SECRET[:8] not in anonymous(message)


def test_paths(here):
    assert shareable_path("models/bert-base.onnx", is_model=True) == "models/bert-base.onnx"
    assert shareable_path("bert/tiny.onnx", is_model=True) == "tiny.onnx"
    assert [shareable_path(x) for x in ("./random", "./-a.onnx")] == ["./random", "./-a.onnx"]
    (here / "My own models").mkdir()
    assert anonymous(f"No {here}/My own models/w.bin here") == "No w.bin here"
    assert shareable_path("/data/bert") == "..."
    assert shareable_path(here.parent / "scores.csv") == "scores.csv"


def test_a_sweeps_files_hold_no_secret_and_keep_the_models_name(here):
    tiny.dense("bert-base.onnx", tiny.draw(8, 4))
    Path("net.py").write_text(
        "import os\ndef make():\n"
        "    raise OSError(f\"{os.environ['HF_TOKEN']} {os.getcwd()}/x_{os.environ['USER']}\")"
    )
    entries = {"good": "bert-base.onnx", "bad": "net.py:make"}
    Path("sweep.toml").write_text(
        "".join(f'[vet.{k}]\nmodels = "{x}"\n' for k, x in entries.items())
    )
    good, bad = effprobe.run("sweep.toml", out="out").outcomes
    assert good.result.command.startswith("effprobe vet bert-base.onnx")
    assert "OSError: ... x_..." in bad.error
    saved = b"".join(x.read_bytes() for x in Path("out").rglob("*") if x.is_file())
    assert not any(word.encode() in saved for word in (SECRET, str(here), "x_bert"))


def test_names_stay_as_given_and_two_files_from_outside_stay_two(here, monkeypatch):
    models = [tiny.dense(here / name / "model.onnx", tiny.draw(8, 4)) for name in ("old", "new")]
    (here / "work").mkdir()
    monkeypatch.chdir("work")
    assert "compare old/model.onnx new/model.onnx" in effprobe.compare(*models).command
    assert effprobe.compare(models[0], name="/v1/predict").names == ["/v1/predict"]


def test_a_library_imports_no_file_that_merely_lies_in_the_working_folder(here):
    Path("onnxscript.py").write_text("import os\nos.mkdir('ran')")
    model = tiny.factory("m/net.py", "return self.dense(x)")
    assert effprobe.compare(model, backend="onnxruntime").rows[0].latency_ms
    assert not Path("ran").exists()


def test_what_a_models_child_process_prints_stays_out_of_the_json(here):
    model = tiny.factory("net.py", "return self.dense(x)", imports="import os; os.system('echo a')")
    assert json.loads(run("count", model, "--json").stdout)["madds"] == 36


class LeavesAMark:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("stored", "model", "given"),
    [
        ("trust = true", "evil.pt", {}),
        ('baseline = "evil.py:make"', "net.onnx", {}),
        ('original = "evil:make"', "net.onnx", {}),
        ('baseline = "evil.pt"', "net.onnx", {"trust": True}),
        ('weights = "evil.pt"', "wrn_10_1", {"trust": True}),
        ('baseline = "hf:some/model"', "net.onnx", {"trust": True}),
        ('baseline = "git:HEAD"', "evil.py:make", {}),
        ('metric = "evil.py:make"', "net.onnx", {}),
    ],
)
def test_a_found_pyproject_runs_no_code(here, stored, model, given):
    tiny.dense("net.onnx", tiny.draw(8, 4))
    torch.save(LeavesAMark(), "evil.pt")
    Path("evil.py").write_text("import os\nos.mkdir('ran')")
    Path("pyproject.toml").write_text(f"[tool.effprobe.vet]\n{stored}")
    with pytest.raises(effprobe.UsageError, match=r"add --config|Add --trust"):
        tiny.vet(model, **given)
    assert not Path("ran").exists()


def test_a_named_one_does_and_a_found_one_still_names_files(here):
    tiny.dense("net.onnx", tiny.draw(6, 6))
    Path("pyproject.toml").write_text('[tool.effprobe.vet]\nbaseline = "net.onnx"\ntrust = true')
    assert "--baseline net.onnx" in (found := tiny.vet("net.onnx").command)
    assert "--trust" not in found
    baseline = tiny.factory("net.py", "return self.dense(x)")
    Path("pyproject.toml").write_text(f'[tool.effprobe.vet]\nbaseline = "{baseline}"\ntrust = true')
    assert "--baseline net.py:make --trust" in tiny.vet("net.onnx", config="pyproject.toml").command


def test_a_repositorys_own_settings_run_no_code(here):
    tiny.dense("net.onnx", tiny.draw(8, 4))
    Path(".gitattributes").write_text("* filter=mine")
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(*words)
    git("config", "core.fsmonitor", "mkdir ran; true")
    git("config", "filter.mine.clean", "mkdir ran; cat")
    tiny.dense("net.onnx", tiny.draw(8, 4, seed=1))
    assert tiny.vet("net.onnx").commit.endswith("+")
    assert not Path("ran").exists()


def test_only_verbose_shows_a_workers_traceback_and_the_runtimes_log(here):
    ports = "(float[1,4] x, int64[1] place) => (float[1,1] y)"
    tiny.onnx_file("net.onnx", ports, "far = Add(place, n) y = Gather<axis=1>(x, far)", n=[9])
    quiet, verbose = (run("compare", "net.onnx", *more) for more in ([], ["--verbose"]))
    (message,) = (line for line in quiet.stderr.splitlines() if not line.startswith("["))
    assert message.startswith("Error: ONNX Runtime fails in the Gather node: indices element out")
    assert "Traceback" in verbose.stderr and ":onnxruntime:" in verbose.stderr
    assert quiet.returncode == verbose.returncode == 4
