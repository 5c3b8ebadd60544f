"""`effprobe count` as users run it: what it prints and saves, and what it refuses."""

import getpass
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import safetensors.torch
import torch
from counting import Applies, constant, graph, node, saved, weight
from torch import nn

import effprobe
from effprobe.cli.app import main
from effprobe.models.reference import resolve


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["effprobe", "count", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capfd.readouterr()

    return run


def conv_file(name="conv.onnx", shape=("N", 3, "H", "W"), **options):
    made = graph([node("Conv", "x w")], {"x": list(shape)}, [weight("w", 400, 3, 3, 3)])
    return saved(Path(name), made, **options)


def test_json_is_alone_on_standard_output(run):
    Path("loud.py").write_text("import torch\nprint('hi')\nmake = lambda: torch.nn.Linear(6, 9)")
    code, out, err = run("loud.py:make", "--input", "4x6", "--json")
    found = json.loads(out)
    assert (code, err) == (0, "hi\n")
    assert [found[key] for key in ("params", "madds", "memory_bytes", "uncounted")] == [
        63,
        216,
        4 * (24 + 63 + 36),
        [],
    ]


@pytest.mark.parametrize(("depth", "rows"), [(0, 0), (1, 1), (2, 5), (3, 10)])
def test_depth_sets_how_much_of_the_tree_shows(run, depth, rows):
    lines = run("shufflenet_v2_x0_5", "--depth", depth)[1].splitlines()
    names = [line[:12].strip() for line in lines]
    assert max(map(len, lines)) <= 100
    assert (names.index("stage3") - names.index("stage2") if depth else "Module" in names) == rows


def test_built_in_names_are_listed(run):
    code, out, _ = run("--list")
    assert code == 0
    assert {"shufflenet_v1_g8_x2_0", "shufflenet_v2_x0_5", "wrn_40_2"} <= set(out.split())


def test_formulas_come_from_a_file(run, monkeypatch):
    monkeypatch.setattr("effprobe.cost.custom.FORMULAS", {})
    saved(Path("m.onnx"), graph([node("acme::Mix", "x")], {"x": [2, 6]}))
    Path("own.py").write_text(
        "import effprobe\neffprobe.register_formula('acme::Mix', lambda c: 7)"
    )
    assert "Not counted: acme::Mix" in run("m.onnx")[1]
    assert json.loads(run("m.onnx", "--formulas", "own.py", "--json")[1])["madds"] == 7


def test_a_saved_count_opens_whole_and_is_not_replaced_unasked(run, tmp_path):
    words = (conv_file(tmp_path / "conv.onnx"), "--input", "1x3x8x8", "--out", "out")
    assert run(*words)[0] == 0
    assert effprobe.load("out") == effprobe.count("conv.onnx", "1x3x8x8")
    layers = pd.read_csv("out/layers.csv")
    assert layers[["op", "backend", "madds"]].values.tolist() == [["Conv", "onnx", 388800]]
    for file in Path("out").iterdir():
        assert str(tmp_path) not in file.read_text()
        assert f"/{getpass.getuser()}" not in file.read_text()
    assert "already holds result.json" in run(*words)[2]
    assert run(*words, "--overwrite")[0] == 0


def test_names_stay_text(tmp_path):
    name = "=<b>[red]|\x1b[2J"
    count = effprobe.count(Applies(lambda m, x: getattr(m, name)(x), **{name: nn.ReLU()}), (2, 2))
    count.save(tmp_path)
    assert "=<b>[red]|\\x1b[2J" in str(count)
    assert "<b>" not in (tmp_path / "report.html").read_text()
    assert r"=\<b\>\[red\]\|" in (tmp_path / "report.md").read_text()
    assert pd.read_csv(tmp_path / "layers.csv").name.tolist() == [f"'{name}"]


def writing(content, name="model.onnx"):
    return lambda: [Path(name).write_bytes(content() if callable(content) else content), name][1:]


def with_external_data(change):
    def make():
        model = onnx.load(conv_file())
        onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin")
        change()
        return ["model.onnx", "--input", "1x3x8x8"]

    return make


def pointing_outside():
    model = onnx.load("model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    Path("model.onnx").write_bytes(model.SerializeToString())


def factory(code, *words):
    return lambda: [
        *writing(f"import torch\n{code}".encode(), "net.py")()[1:],
        "net.py:make",
        *words,
    ]


def state_dict(save=torch.save, **options):
    save(resolve("wrn_10_1", **options).build(0).module.state_dict(), "weights.pt")
    return "weights.pt"


def cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[:-200])
    return path


def reshaping():
    nodes = [node("Reshape", "x shape")]
    return saved(Path("m.onnx"), graph(nodes, {"x": ["N", "T"]}, [constant("shape", [4, 4])]))


def object_array():
    np.savez("real.npz", x=np.array([{}]))
    return "real.npz"


def configured(**sizes):
    Path("config.json").write_text(json.dumps({"model_type": "bert", **sizes}))
    return ["hf:.", "--input", "1x8"]


LINEAR = "make = lambda: torch.nn.Linear(6, 9)"
BAD = {
    "is empty": writing(b""),
    "model.onnx is cut short": writing(lambda: conv_file().read_bytes()[:20_000]),
    "conv.onnx is cut short": lambda: [writing(conv_file().read_bytes()[:-4], "conv.onnx")()[0]],
    "Git LFS pointer": writing(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n"),
    "HTML page": writing(b"\n<!DOCTYPE html><html></html>"),
    "is no ONNX or PyTorch model": writing(b"Entry not found"),
    "GGUF format": writing(b"GGUF\3\0\0\0"),
    "weights.bin, which is missing": with_external_data(lambda: Path("weights.bin").unlink()),
    "weights.bin is cut short": with_external_data(lambda: cut("weights.bin")),
    "outside its folder": with_external_data(pointing_outside),
    "uses opset 99": lambda: [conv_file(opset=99), "--input", "1x3x8x8"],
    "Add --input x=1x3xHxW": lambda: [conv_file()],
    "takes x=1x3x8x8, not 1x3x9x9": lambda: [conv_file(shape=[1, 3, 8, 8]), "--input", "1x3x9x9"],
    "takes only x=1x3x8x8": lambda: [conv_file(shape=[1, 3, 8, 8]), "--batch", "2"],
    "takes 3 channels": lambda: [conv_file(shape="NCHW"), "--input", "1x4x8x8"],
    "too small": lambda: [conv_file(), "--input", "1x3x1x1"],
    "Reshape node fails on [1, 5]": lambda: [reshaping(), "--input", "1x5"],
    "no input called xx. It takes x": lambda: [conv_file(), "--input", "xx=1x3x8x8"],
    "not int64": lambda: [conv_file(), "--input", "1x3x8x8:int64"],
    "Leave --classes out": lambda: [conv_file(), "--classes", "3"],
    "Leave --fvcore out": lambda: [conv_file(), "--fvcore"],
    "Did you mean conv.onnx?": lambda: [conv_file().with_name("conf.onnx")],
    "is a folder": lambda: ["."],
    "Did you mean shufflenet_v2_x1_0?": lambda: ["shuflenet_v2_x1_0"],
    "Did you mean torchvision:resnet50?": lambda: ["torchvision:resnet5O"],
    "Did you mean timm:resnet50?": lambda: ["timm:resnet_50"],
    "write torchvision:resnet50": lambda: ["resnet50"],
    "Cannot read the configuration": lambda: [f"hf:{Path.cwd()}"],
    "not a multiple of the number": lambda: configured(hidden_size=30, num_attention_heads=4),
    "Did you mean attention_mask?": lambda: [*configured(), "--input", "atention_mask=1x8"],
    "no model class called BertConfig": lambda: [f"{configured()[0]}:BertConfig"],
    "a depth of 10, 16, 22": lambda: ["wrn_41_2"],
    "'G(X)' is not a block": lambda: ["wrn_10_1:G(x)"],
    "3 does not divide 16": lambda: ["wrn_10_1:G(3)"],
    "one block or 3, not 2": lambda: ["wrn_10_1:S S"],
    "to have 3 channels": lambda: ["wrn_10_1", "--input", "1x4x32x32"],
    "--input takes 1x3x224x224": lambda: ["wrn_10_1", "--input", "1x3x-32x32"],
    "not '1x3x0x32'": lambda: ["wrn_10_1", "--input", "1x3x0x32"],
    "Did you mean float32?": lambda: ["wrn_10_1", "--input", "1x3x32x32:flaot32"],
    "GB is free": lambda: ["wrn_10_1", "--input", "100000x3x32000x32000"],
    "holds Python objects": lambda: ["wrn_10_1", "--input", object_array()],
    "Cannot read gone.npz": lambda: ["wrn_10_1", "--input", "gone.npz"],
    "raised ZeroDivisionError": factory("make = lambda: 1 / 0"),
    "raised SyntaxError": factory("def make(:"),
    "raised SystemExit": factory("import sys; sys.exit(0)"),
    "Did you mean make_net?": factory("make_net = None"),
    "returned int": factory("make = lambda: 3"),
    "does not state its input": factory(LINEAR),
    "Did you mean input?": factory(LINEAR, "--input", "inptu=1x6"),
    "cannot be multiplied": factory(LINEAR, "--input", "1x7"),
    "as in net.py:make_model": lambda: ["net.py"],
    "No module named 'nowhere'": lambda: ["nowhere.nets:make"],
    "weights.pt holds weights but no architecture": lambda: [state_dict()],
    "but no architecture. Name": lambda: [state_dict(safetensors.torch.save_file)],
    "weights.pt is cut short": lambda: ["wrn_10_1", "--weights", cut(state_dict())],
    "is cut short or damaged": lambda: [
        *("wrn_10_1", "--weights", cut(state_dict(safetensors.torch.save_file)))
    ],
    "add --classes 7": lambda: ["wrn_10_1", "--weights", state_dict(classes=7)],
    "it lacks": lambda: ["wrn_16_1", "--weights", state_dict()],
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_gets_one_line_that_names_the_cause(run, capfd, cause):
    words = BAD[cause]()
    capfd.readouterr()
    code, out, err = run(*words)
    assert cause in err
    assert (code, out, err.count("\n")) == (2, "", 1)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("words", [["trap.pt"], ["wrn_10_1", "--weights", "trap.pt"]])
@pytest.mark.parametrize(
    "save", [torch.save, lambda x, path: Path(path).write_bytes(pickle.dumps(x))]
)
def test_no_code_in_a_file_runs_without_trust(run, save, words):
    save({"weight": Trap()}, "trap.pt")
    code, _, err = run(*words)
    assert (code, "Add --trust" in err, Path("sprung").exists()) == (2, True, False)
