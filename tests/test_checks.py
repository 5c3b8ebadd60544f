"""The comparison of answers, on outputs that are written down. No model runs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from tiny import draw

from effprobe.checks import estimates
from effprobe.checks.agreeing import Comparer, Terms
from effprobe.checks.answering import Answer
from effprobe.checks.criteria import Criteria
from effprobe.checks.kinds import read_outputs
from effprobe.data.samples import Sample
from effprobe.results.vetting import worst


def compared(ours, theirs, *, rounding=None, name="output", keyed=False, **criteria):
    """Each side has an array or a dict for each sample."""
    terms = Terms(Criteria(**criteria), rounding, True, len(ours), None, keyed, keyed, {})
    comparer = Comparer(terms)
    for number, pair in enumerate(zip(ours, theirs, strict=True)):
        outputs = (x if isinstance(x, dict) else {name: np.asarray(x)} for x in pair)
        comparer.add(*(Answer(Sample(f"row {number + 1}"), each) for each in outputs))
    return comparer


def measures(ours, theirs, **options):
    return {each.name: each for each in compared(ours, theirs, **options).measures(len(ours))}


def verdict(ours, theirs, **options):
    return worst(each.status for each in measures(ours, theirs, **options).values())


def flipped(count, flips):
    theirs = np.eye(2, dtype=np.float32)[np.arange(count) % 2]
    return np.concatenate([theirs[:flips, ::-1], theirs[flips:]]), theirs


@pytest.mark.parametrize(
    ("count", "flips", "status", "needed"),
    [
        (200, 5, "pass", None),
        (200, 30, "fail", None),
        (59, 0, "pass", None),
        (50, 0, "undecided", 59),  # 0.95 ** 59 is just under 5%
        (10, 6, "fail", None),
    ],
)
def test_a_share_needs_its_bound_on_one_side(count, flips, status, needed):
    found = measures(*flipped(count, flips), name="logits")["same label"]
    assert (found.value, found.status, found.needed) == (1 - flips / count, status, needed)


@given(st.integers(2, 400), st.floats(0.5, 1))
def test_the_samples_that_are_asked_for_would_decide(count, share):
    hits = round(count * share)
    estimate = estimates.share_of([1] * hits + [0] * (count - hits), [1] * count, count)
    low, high = estimate.bounds
    assert 0 <= low <= hits / count <= high <= 1
    if needed := estimate.against(0.95, at_most=False)[1]:
        low, high = estimate.bounds_with(needed)
        assert needed > count and (low >= 0.95 or high < 0.95)


@pytest.mark.parametrize("count", [60, 200, 1000])
def test_a_model_just_under_the_limit_seldom_passes(count):
    def passes(hits):
        estimate = estimates.share_of([1] * hits + [0] * (count - hits), [1] * count, count)
        return estimate.against(0.95, at_most=False)[0] == "pass"

    passing = [hits for hits in range(round(0.94 * count), count + 1) if passes(hits)]
    assert 0.01 < stats.binom.pmf(passing, count, 0.949).sum() < 0.06


def test_tokens_that_change_together_count_as_one():
    together = estimates.share_of([0] * 2 + [10] * 98, [10] * 100, 100)
    apart = estimates.share_of([9] * 20 + [10] * 80, [10] * 100, 100)
    assert together.value == apart.value and together.bounds[0] < 0.95 < apart.bounds[0]


def test_repeated_samples_are_no_more_evidence():
    (found,) = compared(*flipped(200, 0), name="logits").measures(distinct=2)
    assert (found.status, found.needed) == ("undecided", 59)


def test_a_few_samples_with_no_change_do_not_show_a_small_drop():
    assert estimates.paired_mean([0] * 30, 30).against(0.02, at_most=True)[0] == "undecided"
    assert estimates.paired_mean([0] * 200, 200).against(0.02, at_most=True)[0] == "pass"


def test_one_label_for_every_sample_is_no_evidence():
    theirs = draw(100, 3) + np.float32([50, 0, 0])
    assert verdict(theirs * np.float32([1, 0, 0]), theirs, name="logits") == "undecided"


@pytest.mark.parametrize("shape", [(1000, 2), (200, 20, 2), (50, 2, 8, 8)], ids=str)
def test_a_model_that_finds_only_background_fails(shape):
    axis = 1 if len(shape) == 4 else -1
    lead = np.moveaxis(np.float32([3, 0]).reshape([1] * (len(shape) - 1) + [2]), -1, axis)
    theirs = draw(*shape) + lead
    blind = measures(theirs + lead, theirs, name="logits", kinds={"": "classes"})
    assert [each.status for each in blind.values()] == ["pass", "fail"]
    assert verdict(theirs + 0.01 * draw(*shape, seed=1), theirs, name="logits") != "fail"


def test_the_same_labels_do_not_excuse_ruined_scores():
    theirs = special.softmax(5 * draw(100, 10), axis=1)
    assert verdict(special.softmax(theirs, axis=1), theirs, name="probs") == "undecided"


def test_an_export_may_end_in_the_argmax():
    scores = draw(100, 10)
    assert verdict(scores.argmax(1)[:, None], scores, rounding=1e-3) == "pass"
    assert verdict(scores.argmin(1), scores, rounding=1e-3) == "fail"


def test_a_language_model_is_held_to_its_divergence_too():
    theirs = draw(30, 5, 6000) * 3
    found = measures(theirs / 2, theirs, name="logits")
    expected = special.rel_entr(special.softmax(theirs, -1), special.softmax(theirs / 2, -1))
    assert found["KL divergence"].value == pytest.approx(expected.sum(-1).mean(), rel=1e-4)
    assert (found["same next token"].status, found["KL divergence"].status) == ("pass", "fail")


def test_embeddings_that_all_point_one_way_must_keep_their_neighbours():
    common = 30 * draw(1, 128, seed=2)
    found = measures(common + draw(100, 128, seed=1), common + draw(100, 128), name="embedding")
    assert found["mean cosine"].status == "pass"
    assert found["nearest neighbours kept"].status == "fail"
    assert verdict(draw(100, 128) + 0.02 * draw(100, 128, seed=1), draw(100, 128)) == "pass"


def scene(seed):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(0, 500, (8, 2))
    boxes = np.concatenate([corner, corner + rng.uniform(40, 100, (8, 2))], axis=1)
    return {"boxes": boxes, "scores": rng.uniform(0.3, 1, 8), "labels": rng.integers(3, size=8)}


def as_rows(found):
    return np.column_stack([found["boxes"], found["scores"], found["labels"]])


def as_columns(found):
    start, end = np.split(found["boxes"], 2, axis=1)
    scores = np.eye(3)[found["labels"]] * found["scores"][:, None]
    table = np.column_stack([(start + end) / 2, end - start, scores])
    return np.pad(table, [(0, 40 - len(table)), (0, 0)]).T


@pytest.mark.parametrize("form", [dict, as_rows, as_columns])
@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda x: {name: values[::-1] for name, values in x.items()}, "pass"),
        (lambda x: x | {"boxes": x["boxes"] + 2, "scores": x["scores"] - 0.06}, "pass"),
        (lambda x: x | {"scores": 0 * x["scores"]}, "fail"),
        (lambda x: x | {"boxes": x["boxes"] + 40}, "fail"),
        (lambda x: x | {"labels": (x["labels"] + 1) % 3}, "fail"),
        (lambda x: {name: np.repeat(values, 2, axis=0) for name, values in x.items()}, "fail"),
        (lambda x: {name: values[:0] for name, values in x.items()}, "fail"),
    ],
    ids=["reordered", "nudged", "no scores", "moved", "relabelled", "doubled", "none"],
)
def test_detections_are_matched(form, change, status):
    scenes = [scene(seed) for seed in range(30)]
    found = measures([form(change(x)) for x in scenes], [form(x) for x in scenes])
    assert (list(found), found["boxes matched"].status) == (["boxes matched"], status)


@pytest.mark.parametrize(("sign", "status"), [(1, "pass"), (-1, "fail")])
def test_masks_are_compared_for_the_boxes_that_both_find(sign, status):
    corners = np.float32([[10 * n, 0, 10 * n + 9, 9] for n in range(20)])
    scores, masks = np.linspace(0.9, 0.3, 20, dtype=np.float32), draw(20, 1, 4, 4)
    theirs = {"boxes": corners, "scores": scores, "masks": masks}
    ours = {"boxes": corners[1:], "scores": scores[1:], "masks": sign * masks[1:]}
    assert verdict([ours], [theirs], rounding=0.03) == status


def test_faint_boxes_that_tie_may_change_places():
    boxes = np.float32([[0, 0, 9, 9], [20, 20, 50, 50], [5, 5, 7, 7]])
    found = {"boxes": boxes, "scores": np.float32([0.1, 0.1, 0.05])}
    assert verdict([{**found, "boxes": boxes[[1, 0, 2]]}], [found], rounding=1e-3) != "fail"
    assert verdict([{**found, "boxes": boxes[[2, 1, 0]]}], [found], rounding=1e-3) == "fail"


def test_detectors_that_find_nothing_are_undecided():
    nothing = [scene(seed) | {"scores": np.zeros(8)} for seed in range(30)]
    assert verdict(nothing, nothing) == "undecided"


@pytest.mark.parametrize("rounding", [1e-3, 0.03, 0.15, None])
@pytest.mark.parametrize("axis", [1, 3])
def test_a_large_channel_does_not_hide_a_small_one(rounding, axis):
    scale = np.float32([600, 600, 600, 1]).reshape([4 if n == axis else 1 for n in range(4)])
    theirs = (2 + draw(20, 4, 4, 4)) * scale
    assert verdict(theirs * (scale > 1), theirs, rounding=rounding) == "fail"


@given(st.lists(st.integers(1, 12), min_size=1, max_size=3), st.integers(0, 99), st.booleans())
def test_rounding_passes_whatever_the_shape(shape, seed, rectified):
    theirs = draw(6, *shape, seed=seed)
    for rounding, noise in ((1e-3, 1e-6), (0.03, 3e-4)):
        pair = (theirs + noise * draw(6, *shape, seed=seed + 1), theirs)
        ours, old = (x.clip(0) + (x.size == 6) if rectified else x for x in pair)
        assert verdict(ours, old, rounding=rounding, kinds={"": "tensor"}) == "pass"


@pytest.mark.parametrize(
    ("noise", "criteria", "status"),
    [
        (0.002, {}, "pass"),
        (0.1, {}, "undecided"),
        (0.1, {"tolerance": 0.2}, "pass"),
        (1, {}, "fail"),
    ],
)
def test_a_quantized_tensor_has_no_tolerance_of_its_own(noise, criteria, status):
    theirs = draw(30, 3, 8, 8)
    assert verdict(theirs + noise * draw(30, 3, 8, 8, seed=1), theirs, **criteria) == status


def test_a_guess_about_the_output_does_not_pass_a_large_error():
    theirs = draw(100, 4)
    assert verdict(theirs / 2, theirs) == "undecided"
    assert verdict(theirs / 2, theirs, kinds={"output": "classes"}) == "pass"
    assert verdict(theirs / 4, theirs, kinds={"output": "tensor"}) == "fail"


def test_integers_and_strings_are_right_or_wrong():
    tokens = np.arange(15_000, 15_030)
    assert verdict(tokens + 1, tokens, rounding=1e-3) == "fail"
    words = [f"secret {n}" for n in range(30)]
    comparer = compared(words[::-1], words, rounding=1e-3)
    assert comparer.measures(30)[0].status == "fail" and "secret" not in str(comparer.changes())


def test_outputs_go_by_their_keys():
    a, b = draw(2, 4)
    options = {"rounding": 1e-3, "keyed": True}
    assert verdict([{"b": b, "a": a}], [{"a": a, "b": b}], **options) == "pass"
    assert verdict([{"b": a, "a": b}], [{"a": a, "b": b}], **options) == "fail"
    assert "no b" in compared([{"a": a, "c": b}], [{"a": a, "b": b}], **options).problem


def test_an_output_that_is_zero_but_for_rounding_agrees():
    y = draw(8)
    ours, theirs = ({"y": y, "rest": np.float32([x])} for x in (3e-8, -1e-8))
    assert {x.status for x in compared([ours], [theirs], rounding=1e-3).measures(1)} == {"pass"}


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("logits", draw(2), "classes"),
        ("logits", draw(9, 9), "classes"),
        ("logits", draw(3, 50257), "language"),
        ("logits", draw(19, 8, 8), "classes"),
        ("y", special.softmax(draw(256)), "classes"),
        ("y", draw(1000), "classes"),
        ("y", draw(384), "embedding"),
        ("last_hidden_state", draw(7, 100), "embedding"),
        ("y", draw(3, 8, 8), "tensor"),
        ("y", draw(1, 48_000), "tensor"),
        ("y", draw(1), "tensor"),
        ("present.0.key", draw(7, 64), "tensor"),
    ],
)
def test_each_output_is_taken_for_what_it_is(name, values, kind):
    assert read_outputs({name: values}, {}, {}, None)[name].kind == kind
