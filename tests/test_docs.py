import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import effprobe
from effprobe.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "reports/README.md"]


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!http)([^)#]+)", path.read_text())
    assert [target for target in targets if not (path.parent / target).exists()] == []


def test_every_option_is_in_the_manual():
    command = typer.main.get_command(app).commands["guidelines"]
    flags = {flag for param in command.params for flag in param.opts if flag.startswith("--")}
    assert flags == set(re.findall(r"`(--[a-z0-9-]+)", page("guidelines.md")))


def test_every_column_is_in_the_manual():
    columns = effprobe.load(ROOT / "reports/guidelines-cpu").frame().columns
    assert [column for column in columns if f"`{column}`" not in page("results.md")] == []


def test_the_python_example_runs(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(effprobe.load(tmp_path / "results/g4").rows) == 8
