"""Whole searches, with real timings and real images."""

import json

import pandas as pd
import pytest
from commands import killed_when, run
from fake_machine import use_stored_times
from pages import opened

import effprobe
from effprobe.blockswap import table
from effprobe.results.records import Measurement, Ratio

POOL = "S B(2) B(4) G(2) G(N)"
SMALL = {"pool": POOL, "samples": 12, "finalists": 2, "minibatch": 8, "progress": False}
WORDS = ["wrn_16_1", "--pool", POOL, "--finalists", 2, "--minibatch", 8]


@pytest.fixture(scope="module", autouse=True)
def stored_times(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EFFPROBE_CACHE", str(tmp_path_factory.mktemp("stored")))
        use_stored_times(patch)
        yield


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("search")


@pytest.fixture(scope="module")
def search(images, out):
    return effprobe.blockswap("wrn_16_1", data=images, max_params="80K", out=out, **SMALL)


def test_the_table_of_candidates_is_best_first(search, out):
    frame = pd.read_csv(out / "candidates.csv")
    assert list(frame)[:6] == ["blocks", "params", "madds", "fisher", "predicted_ms", "latency_ms"]
    assert frame.blocks.nunique() == 12 and frame.params.between(72e3, 80e3).all()
    assert frame.fisher.is_monotonic_decreasing and frame.seeds[0] == 9
    assert frame.latency_ms.notna().tolist() == [True] * 2 + [False] * 10


def test_the_winner_is_a_model_for_the_other_verbs(search, out, images, tmp_path):
    count = effprobe.count(out / "winner.json")
    assert (count.params, count.madds) == (search.winner.params, search.winner.madds)
    trained = effprobe.train(out / "winner.json", data=images, images=32, epochs=1, out=tmp_path)
    assert trained.model == search.model_of(search.winner)
    rows = effprobe.compare(out / "winner.json", trained.checkpoint, backend="onnxruntime").rows
    assert [row.cost.madds for row in rows] == [count.madds] * 2
    assert all(row.latency_ms and row.inspection.output_error < 1e-4 for row in rows)


def test_the_result_opens_whole_and_its_report_shows_the_winner(search, out, browser, tmp_path):
    assert effprobe.load(out) == search
    page, trouble = opened(browser, search, tmp_path)
    assert (trouble, page.locator("img").count()) == ([], 3)
    assert search.winner.blocks in page.inner_text("pre") and "FLOPs alone" in page.inner_text("dl")
    assert search.single_block and not list(out.glob("unfinished*"))


def test_without_data_the_candidates_are_unranked_and_the_table_is_reused(
    search, tmp_path, monkeypatch
):
    monkeypatch.setattr(table.Bench, "ratios", None)
    result = effprobe.blockswap("wrn_16_1", max_flops="12M", out=tmp_path, **SMALL)
    frame = result.candidate_frame()
    assert result.winner is None and "unranked" in str(result)
    assert frame.fisher.isna().all() and frame.latency_ms.notna().sum() == 2
    assert not (tmp_path / "winner.json").exists()


@pytest.mark.parametrize("slow_heats", [1, 3])
def test_a_winner_meets_its_latency_budget_by_measurement(search, images, monkeypatch, slow_heats):
    """The timings are invented: the first heats' intervals reach over the budget."""
    heats = []

    def time(bench, cases):
        heats.append(cases)
        high = 1.01 if len(heats) <= slow_heats else 0.99
        ratio = Ratio(value=0.97, low=0.9, high=high, verdict="inconclusive")
        return [Measurement(latency_ms=1, ratio=ratio if n else None) for n in range(len(cases))]

    monkeypatch.setattr(table, "checked", lambda bench, guess, networks: guess)
    monkeypatch.setattr(table.Bench, "time", time)
    result = effprobe.blockswap("wrn_16_1", data=images, max_latency="1x", **SMALL)
    assert all(each.predicted_ratio <= 1 for each in result.candidates)
    too_slow = sum(len(cases) - 1 for cases in heats[:slow_heats])
    timed = [*result.candidates, *result.single_block]
    assert len({x.blocks for x in timed if x.meets_budget is False}) == too_slow
    if slow_heats == 3:
        assert result.winner is None and "no finalist" in str(result)
    else:
        assert result.winner.meets_budget and result.row_of(result.winner).group.endswith("heat 2")


def test_a_latency_budget_holds_for_the_winners_whole_interval(search, images):
    budget = (1 + min(each.predicted_ratio for each in search.candidates)) / 2
    result = effprobe.blockswap("wrn_16_1", data=images, max_latency=f"{budget:.3f}x", **SMALL)
    assert result.winner
    for each in filter(result.row_of, result.candidates):
        assert each.meets_budget == (result.row_of(each).ratio.high <= round(budget, 3))


def test_a_killed_search_ends_as_an_unbroken_one(search, images, tmp_path):
    words = [
        "blockswap",
        *WORDS,
        "--data",
        images,
        "--max-params",
        "80K",
        "--samples",
        300,
        "--out",
        tmp_path,
    ]
    killed_when(lambda: any(tmp_path.glob("unfinished*")), *words)
    saved = json.loads(next(tmp_path.glob("unfinished*")).read_text())
    assert 0 < sum(bool(each["scores"]) for each in saved["candidates"]) < 300
    resumed = json.loads(run(*words, "--json").stdout)
    whole = effprobe.blockswap(
        "wrn_16_1", data=images, max_params="80K", **SMALL | {"samples": 300}
    )
    assert resumed["settings"]["resumed"]
    assert [(x["blocks"], x["scores"]) for x in resumed["candidates"]] == [
        (x.blocks, x.scores) for x in whole.candidates
    ]


@pytest.mark.parametrize(
    ("backbone", "options", "message"),
    [
        ("wrn_40_2", {"max_params": "50K"}, r"from 84,\d+ parameters to 2,243,546 parameters"),
        ("wrn_16_1", {"max_latency": "0.01x", "pool": POOL}, "out of reach: on this target"),
        ("wrn_16_1", {"max_latency": 5}, "as in 5ms or 0.7x"),
        ("wrn_16_1", {"pool": "G(7)"}, "No block of the pool can be built"),
        ("wrn_16_1", {"backend": ["torch", "onnxruntime"]}, "Give --backend once"),
        ("shufflenet_v2_x1_0", {}, "has no blocks to swap"),
    ],
)
def test_what_cannot_be_searched_is_refused(search, backbone, options, message):
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.blockswap(backbone, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blocks": ["S", "S"]}, "one block or 6"),
        ({"backbone": "vgg"}, "unknown"),
        ({"format_version": 2}, "newer effprobe"),
        ({"verb": "blockswap"}, "is a result, not a model"),
    ],
)
def test_a_damaged_candidate_gets_a_message(search, out, tmp_path, change, message):
    (tmp_path / "x.json").write_text(
        json.dumps(json.loads((out / "winner.json").read_text()) | change)
    )
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.count(tmp_path / "x.json")
