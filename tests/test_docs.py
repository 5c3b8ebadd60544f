import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import typer
from commands import git, run
from tiny import draw

import effprobe
from effprobe.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "reports/README.md"]

# Added to each command, so that it takes seconds.
SMALLER = {
    "guidelines": "--width 16 --size 6 --depth 1 --max-time 1ms",
    "compare": "--max-time 1ms",
    "blockswap": "--samples 3 --finalists 1 --minibatch 2 --pool 'S B(4)'",
    "train": "--epochs 1 --images 16",
}
NET = "import torch\ndef make():\n    return torch.nn.Conv2d(8, 8, 3), torch.randn(1, 8, 16, 16)\n"


def page(name):
    return (ROOT / "docs" / name).read_text()


def blocks(path, language):
    return re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.DOTALL)


def commands_in(path):
    lines = [line for block in blocks(path, "sh") for line in block.splitlines()]
    lines += re.findall(r"- run: (effprobe .*)", "".join(blocks(path, "yaml")))
    return [shlex.split(line, comments=True) for line in lines]


def named(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("path", PAGES, ids=named)
def test_links_and_scripts_lead_somewhere(path):
    targets = re.findall(r"\]\((?!http)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []
    for program, *words in commands_in(path):
        if program == "python":
            assert (ROOT / words[0]).exists()
        elif program == "make":
            assert f"\n{words[0]}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("verb", [x for x in typer.main.get_command(app).commands if x != "doctor"])
def test_every_option_is_in_the_manual(verb):
    command = typer.main.get_command(app).commands[verb]
    flags = {flag for param in command.params for flag in param.opts if flag.startswith("--")}
    manual = page({"report": "compare.md", "run": "sweeps.md"}.get(verb, f"{verb}.md"))
    assert flags - set(re.findall(r"--[a-z0-9-]+", manual)) == set()


def test_every_column_is_in_the_manual():
    tables = (x for x in (ROOT / "reports").rglob("*.csv") if (x.parent / "result.json").exists())
    columns = {column for table in tables for column in pd.read_csv(table).columns}
    assert "fisher" in columns
    assert [column for column in columns if f"`{column}`" not in page("results.md")] == []


def test_the_python_example_runs(tmp_path):
    (example,) = blocks(ROOT / "docs/python.md", "python")
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(effprobe.load(tmp_path / "results/g4").rows) == 8


@pytest.fixture
def users_folder(tmp_path, images):
    """All the files that the examples speak of."""
    for name, depth in (("old", 24), ("new", 2), ("model", 2)):
        layers = [torch.nn.Embedding(4, 64), *(torch.nn.Linear(64, 64) for _ in range(depth))]
        torch.onnx.export(
            torch.nn.Sequential(*layers),
            (torch.ones(1, 128, dtype=torch.int64),),
            tmp_path / f"{name}.onnx",
            dynamo=False,
            input_names=["input_ids"],
            dynamic_axes={"input_ids": {0: "batch"}},
        )
    for name in ("net", "old", "new"):
        (tmp_path / f"{name}.py").write_text(NET)
    np.savez(tmp_path / "tokens.npz", np.random.default_rng(0).integers(4, size=(8, 128)))
    np.savez(tmp_path / "samples.npz", draw(30, 8, 16, 16))
    git("init", cwd=tmp_path)
    git("add", "new.onnx", cwd=tmp_path)
    git("commit", "-m", "Add the model", cwd=tmp_path)
    git("update-ref", "refs/remotes/origin/main", "HEAD", cwd=tmp_path)
    scores = "old.onnx,70\nnew.onnx,69\nshufflenet_v2_x1_0,69.4\ntorchvision:mobilenet_v2,71.9\n"
    (tmp_path / "scores.csv").write_text(scores)
    (sweep,) = blocks(ROOT / "docs/sweeps.md", "toml")
    (tmp_path / "sweep.toml").write_text(f"width = 16\nsize = 6\ndepth = 1\n{sweep}")
    shutil.copytree(images, tmp_path / "fashion")
    for name in ("laptop", "server"):
        shutil.copytree(ROOT / "reports/networks-cpu", tmp_path / name)
    return tmp_path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "path", [x for x in PAGES if any("effprobe" in words for words in commands_in(x))], ids=named
)
def test_the_commands_run(path, users_folder):
    if path.name == "vet.md":
        (users_folder / "pyproject.toml").write_text(blocks(path, "toml")[0] + 'max-time = "1ms"')
    for words in (each for each in commands_in(path) if "effprobe" in each):
        if any(word.startswith(("hf:", "examples/")) for word in words):
            continue  # they download a model, so test_real_models.py runs them
        verb = words[words.index("effprobe") + 1]
        words += shlex.split(SMALLER.get(verb, ""))
        if verb in ("guidelines", "compare", "profile") and not re.search("onnx|int8", str(words)):
            words += ["--backend", "torch"]  # exporting takes longest
        if words[0] == "torchrun":
            launcher = [sys.executable, "-m", "torch.distributed.run", "--local-addr=127.0.0.1"]
            done = subprocess.run([*launcher, *words[1:]], cwd=users_folder, capture_output=True)
        else:
            done = run(*words[1:], cwd=users_folder)
        # A gate's outcome hangs on timings, so any verdict will do.
        allowed = {0, 1, 3} if verb in ("vet", "run") or "--max-latency" in words else {0}
        if "out of reach: on this target" in str(done.stderr):
            allowed.add(2)
        refused = "cuda" in words and not torch.cuda.is_available()
        assert done.returncode in ({4} if refused else allowed), (words, done.stdout, done.stderr)
