import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from effprobe.results import statistics
from effprobe.results.records import Ratio, Replicate


def workers_with(ratios):
    return [
        Replicate(worker=worker, rounds_ms=[[2 * ratio]] * 3, baseline_ms=[2.0] * 3)
        for worker, ratio in enumerate(ratios)
    ]


@pytest.mark.parametrize(("workers", "rank"), [(6, 1), (12, 2), (20, 5)])
def test_the_interval_is_a_pair_of_order_statistics(workers, rank):
    ratio = statistics.ratio(workers_with(range(workers, 0, -1)))
    assert (ratio.low, ratio.high) == pytest.approx((rank, workers + 1 - rank))


def test_the_errors_of_all_looks_add_up_to_under_five_percent():
    lowest_ranks = {
        n: statistics.ratio(workers_with(range(1, n + 1))).low for n in statistics.LOOKS
    }
    assert sum(2 * binom.cdf(round(k) - 1, n, 0.5) for n, k in lowest_ranks.items()) < 0.05


def test_five_workers_give_no_interval_and_no_verdict():
    ratio = statistics.ratio(workers_with([3] * 5))
    assert (ratio.value, ratio.low, ratio.verdict) == (pytest.approx(3), None, "inconclusive")


def test_a_worker_that_met_the_baseline_twice_counts_once():
    assert statistics.ratio(workers_with([2] * 3) * 2).low is None


def test_one_disturbed_round_moves_nothing():
    replicate = Replicate(worker=0, rounds_ms=[[4], [400], [4]], baseline_ms=[2, 2, 2])
    assert statistics.ratio([replicate]).value == pytest.approx(2)
    assert statistics.latency_ms([replicate]) == 4


@pytest.mark.parametrize(
    ("low", "high", "expected", "verdict"),
    [
        (1.04, 1.50, 1.0, "slower"),
        (0.50, 0.96, 1.0, "faster"),
        (0.98, 1.02, 1.0, "equivalent"),
        (1.01, 1.02, 1.0, "equivalent"),
        (1.02, 1.04, 1.0, "inconclusive"),
        (0.90, 1.10, 1.0, "inconclusive"),
        (0.94, 0.96, 0.95, "equivalent"),
        (1.00, 1.01, 0.95, "equivalent"),
        (1.05, 1.06, 1.04, "equivalent"),
        (1.08, 1.09, 1.04, "slower"),
    ],
)
def test_verdicts(low, high, expected, verdict):
    assert statistics.verdict(low, high, expected) == verdict


@given(st.lists(st.floats(0.2, 5), min_size=6, max_size=20))
def test_swapping_variant_and_baseline_inverts_the_answer(ratios):
    forth = statistics.ratio(workers_with(ratios))
    back = statistics.ratio(workers_with(1 / ratio for ratio in ratios))
    assert forth.low <= forth.value <= forth.high
    assert (back.low, back.value) == pytest.approx((1 / forth.high, 1 / forth.value))


@given(st.floats(0.1, 50), st.floats(0, 1))
def test_a_printed_interval_is_never_tighter_than_the_real_one(low, extra):
    text = str(Ratio(value=low, low=low, high=low + extra, verdict="slower"))
    shown_low, shown_high = map(float, text.split("(")[1].rstrip(")").split(" to "))
    assert shown_low <= low or math.isclose(shown_low, low)
    assert shown_high >= low + extra or math.isclose(shown_high, low + extra)
