"""Views of saved runs: the real ones in `reports/`, and damaged copies."""

import json
import shutil
from pathlib import Path

import pytest
from pages import opened

import effprobe
from effprobe.results.records import Failure

REPORTS = Path(__file__).parents[1] / "reports"
SAVED = sorted(REPORTS.glob("guidelines-*/result.json"))
HOSTILE = "<script>alert(1)</script> [bold]x | y"


@pytest.fixture(scope="module")
def result():
    return effprobe.load(SAVED[0])


def only_g1(result):
    rows = [row for row in result.rows if row.experiment == "g1"]
    return result.model_copy(update={"experiments": result.experiments[:1], "rows": rows})


def test_the_reports_are_small_and_all_in_the_index():
    assert sum(each.stat().st_size for each in REPORTS.rglob("*") if each.is_file()) < 15e6
    index = (REPORTS / "README.md").read_text()
    assert [x.name for x in REPORTS.glob("*/") if f"({x.name}/" not in index] == []


@pytest.mark.parametrize("path", sorted(REPORTS.rglob("result.json")), ids=lambda x: x.parent.name)
def test_a_stored_result_opens_whole_and_fits_the_terminal(path):
    result = effprobe.load(path)
    assert json.loads(result.model_dump_json(exclude_unset=True)) == json.loads(path.read_text())
    assert len(result.frame()) == len(getattr(result, "rows", None) or result.epochs)
    # What is meant to be copied stays on one line.
    assert max(len(x) for x in str(result).splitlines() if "MODEL" not in x) <= 100


def test_the_html_is_offline_and_leads_with_the_findings(result, browser, tmp_path):
    page, trouble = opened(browser, result, tmp_path)
    findings = page.locator("table").first.locator(".finding").all_inner_texts()
    assert (trouble, page.locator("img").count()) == ([], 5)
    assert findings == [answer.finding for each in result.experiments for answer in each.answers]


def test_published_figures_are_labelled_in_the_plot(result, tmp_path):
    only_g1(result).save(tmp_path)
    svg = (tmp_path / "g1.svg").read_text()
    assert all(label in svg for label in ("MAC ratio", "published GTX 1080 Ti", "published ARM"))


def test_a_failure_is_shown_everywhere_and_stays_text(result, tmp_path):
    result = only_g1(result)
    failure = Failure(kind="crashed", detail=HOSTILE)
    result.rows[1] = result.rows[1].model_copy(
        update={"failure": failure, "latency_ms": None, "ratio": None, "cost": None}
    )
    result.save(tmp_path)
    assert "[bold]x" in str(result)
    assert list(result.frame().loc[1, ["verdict", "note"]]) == ["crashed", HOSTILE]
    assert "&lt;script&gt;" in (tmp_path / "report.html").read_text()
    assert r"\<script\>alert(1)\</script\> \[bold\]x \| y" in (tmp_path / "report.md").read_text()
    assert "<script>" not in result._repr_html_()


def test_only_a_run_on_several_threads_warns_of_lasting_machine_states(result):
    target = result.rows[0].target.model_copy(update={"threads": 2})
    rows = [*result.rows, result.rows[0].model_copy(update={"target": target})]
    assert "several threads" in str(result.model_copy(update={"rows": rows}))
    assert "several threads" not in str(result)


def test_overwriting_removes_the_old_plots_and_nothing_else(result, tmp_path):
    shutil.copytree(SAVED[0].parent, tmp_path, dirs_exist_ok=True)
    (tmp_path / "mine.png").touch()
    only_g1(result).save(tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.glob("*.png")} == {"g1.png", "mine.png"}


def test_a_folder_that_cannot_be_made_is_refused(result, tmp_path):
    (tmp_path / "file").touch()
    for out, message in (("file", "is a file"), ("file/below", "Cannot write")):
        with pytest.raises(effprobe.UsageError, match=message):
            result.save(tmp_path / out)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "damaged or is not JSON"),
        (lambda text: "[]", "not an effprobe result"),
        (lambda text: text.replace('"format_version":1', '"format_version":2'), "newer effprobe"),
        (lambda text: text.replace('"name":"g1"', '"name":"../g1"'), "damaged at experiments.0"),
    ],
)
def test_a_damaged_result_gets_a_message(tmp_path, damage, message):
    (tmp_path / "result.json").write_text(damage(SAVED[0].read_text()))
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.load(tmp_path)


def test_a_vet_of_the_first_release_opens_whole_and_is_drawn(tmp_path):
    stored = Path(__file__).parent / "released/vet.json"
    result = effprobe.report(stored, out=tmp_path)
    assert json.loads(result.model_dump_json(exclude_unset=True)) == json.loads(stored.read_text())
    assert "passes all" in (tmp_path / "report.md").read_text()
