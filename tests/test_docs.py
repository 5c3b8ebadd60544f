import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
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


@pytest.mark.parametrize(
    ("verb", "manual"),
    [
        ("guidelines",) * 2,
        ("count",) * 2,
        ("compare",) * 2,
        ("profile",) * 2,
        ("report", "compare"),
    ],
)
def test_every_option_is_in_the_manual(verb, manual):
    def flags(verb):
        command = typer.main.get_command(app).commands[verb]
        return {flag for param in command.params for flag in param.opts if flag.startswith("--")}

    assert flags(verb) <= set(re.findall(r"`(--[a-z0-9-]+)", page(f"{manual}.md"))) == flags(manual)


@pytest.mark.parametrize("report", ["guidelines-cpu", "networks-cpu", "shares-cpu"])
def test_every_column_is_in_the_manual(report):
    tables = (ROOT / "reports" / report).glob("*.csv")
    columns = [column for table in tables for column in pd.read_csv(table).columns]
    assert "latency_ms" in columns
    assert [column for column in columns if f"`{column}`" not in page("results.md")] == []


def test_the_python_example_runs(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", page("python.md"), re.DOTALL)
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert len(effprobe.load(tmp_path / "results/g4").rows) == 8
