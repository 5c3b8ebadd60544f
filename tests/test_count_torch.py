"""The FLOPs of PyTorch models."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from counting import Applies, randn, shared_three_times
from torch import nn
from torch.ao import quantization
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.utils.rnn import pack_padded_sequence

import effprobe

pytestmark = pytest.mark.filterwarnings("ignore")


def self_attention():
    return Applies(lambda self, x: self.mha(x, x, x), mha=nn.MultiheadAttention(16, 4))


def encoder_layer():
    return nn.TransformerEncoderLayer(16, 2, 40, batch_first=True).eval().requires_grad_(False)


def dynamically_quantized(layer):
    return quantization.quantize_dynamic(nn.Sequential(layer))


def statically_quantized(layer, shape):
    model = nn.Sequential(quantization.QuantStub(), layer, quantization.DeQuantStub()).eval()
    model.qconfig = quantization.default_qconfig
    prepared = quantization.prepare(model)
    prepared(*randn(shape))
    return quantization.convert(prepared)


def einsum(equation):
    return Applies(lambda *operands: torch.einsum(equation, *operands))


CASES = {
    "fused attention": (
        lambda: Applies(F.scaled_dot_product_attention),
        [(1, 3, 20, 8)] * 3,
        19200,
    ),
    "attention layer": (self_attention, [(10, 1, 16)], 13440),
    "encoder layer": (encoder_layer, [(1, 12, 16)], 32256),
    "scripted encoder layer": (lambda: torch.jit.script(encoder_layer()), [(1, 12, 16)], 32256),
    "attention by hand": (
        lambda: Applies(lambda q, k, v: (q @ k.mT).softmax(-1) @ v),
        [(1, 2, 10, 8)] * 3,
        3200,
    ),
    "causal grouped-query attention": (
        lambda: Applies(
            lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True)
        ),
        [(2, 4, 5, 8), (2, 2, 7, 8), (2, 2, 7, 3)],
        2 * 4 * 5 * 7 * 11,
    ),
    "flex attention": (lambda: Applies(flex_attention), [(1, 3, 20, 16)] * 3, 38400),
    "broadcast matmul": (lambda: Applies(torch.matmul), [(1, 1, 5, 6), (1, 4, 6, 7)], 840),
    "matrix and vector": (lambda: Applies(torch.matmul), [(5, 6), (6,)], 30),
    "two vectors": (lambda: Applies(torch.dot), [(6,), (6,)], 6),
    "vecdot": (lambda: Applies(torch.linalg.vecdot), [(2, 8), (8,)], 16),
    "tensordot": (lambda: Applies(torch.tensordot), [(3, 4, 5), (4, 5, 6)], 360),
    "addbmm": (lambda: Applies(torch.addbmm), [(3, 5), (2, 3, 4), (2, 4, 5)], 120),
    "einsum": (lambda: einsum("bihd,bjhd->bhij"), [(1, 37, 3, 11), (1, 29, 3, 11)], 35409),
    "einsum of three": (lambda: einsum("ab,bc,cd"), [(2, 3), (3, 4), (4, 5)], 24 + 40),
    "einsum without a sum": (lambda: einsum("i,j->ij"), [(3,), (4,)], 0),
    "linear on tokens": (lambda: nn.Linear(12, 20), [(1, 9, 12)], 2160),
    "bilinear": (lambda: nn.Bilinear(5, 5, 4), [(1, 5), (1, 5)], 120),
    "shared layer": (shared_three_times, [(1, 14)], 588),
    "lazy layer": (lambda: nn.LazyLinear(7), [(2, 5)], 70),
    "transposed conv": (lambda: nn.ConvTranspose2d(6, 4, 4, 2, 1), [(1, 6, 5, 5)], 9600),
    "functional conv": (
        lambda: Applies(lambda x, w: F.conv2d(x, w, stride=2)),
        [(1, 3, 11, 11), (6, 3, 3, 3)],
        4050,
    ),
    "conv without a batch": (lambda: nn.Conv1d(4, 6, 3, padding="same"), [(4, 9)], 648),
    "deformable conv": (
        lambda: torchvision.ops.DeformConv2d(4, 6, 3, padding=1),
        [(1, 4, 7, 7), (1, 18, 7, 7)],
        10584,
    ),
    "lstm": (lambda: nn.LSTM(6, 10), [(13, 1, 6)], 8320),
    "gru": (lambda: nn.GRU(6, 10), [(13, 1, 6)], 6240),
    "lstm cell": (lambda: nn.LSTMCell(6, 10), [(2, 6)], 1280),
    "packed sequence": (
        lambda: Applies(
            lambda self, x: self.gru(pack_padded_sequence(x, [13, 4])), gru=nn.GRU(6, 10)
        ),
        [(13, 2, 6)],
        17 * 480,
    ),
    "quantized linear": (lambda: dynamically_quantized(nn.Linear(24, 16)), [(1, 24)], 384),
    "quantized lstm": (lambda: dynamically_quantized(nn.LSTM(6, 10)), [(13, 1, 6)], 8320),
    "quantized gru": (lambda: dynamically_quantized(nn.GRU(6, 10)), [(13, 1, 6)], 6240),
    "quantized cell": (lambda: dynamically_quantized(nn.LSTMCell(6, 10)), [(2, 6)], 1280),
    "quantized conv": (
        lambda: statically_quantized(nn.Conv2d(3, 4, 3), (1, 3, 8, 8)),
        [(1, 3, 8, 8)],
        3888,
    ),
    "quantized 1-D conv": (
        lambda: statically_quantized(nn.Conv1d(4, 6, 3, groups=2), (1, 4, 9)),
        [(1, 4, 9)],
        252,
    ),
    "quantized transposed conv": (
        lambda: statically_quantized(nn.ConvTranspose2d(6, 4, 4, 2, 1), (1, 6, 5, 5)),
        [(1, 6, 5, 5)],
        9600,
    ),
    "scripted conv": (lambda: torch.jit.script(nn.Conv2d(3, 4, 3)), [(1, 3, 8, 8)], 3888),
    "traced conv": (
        lambda: torch.jit.trace(nn.Conv2d(3, 4, 3), randn((1, 3, 8, 8))),
        [(1, 3, 8, 8)],
        3888,
    ),
    "compiled conv": (lambda: torch.compile(nn.Conv2d(3, 4, 3)), [(1, 3, 8, 8)], 3888),
}


@pytest.mark.parametrize("case", CASES)
def test_known_counts(case):
    make, shapes, madds = CASES[case]
    count = effprobe.count(make(), randn(*shapes))
    assert (count.madds, count.uncounted) == (madds, [])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_the_callers_grad_mode_changes_nothing(mode):
    with mode():
        assert effprobe.count(self_attention(), randn((10, 1, 16))).madds == 13440


@pytest.mark.parametrize(
    ("name", "madds"),
    [
        ("shufflenet_v2_x1_0", 144_907_992),
        ("resnet50", 4_089_184_256),
        ("efficientnet_b0", 385_814_752),
        ("vit_b_16", 17_563_828_224),
        ("quantized_shufflenet_v2_x1_0", 144_907_992),
    ],
)
def test_whole_models(name, madds):
    count = effprobe.count(f"torchvision:{name}")
    assert (count.madds, count.uncounted, count.depends_on_values) == (madds, [], False)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(24, 16),
        lambda: nn.LSTM(24, 10, 2, bidirectional=True),
    ],
)
def test_quantizing_and_freezing_keep_the_parameters(make):
    x = randn((1, 24))
    plain = effprobe.count(make(), x)
    frozen = torch.jit.freeze(torch.jit.trace(make().eval(), x))
    for other in (dynamically_quantized(make()), frozen):
        count = effprobe.count(other, (x[0][None],) if other is not frozen else x)
        assert (count.params, count.madds) == (plain.params, plain.madds)


def test_rows_that_a_mask_lets_through_need_a_real_run():
    model = Applies(lambda self, x: self.fc(x[x[:, 0] > 0]), fc=nn.Linear(6, 9))
    x = torch.tensor([1.0] * 4 + [-1.0] * 6)[:, None].repeat(1, 6)
    count = effprobe.count(model, x)
    assert (count.madds, count.depends_on_values) == (216, True)
    assert "holds for this input" in str(count).replace("\n", " ")


@pytest.mark.parametrize(("sign", "madds"), [(1, 24), (-1, 0)])
def test_only_the_branch_that_runs_counts(sign, madds):
    x, w = torch.full((2, 4), float(sign)), torch.ones(4, 3)
    in_python = Applies(lambda x: x @ w if x.sum() > 0 else x[:, :3])
    in_graph = Applies(
        lambda x, w: torch.cond(x.sum() > 0, torch.mm, lambda x, w: x[:, :3] + 1, (x, w))
    )
    for model, inputs in ((in_python, x), (torch.export.export(in_graph, (x, w)), (x, w))):
        count = effprobe.count(model, inputs)
        assert (count.madds, count.depends_on_values, count.uncounted) == (madds, True, [])


def test_values_written_into_a_real_tensor_are_not_taken_for_zeros():
    def forward(x):
        flag = torch.zeros(1)
        flag[0] = x.sum()
        return x @ x if flag[0] > 0 else x

    assert effprobe.count(Applies(forward), torch.ones(3, 3)).madds == 27


def guarded(x):
    try:
        return bool(x.abs().sum() > 0) and bool(x.tolist())
    except Exception:
        return False


@pytest.mark.parametrize(
    "test",
    [
        lambda x: x.device.type == "cpu",
        lambda x: x.exp().chunk(1)[0].is_cpu,
        lambda x: x.t().device == torch.ones(1).device,
        guarded,
    ],
)
def test_the_model_takes_the_path_of_a_real_run(test):
    assert effprobe.count(Applies(lambda x: x @ x if test(x) else x), (3, 3)).madds == 27


def test_keywords_reach_an_exported_program_in_any_order():
    class Keywords(nn.Module):
        def forward(self, x, *, y, z):
            return (y @ x).sum() + (z @ x @ x).sum()

    x, y, z = randn((8, 8), (5, 8), (3, 8))
    sizes = {"x": None, "z": {0: torch.export.Dim("a")}, "y": {0: torch.export.Dim("b")}}
    program = torch.export.export(Keywords(), (x,), {"z": z, "y": y}, dynamic_shapes=sizes)
    assert effprobe.count(program.module(), ((x,), {"y": y, "z": z})).madds == 11 * 64
    assert effprobe.count(program, {"y": y, "x": x, "z": z}).madds == 11 * 64


@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_a_sparse_product_is_not_taken_for_a_dense_one(sparse):
    count = effprobe.count(Applies(torch.matmul), (sparse(torch.eye(100)), *randn((100, 8))))
    assert (count.madds, count.uncounted) == (0, ["aten::matmul"])


def test_a_packed_sequence_is_an_input():
    packed = pack_padded_sequence(*randn((5, 2, 6)), [5, 3])
    assert effprobe.count(nn.LSTM(6, 10), packed).madds == 8 * 640


def test_the_batch_is_not_guessed_where_the_sequence_comes_first():
    with pytest.raises(effprobe.UsageError, match="unclear where the batch"):
        effprobe.count(nn.LSTM(6, 10), randn((13, 1, 6)), batch=2)


def test_tensors_inside_objects_are_activations():
    model = Applies(lambda given: SimpleNamespace(a=given.x.exp(), b=given.x.sin().sin()))
    totals = effprobe.count(model, SimpleNamespace(x=torch.ones(100))).totals
    assert (totals.weight_bytes, totals.peak_activation_bytes) == (0, 1200)


@torch.library.custom_op("effprobe_tests::hidden", mutates_args=())
def hidden(x: torch.Tensor, w: torch.Tensor, repeats: int) -> torch.Tensor:
    return x @ w


def test_an_operator_that_hides_a_product_is_listed_until_it_has_a_formula():
    model, inputs = Applies(lambda x, w: hidden(x, w, 2)), randn((2, 6), (6, 5))
    assert effprobe.count(model, inputs).uncounted == ["effprobe_tests::hidden"]
    assert "0 or more" in str(effprobe.count(model, inputs))
    effprobe.register_formula(
        "effprobe_tests::hidden",
        lambda call: np.prod(call.outputs[0]) * call.inputs[0][1] * call.inputs[2],
    )
    try:
        count = effprobe.count(model, inputs)
    finally:
        effprobe.register_formula("effprobe_tests::hidden", None)
    assert (count.madds, count.uncounted) == (120, [])


@pytest.mark.parametrize(
    ("function", "listed"),
    [
        (lambda x: torch.from_numpy(x.numpy() @ x.numpy()), "Tensor.numpy"),
        (lambda x: torch.linalg.inv(x), "aten::linalg_inv_ex"),
        (lambda x: torch.sparse.mm(torch.eye(4).to_sparse(), x), "aten::_sparse_addmm"),
    ],
)
def test_other_ways_to_hide_a_product_are_listed(function, listed):
    assert listed in effprobe.count(Applies(function), randn((4, 4))).uncounted


def test_fvcore_is_accounted_for_by_operator():
    count = effprobe.count(encoder_layer(), (1, 12, 16), fvcore=True)
    rows = {row.op: (row.madds, row.fvcore) for row in count.fvcore}
    assert rows["scaled_dot_product_attention"] == (4608, 0)
    assert rows["layer_norm"] == (0, 2 * 5 * 12 * 16)
    assert count.fvcore_flops == count.madds - 4608 + 1920
