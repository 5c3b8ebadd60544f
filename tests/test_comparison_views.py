"""What is said, drawn and saved about a comparison."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import comparison, many_models
from pages import opened
from scipy.stats import spearmanr

import effprobe
from effprobe.results import ranking, statistics
from effprobe.results.comparison import Scores
from effprobe.results.records import Replicate

REPORTS = Path(__file__).parents[1] / "reports"
FOUR = {"base": (100, 10.0), "lean": (50, 20.0), "quick": (200, 5.0), "large": (400, 40.0)}
HOSTILE = ["<img src=x onerror=alert(1)>", "=1+1", "[red]a|b*c*", r"$\frac$ _模型"]


def said(result):
    return " ".join(sentence for each in result.conclusions.values() for sentence in each)


def scores(higher_is_better=True, **values):
    return Scores(title="F1", higher_is_better=higher_is_better, published=False, values=values)


def test_the_conclusions_name_the_winner_and_what_flops_would_have_picked():
    text = said(comparison(FOUR, noise=0))
    assert "quick is fastest" in text
    assert "0.50x (0.50 to 0.50) the time of the baseline, base" in text
    assert "FLOPs would have picked lean, which takes 4.00x" in text
    assert "In 3 of the 6 pairs" in text
    assert "FLOPs 0.20, MAC 1.00" in text


@pytest.mark.parametrize(("ms", "noise"), [(9.9, 0.001), (9.0, 0.5)])
def test_a_small_or_uncertain_lead_makes_no_winner(ms, noise):
    text = said(comparison({"a": (50, 10.0), "b": (100, ms)}, noise=noise))
    assert "cannot be told apart" in text
    assert "FLOPs would" not in text


def test_rows_without_intervals_are_not_called_a_tie():
    result = comparison(FOUR)
    for place, row in list(enumerate(result.rows))[1:]:
        result.rows[place] = row.model_copy(update={"ratio": statistics.ratio(row.replicates[:2])})
    assert said(result).endswith("but no interval backs that.")


def test_a_model_with_an_uncounted_operator_is_not_judged_by_its_flops():
    result = comparison(FOUR)
    lacking = result.rows[1].cost.model_copy(update={"uncounted": ["acme::Mix"]})
    result.rows[1] = result.rows[1].model_copy(update={"cost": lacking})
    assert "FLOPs" not in said(result)
    assert "≥50" in str(result)


@given(st.integers(4, 30), st.integers(0, 99), st.booleans())
def test_correlation_and_pareto_front_follow_their_definitions(count, seed, higher):
    models = many_models(count, seed)
    rows = comparison(models, noise=0).rows
    expected = spearmanr(*zip(*models.values(), strict=True)).statistic
    assert ranking.correlation(rows, ranking.counts(rows, "madds")) == pytest.approx(expected)
    values = {name: madds % 7 for name, (madds, _) in models.items()}
    sign = 1 if higher else -1
    unbeaten = {
        name
        for name, (_, ms) in models.items()
        if not any(
            t < ms and sign * values[x] >= sign * values[name] for x, (_, t) in models.items()
        )
    }
    assert {row.name for row in ranking.pareto_front(rows, scores(higher, **values))} == unbeaten


@pytest.mark.parametrize(
    ("calls", "p90", "p99"), [(49, None, None), (50, 45, None), (499, 450, None), (500, 450, 495)]
)
def test_a_percentile_needs_calls_beyond_it(calls, p90, p99):
    replicates = [Replicate(worker=0, rounds_ms=[range(calls, 0, -1)], baseline_ms=None)]
    assert [statistics.percentile_ms(replicates, each) for each in (90, 99)] == [p90, p99]


@pytest.mark.parametrize(
    ("found", "note"),
    [
        ({"output_error": 1e-6, "input_effect": 0.3}, ""),
        ({"output_error": 0.01, "input_effect": 0.3}, "outputs differ"),
        ({"output_error": 1e-7, "input_effect": 2e-6}, "outputs hardly depend on the input"),
        ({"finite": False}, "outputs are not finite"),
        ({"throttled": True, "shared_gpu": True}, "the GPU throttled; another process used"),
    ],
)
def test_what_makes_a_row_doubtful_is_noted_and_warned_of(found, note):
    result = comparison(FOUR)
    row = result.rows[1]
    result.rows[1] = row.model_copy(update={"inspection": row.inspection.model_copy(update=found)})
    noted = result.frame().note[1]
    assert noted.startswith(note) and bool(noted) == bool(note)
    assert note.partition(";")[0].lower() in str(result).lower()


@pytest.mark.parametrize("count", [2, 200])
def test_the_page_is_offline_and_its_tables_sort(browser, tmp_path, count):
    models = many_models(count)
    result = comparison(
        models, batches=(1, 8), scores=scores(**{x: madds % 97 for x, (madds, _) in models.items()})
    )
    page, trouble = opened(browser, result, tmp_path)
    table = page.locator(".sortable").first
    by_flops = sorted(models, key=models.get)
    for heading, expected in (("FLOPs", by_flops), ("FLOPs", by_flops[::-1]), ("Model", [*models])):
        table.get_by_role("button", name=heading).click()
        assert table.locator("tbody td:first-child").all_inner_texts() == expected
    assert (trouble, page.locator("img").count()) == ([], 4)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len((tmp_path / "saved/report.md").read_text()) < 65_536


def test_names_stay_text_everywhere(browser, tmp_path):
    result = comparison(dict(zip(HOSTILE, FOUR.values(), strict=True)))
    page, trouble = opened(browser, result, tmp_path)
    cells = page.locator(".sortable").first.locator("tbody td:first-child").all_inner_texts()
    assert (sorted(cells), trouble) == (sorted(HOSTILE), [])
    assert all(name in str(result) for name in HOSTILE)
    assert "'=1+1" in pd.read_csv(tmp_path / "saved/summary.csv").name.tolist()
    assert r"| \[red\]a\|b\*c\* |" in (tmp_path / "saved/report.md").read_text()
    assert r"$\frac$" in (tmp_path / "saved/ratios.svg").read_text()


def two_machines():
    return comparison(FOUR, noise=0), comparison(
        FOUR | {"quick": (200, 30.0)}, cpu="Other", noise=0
    )


def test_runs_side_by_side_show_where_the_order_changes(browser, tmp_path):
    here, there = two_machines()
    both = effprobe.report(here, there)
    page, trouble = opened(browser, both, tmp_path)
    text = page.inner_text("body")
    assert "The order changes for 2 pairs" in text
    assert "lean takes 4.00x the time of quick in A: torch, but 0.67x in B" in text
    assert trouble == []
    assert effprobe.load(tmp_path / "saved").runs == [here, there]
    assert both.frame().ratio.tolist() == [*here.frame().ratio, *there.frame().ratio]
    assert "No pair clearly changes" in str(effprobe.report(here, here))
    assert len(effprobe.report(tmp_path / "saved", here).runs) == 3


def test_a_target_meets_its_like_whatever_else_each_run_timed():
    more = comparison(FOUR | {"quick": (200, 30.0)}, batches=(8, 1), noise=0)
    text = " ".join(str(effprobe.report(two_machines()[0], more)).split())
    assert "The order changes for 2 pairs" in text
    assert "in B: torch batch 1" in text


def test_guidelines_go_side_by_side_too_but_not_beside_a_comparison():
    runs = [REPORTS / "guidelines-cpu", REPORTS / "guidelines-cuda"]
    assert "g1 c=128" in str(effprobe.report(*runs))
    with pytest.raises(effprobe.UsageError, match="only if all are from"):
        effprobe.report(runs[0], comparison(FOUR))


def test_the_command_draws_again_without_a_runtime_and_replaces_nothing_unasked(tmp_path):
    comparison(FOUR).save(tmp_path / "first")
    (tmp_path / "f1.csv").write_text("quick,0.5\nlean,0.4\n")

    def run(*words):
        command = [sys.executable, "-X", "importtime", "-m", "effprobe", "report", "first", *words]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    done = run("--out", "second", "--accuracy", "f1.csv", "--json")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"torch", "onnx", "onnxruntime", "matplotlib"} == {"matplotlib"}
    assert json.loads(done.stdout)["scores"]["values"] == {"quick": 0.5, "lean": 0.4}
    assert (tmp_path / "second/pareto.png").exists()
    assert (tmp_path / "second/flops.svg").read_text() == (tmp_path / "first/flops.svg").read_text()
    assert run("--out", "second").returncode == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: x.update(rows=[]), "damaged at rows"),
        (lambda x: x.update(verb="later"), "newer effprobe"),
        (lambda x: x["rows"][1].update(latency_ms="soon"), "damaged at rows.1.latency_ms"),
        (lambda x: x["rows"][1].update(latency_ms=0), "damaged at rows.1.latency_ms"),
    ],
)
def test_a_damaged_comparison_gets_a_message(tmp_path, damage, message):
    document = json.loads(comparison(FOUR).model_dump_json())
    damage(document)
    (tmp_path / "result.json").write_text(json.dumps(document))
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.report(tmp_path)


@pytest.mark.parametrize("path", sorted(REPORTS.glob("networks-*/result.json")))
def test_a_stored_comparison_opens_whole(path):
    result = effprobe.load(path)
    assert json.loads(result.model_dump_json(exclude_unset=True)) == json.loads(path.read_text())
    assert max(map(len, str(result).splitlines())) <= 100
