"""Generated operators and networks: following shapes, a real run and an ONNX export agree."""

import pytest
import torch
import torch.nn.functional as F
from counting import Applies, export, operators_of_a_real_run, randn
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from real_run import madds_in_real_run
from torch import nn

import effprobe
from effprobe.cost.pytorch.disguise import NeedsValues
from effprobe.cost.pytorch.inventory import Inventory
from effprobe.cost.pytorch.runners import ShapeRunner
from effprobe.cost.pytorch.tracer import Tracer

pytestmark = pytest.mark.filterwarnings("ignore")

small = st.integers(1, 3)
sizes = st.integers(1, 6)
flags = st.booleans()
axes = st.integers(-5, 4)


@st.composite
def laid_out(draw, shape, dtypes=(torch.float32,) * 9 + (torch.float64,)):
    """A tensor with its axes in any order in memory, and at times gaps or a wrong size."""
    shape = [size + (draw(st.integers(0, 39)) == 39) for size in shape]
    order = draw(st.permutations(range(len(shape))) if draw(flags) else st.just(range(len(shape))))
    gap = draw(st.sampled_from([0, 0, 0, 1]))
    whole = torch.ones([shape[axis] + gap for axis in order], dtype=draw(st.sampled_from(dtypes)))
    whole = whole.permute([list(order).index(axis) for axis in range(len(shape))])
    return whole[tuple(map(slice, shape))]


def some_shape(draw, least=1, most=4):
    return draw(st.lists(sizes, min_size=least, max_size=most))


def broadcastable(draw, shape):
    return [size if draw(flags) else 1 for size in shape[draw(st.integers(0, len(shape))) :]]


def conv(draw):
    rank, groups, inputs, outputs = (draw(small) for _ in range(4))
    x = draw(laid_out([draw(small), inputs * groups, *some_shape(draw, rank, rank)]))
    w = draw(laid_out([outputs * groups, inputs, *[draw(small)] * rank]))
    options = (draw(small), draw(small) - 1, draw(small), groups)
    function = (F.conv1d, F.conv2d, F.conv3d)[rank - 1]
    return lambda *tensors: function(*tensors, *options), [x, w, draw(laid_out([outputs * groups]))]


def linear(draw):
    shape, outputs = some_shape(draw), draw(sizes)
    return F.linear, [draw(laid_out(each)) for each in (shape, [outputs, shape[-1]], [outputs])]


def matmul(draw):
    batch, (n, k, m) = some_shape(draw, 0, 2), some_shape(draw, 3, 3)
    left, right = [*broadcastable(draw, batch), n, k], [*broadcastable(draw, batch), k, m]
    tensors = [draw(laid_out(each)) for each in (left, right, broadcastable(draw, [n, m]))]
    functions = [torch.matmul, torch.mm, torch.bmm]
    calls = [lambda a, b, c, f=f: f(a, b) for f in functions]
    calls += [lambda a, b, c, f=f: f(c, a, b) for f in (torch.addmm, torch.baddbmm)]
    return draw(st.sampled_from(calls)), tensors


def attention(draw):
    batch, (queries, keys, size) = some_shape(draw, 1, 3), some_shape(draw, 3, 3)
    shapes = [[*batch, length, size] for length in (queries, keys, keys)]
    shapes += [broadcastable(draw, [*batch, queries, keys])] * draw(flags)
    return F.scaled_dot_product_attention, [draw(laid_out(each)) for each in shapes]


def normalisation(draw):
    shape, groups, axis = some_shape(draw, 2, 5), draw(small), draw(axes)
    calls = [
        lambda x, c, last: F.batch_norm(x, c, c, c, c),
        lambda x, c, last: F.layer_norm(x, last.shape, last, last),
        lambda x, c, last: F.group_norm(x, groups, c, c),
        lambda x, c, last: x.softmax(axis),
        lambda x, c, last: x.log_softmax(axis),
    ]
    return draw(st.sampled_from(calls)), [
        draw(laid_out(s)) for s in (shape, shape[1:2], shape[-1:])
    ]


def image(draw):
    kernel, stride, dilation, pad, ceil = (
        draw(small),
        draw(small),
        draw(small),
        draw(small),
        draw(flags),
    )
    size, scale = some_shape(draw, 2, 2), draw(st.sampled_from([0.5, 1.0, 1.5, 2.0]))
    pads = [each - 1 for each in draw(st.lists(small, min_size=2, max_size=4))]
    calls = [
        lambda x: F.max_pool2d(x, kernel, stride, pad - 1, dilation, ceil),
        lambda x: F.avg_pool2d(x, kernel, stride, pad - 1, ceil),
        lambda x: F.adaptive_avg_pool2d(x, size),
        lambda x: F.interpolate(x, size),
        lambda x: F.interpolate(x, scale_factor=scale, mode="bilinear"),
        lambda x: F.pad(x, pads),
    ]
    return draw(st.sampled_from(calls)), [draw(laid_out(some_shape(draw, 4, 4)))]


def along_axes(draw):
    shape, dims, keep = some_shape(draw), draw(st.lists(axes, min_size=1, max_size=2)), draw(flags)
    calls = [
        lambda x, y: x.mean(dims, keep),
        lambda x, y: x.sum(dims, keep),
        lambda x, y: torch.cat([x, y], dims[0]),
        lambda x, y: x.roll([1] * len(dims), dims),
    ]
    return draw(st.sampled_from(calls)), [draw(laid_out(shape)), draw(laid_out(shape))]


def element_wise(draw):
    shape, types = some_shape(draw), (torch.float32, torch.float16, torch.int64)
    calls = [
        *(torch.add, torch.div, torch.gt, torch.rsub, torch.Tensor.mul_, torch.Tensor.copy_),
        lambda x, y: x + 1,
        lambda x, y: x + 1.0,
        lambda x, y: F.gelu(x),
        lambda x, y: F.hardswish(x),
        lambda x, y: F.relu6(x),
        lambda x, y: x.masked_fill(y > 0, 0),
        lambda x, y: torch.where(y > 0, x, y),
        lambda x, y: x.new_zeros(y.shape),
    ]
    shapes = draw(st.permutations([shape, broadcastable(draw, shape)]))
    return draw(st.sampled_from(calls)), [draw(laid_out(each, types)) for each in shapes]


def recurrent(draw):
    kind, features = draw(st.sampled_from([nn.LSTM, nn.GRU, nn.RNN])), draw(sizes)
    layer = kind(
        features, draw(sizes), draw(small), batch_first=draw(flags), bidirectional=draw(flags)
    )
    return lambda x: layer(x)[0], [draw(laid_out([*some_shape(draw, 2, 2), features]))]


def outcome(function, tensors):
    try:
        with torch.inference_mode():
            result = function(*tensors)
    except (RuntimeError, IndexError, ValueError):
        return "rejected"
    # The stride of an axis of size one means nothing.
    strides = [step for step, size in zip(result.stride(), result.shape, strict=True) if size > 1]
    return result.shape, result.dtype, strides


@pytest.mark.parametrize(
    "family",
    [conv, linear, matmul, attention, normalisation, image, along_axes, element_wise, recurrent],
)
@settings(max_examples=200)
@given(data=st.data())
def test_shape_rules_give_what_a_real_run_gives_and_reject_what_it_rejects(family, data):
    function, tensors = family(data.draw)
    blanks = [
        torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for x in tensors
    ]

    def followed(*blanks):
        with Tracer(Inventory(nn.Identity()), ShapeRunner(), list(blanks)):
            return function(*blanks)

    try:
        assert outcome(followed, blanks) == outcome(function, tensors)
    except NeedsValues:  # left to a real run
        assert len({each.dtype for each in tensors}) > 1


@given(data=st.data())
def test_einsum_agrees_with_a_real_run(data):
    lengths = dict(zip("abcde", data.draw(st.lists(st.integers(2, 5), min_size=5)), strict=False))
    term = st.lists(st.sampled_from("abcde"), min_size=1, max_size=4, unique=True).map("".join)
    terms = data.draw(st.lists(term, min_size=2, max_size=3))
    kept = "".join(index for index in sorted(set("".join(terms))) if data.draw(flags))
    model = Applies(lambda *x: torch.einsum(f"...{',...'.join(terms)}->...{kept}", *x))
    inputs = randn(*([2, *map(lengths.get, each)] for each in terms))
    with torch.backends.opt_einsum.flags(enabled=False):
        assert effprobe.count(model, inputs).madds == madds_in_real_run(model, *inputs)


def as_tokens(layer):
    def forward(self, x):
        y = self.layer(x.flatten(2).transpose(1, 2))
        return (y[0] if isinstance(y, tuple) else y).transpose(1, 2).reshape(x.shape)

    return Applies(forward, layer=layer)


def shuffled(x):
    return x.view(len(x), 2, -1, *x.shape[2:]).transpose(1, 2).reshape(x.shape)


@st.composite
def networks(draw):
    c = 4 * draw(small)
    groups = st.sampled_from([1, 2, c])
    layers = st.one_of(
        st.builds(
            nn.Conv2d, st.just(c), st.just(c), small, small, small, groups=groups, bias=flags
        ),
        st.builds(nn.ConvTranspose2d, st.just(c), st.just(c), small, small, groups=groups),
        st.builds(nn.MaxPool2d, st.just(3), small, st.just(1), ceil_mode=flags),
        st.builds(nn.AvgPool2d, st.just(2), small, st.just(1), ceil_mode=flags),
        st.builds(nn.Upsample, scale_factor=st.sampled_from([1.5, 2])),
        st.builds(lambda: nn.Sequential(nn.BatchNorm2d(c), nn.Hardswish())),
        st.builds(lambda: nn.GroupNorm(2, c)),
        st.builds(lambda: Applies(shuffled)),
        st.builds(lambda: Applies(lambda self, x: x + self.conv(x), conv=nn.Conv2d(c, c, 1))),
        st.builds(lambda: as_tokens(nn.Linear(c, c))),
        st.builds(lambda: as_tokens(nn.GRU(c, c, batch_first=True))),
        st.builds(lambda: as_tokens(nn.LSTM(c, c // 2, batch_first=True, bidirectional=True))),
        st.builds(lambda: as_tokens(Applies(lambda x: F.scaled_dot_product_attention(x, x, x)))),
    )
    model = nn.Sequential(*draw(st.lists(layers, min_size=1, max_size=5))).eval()
    inputs = randn((draw(small), c, draw(sizes) + 1, draw(sizes) + 1))
    assume(effprobe.count(model, inputs).totals.peak_activation_bytes < 200_000)
    return model, inputs


@given(networks())
def test_generated_networks_agree_with_real_runs(network):
    model, inputs = network
    count = effprobe.count(model, inputs)
    assert (count.madds, count.uncounted) == (madds_in_real_run(model, *inputs), [])
    assert count.operators == operators_of_a_real_run(model, inputs)


@given(network=networks(), free_batch=flags)
def test_generated_networks_count_the_same_in_onnx(tmp_path_factory, network, free_batch):
    model, inputs = network
    path = tmp_path_factory.getbasetemp() / "generated.onnx"
    export(model, inputs, path, input_names=["x"], dynamic_axes={"x": [0]} if free_batch else None)
    count = effprobe.count(path, inputs)
    assert (count.madds, count.uncounted) == (effprobe.count(model, inputs).madds, [])
