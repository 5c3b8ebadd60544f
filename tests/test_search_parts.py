"""Scoring, sampling and the race between candidates, without timing anything."""

import itertools
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from plain_fisher import plain_fisher

import effprobe
from effprobe.backends import residual_export
from effprobe.blockswap import race
from effprobe.blockswap.fisher import Scorer
from effprobe.blockswap.sampling import Limit, sample
from effprobe.blockswap.scoring import Scoring
from effprobe.blockswap.space import PAPER_POOL, SMALLER_BLOCKS, Space, counts_of, spelt
from effprobe.models.builtin.catalog import find
from effprobe.models.calibration import vary_constant_weights
from effprobe.results.search import potential
from effprobe.results.target import Target
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings


def random_blocks(architecture, seed):
    rng = random.Random(seed)
    return tuple(rng.choice(own).kind for own in Space(architecture, PAPER_POOL).choices())


@pytest.mark.parametrize(
    "backbone",
    [
        find("wrn_16_1"),
        replace(find("wrn_10_3"), size=30),
        replace(find("preact_resnet18"), size=64),
    ],
    ids=lambda each: each.name,
)
@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-9), (torch.float32, 0.02)])
def test_the_tuned_score_equals_the_plain_formula(all_images, request, backbone, dtype, error):
    """In fp32, rounding moves some values across a ReLU."""
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(dtype)
    minibatch = Scoring.of(backbone, all_images, 16, Target(), 0)
    images, labels = torch.tensor(minibatch.images, dtype=dtype), torch.tensor(minibatch.labels)
    scorer = Scorer(backbone, images, labels)
    for seed in range(4):
        blocks = random_blocks(backbone, seed) if seed else backbone.blocks
        tuned, network = scorer.score(blocks, seed), replace(backbone, blocks=blocks).module()
        scorer.copy_weights(blocks, network)
        plain = plain_fisher(network.double(), images.double(), labels)
        assert tuned == pytest.approx(plain, rel=error, abs=0)
    assert scorer.score(blocks, 9) != tuned == scorer.score(blocks, seed)


def test_the_scorer_draws_weights_as_a_fresh_network_has_them():
    backbone = find("wrn_10_4:G(N/2) BG(2,M/4) S")
    scorer = Scorer(backbone, torch.randn(2, 3, 32, 32), torch.tensor([0, 1]))
    scorer.score(backbone.blocks, 0)
    fresh, drawn = backbone.module(), backbone.module()
    scorer.copy_weights(backbone.blocks, drawn)
    for ours, theirs in zip(drawn.parameters(), fresh.parameters(), strict=True):
        assert ours.std().item() == pytest.approx(theirs.std().item(), rel=0.2)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    with Engine(Settings(), backends=["torch"]) as engine:
        return {
            name: counts_of(
                engine, Space(find(name), PAPER_POOL + SMALLER_BLOCKS), tmp_path_factory.mktemp("x")
            )
            for name in ("wrn_40_2", "wrn_10_1")
        }


def test_the_blocks_counts_add_up_to_the_networks(counted):
    space = Space(find("wrn_40_2"), PAPER_POOL)
    for blocks in (random_blocks(space.teacher, seed) for seed in range(3)):
        count = effprobe.count(f"wrn_40_2:{spelt(blocks)}")
        for name, figure in counted["wrn_40_2"].items():
            assert figure.of(space.lone(blocks)) == getattr(count, name)


@pytest.mark.parametrize("budget", [100e3, 150e3, 400e3, 1.6e6, 2.2e6])
def test_a_thousand_different_networks_sit_close_under_any_budget(counted, budget):
    space = Space(find("wrn_40_2"), PAPER_POOL + SMALLER_BLOCKS)
    params = counted["wrn_40_2"]["params"]
    found = [space.lone(x) for x in sample(space.choices(), [Limit(params, budget)], 1000, 0)]
    assert len(set(map(tuple, found))) == 1000
    assert 0.975 * budget <= min(map(params.of, found)) <= max(map(params.of, found)) <= budget


def test_sampling_draws_what_plain_rejection_would(counted):
    space, params = Space(find("wrn_40_2"), PAPER_POOL), counted["wrn_40_2"]["params"]
    choices = space.choices()
    picks = np.random.default_rng(0).integers([*map(len, choices)], size=(200_000, 18))
    totals = params.table(choices)[np.arange(18), picks].sum(1)
    rejected = picks[(totals >= 390e3) & (totals <= 400e3)]
    ours = sample(choices, [Limit(params, 400e3)], 4000, 0)
    for position in (0, 8, 17):
        drawn = Counter(blocks[position] for blocks in ours)
        shares = [drawn[each.kind] / len(ours) for each in choices[position]]
        expected = np.bincount(rejected[:, position], minlength=len(shares)) / len(rejected)
        assert shares == pytest.approx(expected, abs=0.02)


@settings(max_examples=15)
@given(st.tuples(*[st.floats(0, 1)] * 3), st.integers(0, 99))
def test_any_mix_of_budgets_is_kept_and_none_that_can_be_met_is_missed(counted, shares, seed):
    space = Space(find("wrn_10_1"), PAPER_POOL)
    choices, figures = space.choices(), counted["wrn_10_1"].values()
    spans = (figure.span(choices) for figure in figures)
    limits = [
        Limit(x, low + share * (high - low))
        for x, (low, high), share in zip(figures, spans, shares, strict=True)
    ]

    def fits(lone):
        return all(each.figure.of(lone) <= each.ceiling for each in limits)

    found = sample(choices, limits, 20, seed)
    assert all(fits(space.lone(each)) for each in found) and len(set(found)) == len(found)
    assert bool(found) == any(map(fits, itertools.product(*choices)))
    assert found == sample(choices, limits, 20, seed)


def raced(scores, truth, seed, stop_after=None):
    for name in itertools.islice(race.turns(scores, race.demands(5)), stop_after):
        noise = random.Random(f"{seed} {name} {len(scores[name])}").lognormvariate(0, 0.25)
        scores[name].append(truth[name] * noise)
    return scores


def test_the_race_picks_better_than_single_scores_and_can_be_taken_up_anywhere():
    gains = []
    for seed in range(30):
        rng = random.Random(seed)
        truth = {str(number): rng.lognormvariate(0, 0.3) for number in range(200)}
        whole = raced({name: [] for name in truth}, truth, seed)
        part = raced({name: [] for name in truth}, truth, seed, stop_after=190 + 3 * seed)
        assert raced(part, truth, seed) == whole
        winner = max(whole, key=lambda name: potential(whole[name]))
        assert len(whole[winner]) == 9
        gains.append(truth[winner] / truth[max(whole, key=lambda name: whole[name][0])])
    assert np.mean(gains) > 1.05


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["wrn_10_1:G(2) S BG(2,M)", "preact_resnet18:B(4) G(N) B(2) B(4) B(4) B(4) B(4) B(4)"]
)
def test_the_quick_export_gives_the_graph_of_torchs_exporter(tmp_path, name):
    module, x = find(name).module().eval(), torch.randn(2, 3, 32, 32)
    vary_constant_weights(module, 0)
    residual_export.write(module, x, 20, tmp_path / "ours.onnx")
    torch.onnx.export(module, (x,), tmp_path / "theirs.onnx", opset_version=20, verbose=False)
    operators = []
    for path in (tmp_path / "ours.onnx", tmp_path / "theirs.onnx"):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        (output,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
        torch.testing.assert_close(torch.tensor(output), module(x), atol=1e-4, rtol=1e-4)
        graphs = (
            onnx.load(each, load_external_data=False).graph
            for each in (path, options.optimized_model_filepath)
        )
        operators.append([Counter((n.domain, n.op_type) for n in graph.node) for graph in graphs])
    assert operators[0] == operators[1]
