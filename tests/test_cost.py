import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from effprobe import count

channels = st.integers(1, 600)
sides = st.integers(1, 64)


def pointwise_cost(c1, c2, h, w, groups=1):
    cost = count(nn.Conv2d(c1, c2, 1, groups=groups, bias=False), torch.empty(1, c1, h, w))
    return cost.madds, cost.memory_bytes // 4


@given(channels, channels, sides, sides)
def test_equation_1_bounds_memory_access_and_only_equal_channels_reach_it(c1, c2, h, w):
    flops, elements = pointwise_cost(c1, c2, h, w)
    bound = 2 * math.sqrt(h * w * flops) + flops / (h * w)
    assert flops == h * w * c1 * c2
    assert elements == h * w * (c1 + c2) + c1 * c2
    assert elements == pytest.approx(bound, rel=1e-12) if c1 == c2 else elements > bound


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 16), sides, sides)
def test_equation_2_gives_memory_access_with_groups(per_group_in, per_group_out, g, h, w):
    c1, c2 = per_group_in * g, per_group_out * g
    flops, elements = pointwise_cost(c1, c2, h, w, g)
    assert flops * g == h * w * c1 * c2
    assert elements == pytest.approx(h * w * c1 + flops * g / c1 + flops / (h * w), rel=1e-12)


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 2), st.integers(1, 3), st.booleans())
def test_convs_agree_with_torchs_counter_on_a_real_run(batch, kernel, stride, groups, transposed):
    kind = nn.ConvTranspose2d if transposed else nn.Conv2d
    conv, x = kind(6, 12, kernel, stride, 1, groups=groups), torch.randn(batch, 6, 9, 7)
    with FlopCounterMode(display=False) as peer:
        conv(x)
    assert 2 * count(conv, x).madds == peer.get_total_flops()
