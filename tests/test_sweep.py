"""Sweeps on this machine: what they measure, keep and refuse."""

import json
import shutil
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import tiny
from commands import killed_when, run
from pages import opened

import effprobe
from effprobe.backends.onnx_graphs import write_convs
from effprobe.models.stack import Conv
from effprobe.sweep import files, running
from effprobe.sweep.files import Files
from effprobe.sweep.hardware import Hardware

QUICK = 'max-time = "1ms"\n'


def write_model(path, depth):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_convs(path, [Conv(8, 8)] * depth, (1, 8, 4, 4), "fp32")


def project(folder, models, text=""):
    write_model(folder / "base.onnx", 1)
    for number in range(models):
        write_model(folder / "мои модели" / f"m{number}.onnx", 2 + number)
    sweep = f'{QUICK}[compare.all]\nmodels = ["base.onnx", "мои модели/*.onnx"]\ntogether = 2\n'
    (folder / "sweep.toml").write_text(sweep + text, encoding="utf-8")
    return folder / "sweep.toml"


def to_do(sweep, out):
    return sum(task.missing for task in effprobe.run(sweep, out=out, dry_run=True).tasks)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a sweep")
    (folder / "scores.csv").write_text("base.onnx,50\nm0.onnx,60\nm1.onnx,70\nm2.onnx,80\n")
    vet = '[vet]\nmodels = ["base.onnx"]\nmax-params = 10\nignore = "page-faults"\n'
    sweep = project(folder, 3, f'accuracy = "scores.csv"\n{vet}')
    return folder, run("run", sweep, "--out", folder / "out")


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "moved")


def test_the_parts_of_a_comparison_make_one_report(finished):
    folder, done = finished
    assert done.returncode == 1, done.stderr  # the vet's gate
    result = effprobe.load(folder / "out/all")
    assert [(row.name, row.baseline) for row in result.rows] == [
        ("base.onnx", True),
        *((f"m{number}.onnx", False) for number in range(3)),
    ]
    assert all(row.ratio.high for row in result.rows[1:]) and "in 2 sets" in result.notices[0]
    assert (folder / "out/all/pareto.png").exists() and (folder / "out/vet/junit.xml").exists()
    assert pd.read_csv(folder / "out/summary.csv").entry.tolist() == ["all"] * 4 + ["vet"]
    assert all(str(folder) not in x.read_text() for x in (folder / "out").rglob("*.json"))


def test_its_page_links_to_the_entries(finished, browser, tmp_path):
    page, trouble = opened(browser, effprobe.load(finished[0] / "out"), tmp_path)
    links = page.eval_on_selector_all("a", "links => links.map(a => a.getAttribute('href'))")
    assert (trouble, links) == ([], ["all/report.html", "vet/report.html"])
    assert all((tmp_path / "saved" / link).exists() for link in links)


def test_a_rerun_does_only_what_is_missing_or_changed(copy):
    sweep, out = copy / "sweep.toml", copy / "out"
    assert to_do(sweep, out) == 0  # though the folder has moved
    (copy / "мои модели/m2.onnx").rename(copy / "мои модели/renamed.onnx")
    write_model(copy / "мои модели/m0.onnx", 9)
    result = effprobe.run(sweep, out=out)
    assert (result.measured, result.reused) == (1, 3)
    rows = result.outcomes[0].result.rows
    assert [(x.name, x.cost.params // 64) for x in rows[1:]] == [
        ("m0.onnx", 9),
        ("m1.onnx", 3),
        ("renamed.onnx", 4),
    ]
    text = sweep.read_text()
    sweep.write_text(text.replace("together = 2", 'precision = ["fp32", "int8"]'))
    assert to_do(sweep, out) == 3
    sweep.write_text(text)
    write_model(copy / "base.onnx", 7)
    assert to_do(sweep, out) == 4


def test_another_runtime_or_a_damaged_part_is_measured_again(copy, monkeypatch):
    sweep, out = copy / "sweep.toml", copy / "out"
    first = min((out / "parts").glob("*.json"))
    first.write_bytes(first.read_bytes()[:100])
    assert to_do(sweep, out) == 2
    monkeypatch.setattr("effprobe.backends.onnx_wheels.installed", lambda: {"onnxruntime": "9"})
    assert to_do(sweep, out) == 4


@pytest.mark.parametrize(
    "changed", ["parts/width.py", "parts/more.py", "helper.py", "settings.json"]
)
def test_a_change_in_what_a_factory_imports_or_reads_counts(tmp_path, monkeypatch, changed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    files = {
        "net.py": "import torch\nfrom parts.width import WIDTH\nimport helper\n",
        "parts/width.py": "from . import more\n",
        "parts/more.py": "",
        "helper.py": "open('settings.json')\n",
        "settings.json": "{}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    before = Files().fingerprint(["net.py:make", "net:make"])
    (tmp_path / changed).write_text("1")
    assert not set(before) & set(Files().fingerprint(["net.py:make", "net:make"]))


def test_one_failure_does_not_stop_the_rest(tmp_path):
    sweep = project(tmp_path, 2)
    damaged = tmp_path / "мои модели/m0.onnx"
    damaged.write_bytes(damaged.read_bytes()[:200])
    done = run("run", sweep, "--json", cwd=tmp_path)
    rows = json.loads(done.stdout)["outcomes"][0]["result"]["rows"]
    assert (done.returncode, [bool(row["latency_ms"]) for row in rows]) == (4, [True, False, True])
    assert "cut short" in rows[1]["failure"]["detail"] and str(tmp_path) not in done.stdout
    assert to_do(sweep, tmp_path / "results/sweep") == 1


def test_a_killed_sweep_goes_on_and_a_second_one_stays_out(tmp_path):
    sweep, out = project(tmp_path, 4), tmp_path / "out"

    def has_a_part():
        if found := any(out.glob("parts/*.json")):
            with pytest.raises(effprobe.UsageError, match="Another sweep is working"):
                effprobe.run(sweep, out=out)
        return found

    killed_when(has_a_part, "run", sweep, "--out", out)
    result = effprobe.run(sweep, out=out)
    assert (result.measured, result.reused, len(result.frame())) == (2, 2, 5)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_the_same_sweep(copy, encoding):
    text = (copy / "sweep.toml").read_text().replace('"мои модели/*.onnx"', r"'мои модели\*.onnx'")
    text = text.replace("max-time", "Max_Time").replace("[compare", "[Compare")
    (copy / "sweep.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert to_do(copy / "sweep.toml", copy / "out") == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[compare.b]\nmodels = ["wrn_10_1"]\nbacth = 2',
            r"\[compare.b\]: bacth is an unknown key. Did you mean batch",
        ),
        (
            '[compare.b]\nmodels = ["wrn_10_1"]\nbatch = 0',
            r"\[compare.b\]: batch takes a whole number",
        ),
        ('[compare.b]\nmodels = ["gone.onnx"]', r"\[compare.b\]: models: There is no file"),
        ('[compare.b]\nmodels = ["gone.py:make"]', "models: There is no file gone.py"),
        ('[compare.b]\nmodels = ["torchvision:resnet5o"]', "models: torchvision has no model"),
        ('[compare.b]\nmodels = ["*.pt2"]', "no file matches"),
        ("[compare.b]\nbatch = 1", "models is missing"),
        ('[compare.ALL]\nmodels = ["wrn_10_1"]', "two entries are called all"),
        ('[compare."../b"]\nmodels = ["wrn_10_1"]', "name it with letters"),
        (
            '[[vet]]\nmodels = ["wrn_10_1"]\nmax-latency = 5',
            r"\[\[vet\]\] number 1: max-latency takes a time",
        ),
        ('[guidelines]\nguidelines = ["g9"]', "guidelines takes g1"),
        ('[comapre]\nmodels = ["wrn_10_1"]', "comapre is an unknown key"),
        ('[profile]\nmodels = ["C:\\models\\a.onnx"]', "single quotes"),
        ('[[vet]]\nmodels = ["wrn_10_1"]\n' * 1001, "over 1,000 entries"),
    ],
    ids=range(14),
)
def test_the_whole_file_is_checked_before_anything_is_made(tmp_path, text, message):
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.run(project(tmp_path, 1, text), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_without_tables_is_one_entry_for_each_thing_that_it_names(tmp_path):
    (tmp_path / "a.toml").write_text(
        'models = ["wrn_10_1", "wrn_16_1"]\nguidelines = "g1"\nbatch = [1, 2]'
    )
    tasks = effprobe.run(tmp_path / "a.toml", out=tmp_path / "out", dry_run=True).tasks
    assert [(task.verb, task.missing) for task in tasks] == [("compare", 1)] * 4 + [
        ("guidelines", 1)
    ]
    assert not (tmp_path / "out").exists()


def test_somebody_elses_result_is_not_replaced(finished, tmp_path):
    shutil.copytree(finished[0] / "out/all", tmp_path / "all")
    with pytest.raises(effprobe.UsageError, match="already holds"):
        effprobe.run(finished[0] / "sweep.toml", out=tmp_path)


def test_nor_is_one_that_was_put_into_a_sweeps_folder(copy):
    shutil.copytree(copy / "out/all", copy / "out/mine")
    with (copy / "sweep.toml").open("a") as file:
        file.write('[profile.mine]\nmodels = ["base.onnx"]\n')
    with pytest.raises(effprobe.UsageError, match="mine already holds result"):
        effprobe.run(copy / "sweep.toml", out=copy / "out")


def test_every_model_gets_a_row_on_every_target_that_takes_it(here):
    tiny.dense("net.onnx", tiny.draw(6, 6))
    models = ["net.onnx", tiny.factory("net.py", "return self.dense(x)")]
    Path("sweep.toml").write_text(
        f'models = {models}\n[compare.both]\n[compare.torch]\nbackend = "torch"'
    )
    both, torch_only = (each.result.rows for each in effprobe.run("sweep.toml").outcomes)
    assert [(x.name, x.target.backend) for x in both if x.latency_ms] == [
        ("net.py:make", "torch"),
        ("net.onnx", "onnxruntime"),
        ("net.py:make", "onnxruntime"),
    ]
    assert [(x.name, bool(x.failure)) for x in torch_only] == [
        ("net.py:make", False),
        ("net.onnx", True),
    ]


def test_threads_are_held_to_the_cores_of_the_machines_that_run_them(here, monkeypatch):
    Path("sweep.toml").write_text('models = ["wrn_10_1"]\nthreads = 1000')
    with pytest.raises(effprobe.UsageError, match="threads takes a whole number from 1 to"):
        effprobe.run("sweep.toml", dry_run=True)
    kinds = [Hardware("a", "small", 4, False), Hardware("b", "large", 1024, False)]
    monkeypatch.setattr(
        running, "connected", lambda address: nullcontext(SimpleNamespace(kinds=kinds))
    )
    assert effprobe.run("sweep.toml", ray="far", dry_run=True).tasks[0].hardware == "large"


def test_a_package_that_may_build_a_model_is_part_of_what_is_remembered(monkeypatch):
    found = []
    for packages in ("timm 1", "timm 2"):
        monkeypatch.setattr(files, "_installed_packages", packages.upper)
        found.append(Files().fingerprint(["timm:resnet18", "my_package.nets:make", "wrn_10_1:S"]))
    assert [one == other for one, other in zip(*found, strict=True)] == [False, False, True]
