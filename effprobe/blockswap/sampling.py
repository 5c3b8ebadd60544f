"""Draws networks that sit close under their budgets.

Plain rejection finds next to nothing far from the pool's mean. Here, many random networks redraw
one position after another, ever more strongly drawn to the band under the budgets. Inside it every
network is as likely as any other.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.blockswap.space import Additive, Blocks
from effprobe.models.lone_block import LoneBlock

# The authors' code takes what is within 2.5% of the budget.
BAND = 0.025

# A band that holds too few networks is widened up to this, and an empty one further.
_WIDEST_BAND = 0.1
_FEWEST_WALKERS, _MOST_WALKERS = 256, 4096
_REDRAWS, _FEWEST_SWEEPS = 400, 6
# Under this share of new networks in a draw, the band is all but used up.
_LEAST_YIELD = 0.02
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limit:
    figure: Additive
    ceiling: float
    band: float = BAND


def sample(
    choices: Sequence[Sequence[LoneBlock]], limits: Sequence[Limit], count: int, seed: int
) -> list[Blocks]:
    """Up to `count` different networks, each under every limit and close under one."""
    rng = np.random.default_rng(seed)
    anything = Limit(Additive(1.0, dict.fromkeys((x for own in choices for x in own), 0.0)), 1.0)
    limits = limits or [anything]
    shares = np.stack([each.figure.table(choices) / each.ceiling for each in limits])
    bands = np.array([each.band for each in limits])
    found: dict[tuple[int, ...], None] = {}
    while len(found) < count:
        before = len(found)
        walkers = min(max(2 * (count - before), _FEWEST_WALKERS), _MOST_WALKERS)
        found |= dict.fromkeys(map(tuple, _anneal(shares, bands, walkers, rng).tolist()))
        if len(found) - before < _LEAST_YIELD * walkers:
            if bands.min() >= (_WIDEST_BAND if found else 1):
                break
            bands = np.minimum(4 * bands, np.maximum(bands, 1 if not found else _WIDEST_BAND))
    return [
        tuple(own[index].kind for own, index in zip(choices, picks, strict=True))
        for picks in list(found)[:count]
    ]


def _anneal(
    shares: NDArray[Any], bands: NDArray[Any], walkers: int, rng: np.random.Generator
) -> NDArray[Any]:
    """`shares` are by limit, position and choice. Returns the walkers that end in the band."""
    options = np.isfinite(shares[0]).sum(1)
    positions = np.arange(len(options))
    picks = rng.integers(options, size=(walkers, len(options)))
    hottest = max(np.max(np.nanmax(shares, 2) - np.nanmin(shares, 2)), bands.min())
    sweeps = max(math.ceil(_REDRAWS / len(options)), _FEWEST_SWEEPS)
    totals = shares[:, positions, picks].sum(2)
    # The last sweep is so cold that it only ever moves towards the band.
    for heat in [*np.geomspace(hottest, min(bands.min(), BAND) / 20, sweeps), _ROUNDING]:
        for position in rng.permutation(positions):
            own = shares[:, position, : options[position]]
            others = totals - own[:, picks[:, position]]
            distance = _distance(others[:, None] + own[:, :, None], bands)
            odds = np.exp((distance.min(0) - distance) / heat).cumsum(0)
            picks[:, position] = (odds < rng.random(walkers) * odds[-1]).sum(0)
            totals = others + own[:, picks[:, position]]
    inside: NDArray[Any] = picks[_distance(totals[:, None], bands)[0] <= _ROUNDING]
    return inside


def _distance(totals: NDArray[Any], bands: NDArray[Any]) -> Any:
    over = totals.max(0) - 1
    under = (1 - bands[:, None, None] - totals).min(0)
    return np.maximum(np.maximum(over, under), 0)
