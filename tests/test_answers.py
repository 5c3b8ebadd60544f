"""From made-up ratios to findings."""

from dataclasses import replace

import pytest
from networks import groups_of

from effprobe.guidelines.answer import answer
from effprobe.guidelines.evidence import Timed
from effprobe.results import statistics
from effprobe.results.records import Cost, Failure, Measurement, Ratio, Rewrite


def measured(variant, ratio, spread=0.005, **facts):
    madds = variant.block.branches * sum(
        conv.inputs * conv.outputs * conv.kernel**2 // conv.groups for conv in variant.block.chain
    )
    sizes = {"params": 1, "memory_bytes": 1, "weight_bytes": 1, "largest_operator_bytes": 1}
    low, high = ratio - spread, ratio + spread
    fields = {
        "cost": Cost(madds=madds, operators=1, uncounted=[], **sizes),
        "latency_ms": ratio,
        "ratio": Ratio(value=ratio, low=low, high=high, verdict=statistics.verdict(low, high)),
    }
    return Measurement(**fields | facts)


def answer_to(name, *widths, quick=True, **facts):
    """Each of `widths` has a ratio for every variant but the baseline. `facts` go to the last."""
    groups = groups_of(name, widths=[128, 256, 512][: len(widths)], device="cuda")
    timed = []
    for group, ratios in zip(groups, widths, strict=True):
        group = replace(group, scope=replace(group.scope, quick=quick))
        baseline, *middle, last = group.variants
        rows = [
            measured(baseline, 1).model_copy(update={"ratio": None}),
            *(measured(v, ratio) for v, ratio in zip(middle, ratios, strict=False)),
            measured(last, ratios[-1]).model_copy(update=facts),
        ]
        timed.append(Timed(group, group.rows(rows)))
    return answer(timed)


def test_the_sentence_has_the_ratio_and_its_interval():
    found = answer_to("g1", [1.1, 1.3, 1.5])
    assert found.finding == "holds"
    assert found.sentence == "At c=128, 1:12 takes 1.50x (1.49 to 1.51) as long as 1:1."
    assert (found.group, found.name, found.flags) == ("g1 c=128", "1:12 (36:432)", [])


@pytest.mark.parametrize(
    ("probes", "finding"),
    [
        ([0.6], "reversed"),
        ([1.0], "no effect"),
        ([0.95], "no effect"),  # 1:12 has 5% fewer FLOPs
        ([1.03], "inconclusive"),
        ([1.0, 1.0, 1.03], "inconclusive"),
        ([1.0, 1.0, 1.4], "holds"),
        ([1.4, 1.0, 0.6], "inconclusive"),
    ],
)
def test_findings_over_widths(probes, finding):
    assert answer_to("g1", *([1, 1, probe] for probe in probes)).finding == finding


def test_an_effect_at_some_widths_is_cited_where_it_shows():
    found = answer_to("g1", [1, 1, 1], [1.1, 1.2, 1.4])
    assert found.sentence.startswith("At c=256")
    assert found.flags == ["at 1 of 2 widths"]


def test_opposite_effects_are_both_given():
    sentence = answer_to("g1", [1, 1, 1.4], [1, 1, 0.6]).sentence
    assert all(part in sentence for part in ("depends on the width", "1.40x", "0.60x"))


def test_a_slowdown_that_the_aligned_control_lacks_is_not_the_guideline():
    found = answer_to("g1", [1.5, 1.6, 1.7, 1.0, 1.0], quick=False)
    assert (found.finding, found.name) == ("no effect", "1:16 (32:512)")
    assert "from the aligned control" in found.flags
    assert any("1:12 takes 1.70x" in note for note in found.notes)


def test_the_papers_widths_cannot_claim_what_the_control_leaves_open():
    found = answer_to("g1", *([1.5, 1.6, 1.7, 1.0, last] for last in (1, 1, 1.03)), quick=False)
    assert found.finding == "inconclusive"


def test_where_the_control_agrees_the_papers_variant_is_cited():
    found = answer_to("g1", [1.5, 1.6, 1.7, 1.1, 1.4], quick=False)
    assert (found.finding, found.name, found.flags) == ("holds", "1:12 (36:432)", [])


@pytest.mark.parametrize(
    ("name", "ratios", "cited"),
    [("align", [1.03, 1.5, 1.15, 1.3], "c=116"), ("g3", [1.1, 1.3, 1, 1], "4 in series (c=64)")],
)
def test_any_probe_can_show_the_effect(name, ratios, cited):
    found = answer_to(name, ratios)
    assert (found.finding, found.name) == ("holds", cited)


def test_a_very_wide_interval_is_flagged():
    wide = Ratio(value=0.89, low=0.19, high=0.9, verdict="faster")
    assert "unsteady" in answer_to("g2", [1, 1, 0.89], ratio=wide).flags


@pytest.mark.parametrize(("ratios", "flagged"), [([2, 1.5, 3], True), ([1.51, 1.5, 3], False)])
def test_an_order_that_is_clearly_not_monotone_is_flagged(ratios, flagged):
    assert ("not monotone" in answer_to("g2", ratios).flags) is flagged


@pytest.mark.parametrize(("share", "flags"), [(0.97, ["launch-bound"]), (0.3, [])])
def test_launch_bound(share, flags):
    assert answer_to("g1", [1, 1, 1], launch_share=share).flags == flags


def test_fusion_of_the_tested_operators_is_flagged():
    rewrite = Rewrite(operators={"Conv": 31}, removed={"Relu": 30, "Add": 10}, blocked_layout=True)
    found = answer_to("g4", [1, 1, 1], rewrite=rewrite)
    assert (found.finding, found.flags) == ("no effect", ["Add and Relu fused away"])


@pytest.mark.parametrize(
    ("ratio", "finding"), [(1.0, "no effect"), (1.036, "no effect"), (1.2, "holds")]
)
def test_alignment_is_not_blamed_for_fixed_costs_or_extra_flops(ratio, finding):
    assert answer_to("align", [ratio, 1, 1, 1]).finding == finding


def test_a_failed_probe_is_inconclusive_and_says_why():
    failure = Failure(kind="out of memory", detail="")
    found = answer_to("g2", [2, 3, 4], failure=failure, ratio=None, latency_ms=None)
    assert found.finding == "inconclusive"
    assert found.sentence == "g=8 (c=360) was not timed: out of memory."
