"""Vets of two checkouts or of a commit, and their logs."""

import re
import sys
import time
from pathlib import Path

import pytest
from commands import git
from tiny import dense, draw, factory, statuses, vet

import effprobe
from effprobe.report import progress

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]


W = draw(24, 10)


def project(folder, sign):
    """Its helper is imported twice: at the top, and only when the model is called."""
    model = factory(
        f"{folder}/net.py",
        "import late\nreturn parts.core.SIGN * late.SIGN * self.dense(x)",
        imports="import parts.core",
    )
    Path(folder, "parts").mkdir(exist_ok=True)
    Path(folder, "parts/core.py").write_text(f"SIGN = {sign[0]}")
    Path(folder, "late.py").write_text(f"SIGN = {sign[1]}")
    return model


@pytest.mark.parametrize(
    ("signs", "status"), [((1, 1), "pass"), ((-1, 1), "fail"), ((1, -1), "fail")]
)
def test_two_checkouts_share_no_module(signs, status):
    result = vet(project("new", signs), baseline=project("old", (1, 1)))
    assert statuses(result)["parity"] == status


def test_counting_a_factory_leaves_the_import_path_as_it_was(here):
    Path("a").mkdir()
    Path("a/width.py").write_text("OF = 2")
    effprobe.count(factory("a/net.py", "return x[:, : width.OF]", imports="import width"))
    assert not any(folder.startswith(str(here)) for folder in sys.path)


def test_a_baseline_is_taken_from_a_commit_and_the_checkout_stays(monkeypatch):
    git("init", "--initial-branch", "main")
    model = project("models", (1, 1))
    dense("files/a.onnx", W)
    git("add", ".")
    git("commit", "-m", "First")
    project("models", (-1, 1))
    dense("files/a.onnx", W[:, :5])
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    before = git("status", "--porcelain"), Path(".git/index").read_bytes()
    result = vet(model, baseline="git:main")
    assert (statuses(result)["parity"], result.rows[0].name) == ("fail", "net.py:make at main")
    assert "--baseline git:main" in result.command and re.fullmatch(r"\w+\+", result.commit)
    assert [row.cost.params for row in vet("files/a.onnx", baseline="git:HEAD").rows] == [240, 120]
    assert Path(".git/index").read_bytes() == before[1]
    assert git("status", "--porcelain") == before[0]
    with pytest.raises(effprobe.UsageError, match="no commit or branch called 'mian'"):
        vet(model, baseline="git:mian")


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LINE_S", 0.01)
    with progress.progress_bar(shown=True) as update:
        update("Timing", 0.4)
        while "s] Timing: 40%" not in (printed := capsys.readouterr()).err:
            time.sleep(0.01)
    assert printed.out == ""
