"""effprobe replaces or removes only what it wrote, and never an input."""

import contextlib
import functools
import json
import random
import shutil
import tempfile
from pathlib import Path

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import effprobe
from effprobe.data.readers import read_samples
from effprobe.report.folder import OutputFolder
from effprobe.report.manifest import MANIFEST

pytestmark = pytest.mark.usefixtures("here")

REPORTS = Path(__file__).parents[1] / "reports"
LOOKALIKES = [
    *("result.json", "report.html", "report.md", "summary.csv", "layers.csv", "epochs.csv"),
    *("junit.xml", "trace.json", "winner.json", "checkpoint.pt", "candidates.csv", "g1.png"),
    *("ratios.png", "overview.svg", "curves.png", "shares.png", "costs.svg", "notes.txt"),
    *(".notes.4000000.partial", "unfinished-mine.json", "parts/1.json", "net-inferred.onnx"),
    *("mine/report.md", "mine/summary.csv", "mine/todo.txt", "other/result.json"),
]
SMALL = {"inputs": "1x3x8x8", "data": "out/images"}
VERBS = {
    "count": functools.partial(effprobe.count, "out/net.py:make"),
    "compare": functools.partial(effprobe.compare, "out/net.onnx", precision="int8"),
    "profile": functools.partial(effprobe.profile, "out/net.onnx"),
    "vet": functools.partial(tiny.vet, "out/net.onnx", max_params=100),
    "guidelines": functools.partial(effprobe.guidelines, "g1", quick=True, backend="torch", size=4),
    "blockswap": functools.partial(
        effprobe.blockswap, "wrn_10_1", pool="S", samples=1, minibatch=2, **SMALL
    ),
    "train": functools.partial(effprobe.train, "wrn_10_1", epochs=1, **SMALL),
    "run": functools.partial(effprobe.run, "out/sweep.toml"),
    "report": functools.partial(effprobe.report, "out/earlier"),
}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_inputs():
    tiny.dense("out/net.onnx", tiny.draw(8, 4))
    tiny.factory("out/net.py", "return self.dense(x)", imports="import helper")
    write("out/helper.py", "")
    write("out/sweep.toml", '[compare.mine]\nmodels = ["net.onnx"]')
    shutil.copytree(REPORTS / "shares-cpu", "out/earlier")
    for number in range(8):
        Path(f"out/images/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 30 * number).save(f"out/images/{number % 2}/{number}.png")


@pytest.mark.parametrize("verb", VERBS)
def test_no_verb_changes_a_foreign_file_or_an_input(verb):
    rng = random.Random(verb)
    write_inputs()
    mine = contents("out")

    def finishes(overwrite):
        try:
            VERBS[verb](out="out", overwrite=overwrite)
        except effprobe.UsageError as error:
            return str(error)
        finally:
            assert contents("out").items() >= mine.items()
        return True

    for name in LOOKALIKES:
        write(f"out/{name}", f"mine {rng.random()}")
    mine = contents("out")
    # Each refusal names a file in the way. Once those are moved, the run goes through.
    while (outcome := finishes(overwrite=rng.random() < 0.5)) is not True:
        blocking = Path(outcome.split()[0])
        assert blocking in mine, outcome
        del mine[blocking]
        blocking.unlink()
    assert not any(Path("out").rglob("__pycache__"))
    assert (finishes(overwrite=False) is True) == (verb == "run")
    assert finishes(overwrite=True) is True
    written = sorted(x for x in contents("out").keys() - mine.keys() if x.name.startswith("report"))
    edited = rng.choice(written)
    edited.write_bytes(mine.setdefault(edited, edited.read_bytes() + b"My remark."))
    for overwrite in (False, True):
        assert "was changed after effprobe wrote it" in finishes(overwrite)


NAMES = st.sampled_from(["result.json", "report.md", "a.png", "b.png", "winner.json"])
RUN = st.tuples(st.sets(NAMES, min_size=1), st.sets(NAMES, max_size=1), st.booleans())


@given(st.lists(st.one_of(NAMES, RUN, RUN), max_size=10))
def test_any_order_of_runs_and_of_the_users_own_writing(steps):
    with tempfile.TemporaryDirectory() as name:
        folder, mine = Path(name), {}
        for number, step in enumerate(steps):
            if isinstance(step, str):
                (folder / step).write_bytes(mine.setdefault(folder / step, b"mine"))
                continue
            names, inputs, overwrite = step
            before, reads = contents(folder), [folder / x for x in inputs]
            with contextlib.suppress(effprobe.UsageError):
                output = OutputFolder(folder, names, overwrite=overwrite, reads=reads).claimed()
                output.write((x, f"run {number}".encode()) for x in names)
                assert {(folder / x).read_text() for x in names} == {f"run {number}"}
            kept = {x for x in before if x in mine or x in reads or not overwrite}
            assert all(x.read_bytes() == before[x] for x in kept if x.name != MANIFEST)


def test_another_verb_removes_the_earlier_report_but_not_its_model():
    effprobe.load(REPORTS / "fashion-cpu/search-params").save("out")
    effprobe.count("out/winner.json", out="out", overwrite=True)
    assert {path.name for path in Path("out").iterdir()} == {
        *("winner.json", "result.json", "layers.csv", "report.html", "report.md", MANIFEST)
    }
    with pytest.raises(effprobe.UsageError, match="which it starts from"):
        effprobe.blockswap("out/winner.json", out="out", overwrite=True)


def test_a_result_is_drawn_again_in_its_own_folder_but_is_not_changed():
    shutil.copytree(REPORTS / "networks-cpu", "out")
    before = Path("out/result.json").read_bytes()
    effprobe.report("out", out="out", overwrite=True)
    write("scores.csv", "shufflenet_v2_x1_0,70")
    with pytest.raises(effprobe.UsageError, match="which it starts from"):
        effprobe.report("out", accuracy="scores.csv", out="out", overwrite=True)
    assert Path("out/result.json").read_bytes() == before


def test_without_a_record_only_a_whole_result_is_replaced():
    result = effprobe.load(REPORTS / "shares-cpu")
    shutil.copytree(REPORTS / "networks-cpu", "whole", ignore=shutil.ignore_patterns(MANIFEST))
    result.save("whole", overwrite=True)
    assert effprobe.load("whole") == result and not Path("whole/ratios.png").exists()
    write("part/report.md", "mine")
    shutil.copy(REPORTS / "networks-cpu/result.json", "part")
    with pytest.raises(effprobe.UsageError, match="no record that effprobe wrote it"):
        result.save("part", overwrite=True)


def test_a_training_without_a_record_is_replaced_whole():
    write_inputs()
    first = VERBS["train"](out="trained").checkpoint.read_bytes()
    Path("trained", MANIFEST).unlink()
    with pytest.raises(effprobe.UsageError, match="no record"):
        VERBS["train"](out="trained", overwrite=True)
    page = Path("trained/report.html")
    page.write_text(page.read_text().replace(MANIFEST, ""))  # as release 0.1 wrote it
    assert VERBS["train"](out="trained", seed=1, overwrite=True).checkpoint.read_bytes() != first


def test_a_record_cannot_point_out_of_its_folder():
    write("precious.txt", "mine")
    OutputFolder(".", [], overwrite=False).write([("other.txt", b"mine")])
    (checksums,) = json.loads(Path(MANIFEST).read_text())["files"].values()
    record = {"files": {"../precious.txt": checksums}, "place_in_sweep": None}
    write(f"out/{MANIFEST}", json.dumps(record))
    effprobe.count("wrn_10_1", out="out", overwrite=True)
    assert Path("precious.txt").read_text() == "mine"


def test_a_sweep_keeps_an_entry_that_is_left_out_and_goes_on_without_its_summary():
    tiny.dense("net.onnx", tiny.draw(8, 4))
    entry = '[compare.NAME]\nmodels = ["net.onnx"]\n'
    write("sweep.toml", entry.replace("NAME", "a") + entry.replace("NAME", "b"))
    effprobe.run("sweep.toml", out="out")
    before = contents("out/b")
    write("sweep.toml", entry.replace("NAME", "a"))
    Path("out/result.json").write_bytes(Path("out/result.json").read_bytes()[:10])
    assert effprobe.run("sweep.toml", out="out").measured == 0
    assert contents("out/b") == before


def test_another_sweep_does_not_replace_the_first():
    for folder, width in (("p", 4), ("q", 5)):
        tiny.dense(f"{folder}/net.onnx", tiny.draw(8, width))
        write(f"{folder}/sweep.toml", 'models = ["net.onnx"]')
    effprobe.run("p/sweep.toml")
    with pytest.raises(effprobe.UsageError, match="holds another sweep"):
        effprobe.run("q/sweep.toml")


def test_training_does_not_go_on_after_the_classes_have_traded_their_images():
    write_inputs()
    VERBS["train"](out="trained")
    Path("trained/report.md").unlink()  # so it is unfinished
    for old, new in ("0x", "10", "x1"):
        Path("out/images", old).rename(f"out/images/{new}")
    with pytest.raises(effprobe.UsageError, match=r"unfinished run with another .*--data"):
        VERBS["train"](out="trained")


def test_a_report_among_the_samples_does_not_become_a_sample():
    write_inputs()
    effprobe.load(REPORTS / "shares-cpu").save("out/images/report")
    assert read_samples(Path("out/images"), None).label_names == ["0", "1"]
