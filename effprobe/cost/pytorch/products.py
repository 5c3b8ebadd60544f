"""Where torch's convolutions and matrix products keep the shapes that the formulas need."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

from torch import Tensor

from effprobe.cost import formulas
from effprobe.cost.formulas import Work
from effprobe.cost.pytorch.packed import packed_in, unpacked
from effprobe.cost.pytorch.rules import broadcast

Args = Sequence[Any]
Product = Callable[[Args, Tensor], Work]
"""Takes the positional arguments, less trailing defaults, and the first output."""


def _given(args: Args, position: int) -> bool:
    return len(args) > position and args[position] is not None


def _conv_work(x: Tensor, weight: Tensor, out: Tensor, *, transposed: bool, bias: bool) -> Work:
    shape = weight.shape
    channels = 1 - len(shape)  # from the right, since the batch may be missing
    if transposed:
        groups = out.shape[channels] // shape[1]
        return formulas.transposed_conv(x.shape, out.shape, shape, groups, bias=bias)
    return formulas.conv(out.shape, shape, x.shape[channels] // shape[1], bias=bias)


def _conv(*, transposed: bool | None, bias_at: int = 2) -> Product:
    """With `transposed` None, the seventh argument says."""
    return lambda args, out: _conv_work(
        args[0],
        args[1],
        out,
        transposed=args[6] if transposed is None else transposed,
        bias=_given(args, bias_at),
    )


def _packed_conv(args: Args, out: Tensor) -> Work:
    (packed,) = packed_in(args)
    weight, *bias = unpacked(packed)
    if weight.dim() > out.dim():  # a 1-D conv is packed as a 2-D one
        weight = weight.squeeze(2)
    return _conv_work(args[0], weight, out, transposed=packed.transpose(), bias=bool(bias))


def _matmul(left: int = 0, bias_at: int | None = None) -> Product:
    return lambda args, out: formulas.matmul(
        out.shape, args[left].shape[-1], bias=bias_at is not None and _given(args, bias_at)
    )


def _packed_linear(args: Args, out: Tensor) -> Work:
    bias = any(len(unpacked(packed)) > 1 for packed in packed_in(args))
    return formulas.matmul(out.shape, args[0].shape[-1], bias=bias)


def _summed_bmm(args: Args, out: Tensor) -> Work:
    batch, _, inner = args[1].shape
    return formulas.matmul(out.shape, batch * inner, bias=True)


def _grouped_mm(args: Args, out: Tensor) -> Work:
    """Between two matrices, the groups share the inner axis out among them."""
    shared_out = args[0].dim() == args[1].dim() == 2
    return formulas.matmul(out.shape[-2:] if shared_out else out.shape, args[0].shape[-1])


def _vecdot(args: Args, out: Tensor) -> Work:
    return formulas.matmul((), prod(broadcast(args[0].shape, args[1].shape) or ()))


def _attention(args: Args, out: Tensor) -> Work:
    keys, key_size = args[1].shape[-2:]
    return formulas.attention(prod(out.shape[:-1]), keys, key_size, out.shape[-1])


def _attention_layer(keys_at: int, heads_at: int) -> Product:
    """The fused layers of scripted transformers: every matrix meets every token."""

    def work(args: Args, out: Tensor) -> Work:
        heads, (batch, tokens, width) = args[heads_at], out.shape
        matrices = [x for x in args[heads_at:19] if isinstance(x, Tensor) and x.dim() == 2]
        weights = sum(x.numel() for x in matrices if x.is_floating_point() and width in x.shape)
        keys, size = args[keys_at].shape[1], width // heads
        queries = batch * tokens
        return formulas.attention(queries * heads, keys, size, size, queries * weights)

    return work


def _encoder_layer(args: Args, out: Tensor) -> Work:
    """Most of it is its linear layers."""
    return _attention_layer(keys_at=0, heads_at=2)(args, out)._replace(kind="matmul")


def _recurrent(weights_in: Callable[[Args], Args]) -> Product:
    def work(args: Args, out: Tensor) -> Work:
        packed = [tensor for each in packed_in(args) for tensor in unpacked(each)]
        matrices = [x.shape for x in packed or weights_in(args) if x.dim() == 2]
        return formulas.recurrent(args[0].shape, matrices)

    return work


def _layer_weights(args: Args) -> Args:
    """They are the last list: before them come the states and, for a packed sequence, its sizes."""
    return [arg for arg in args if isinstance(arg, list)][-1]


_BY_NAMES: dict[str, Product] = {
    "conv1d conv2d conv3d _convolution_mode mkldnn_convolution": _conv(transposed=False),
    "conv_transpose1d conv_transpose2d conv_transpose3d": _conv(transposed=True),
    "convolution _convolution": _conv(transposed=None),
    "torchvision::deform_conv2d": _conv(transposed=False, bias_at=4),
    "conv_tbc": lambda args, out: formulas.conv(out.shape, args[1].shape[::-1], 1, bias=True),
    "linear mkldnn_linear": _matmul(bias_at=2),
    "matmul linalg_matmul mm bmm mv dot vdot _int_mm _scaled_mm quantized::matmul": _matmul(),
    "_weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu": _matmul(),
    "addmm addmv baddbmm _addmm_activation": _matmul(left=1, bias_at=0),
    "_grouped_mm _scaled_grouped_mm transformers::grouped_mm_fallback": _grouped_mm,
    "linalg_vecdot": _vecdot,
    "addbmm": _summed_bmm,
    "bilinear": lambda args, out: formulas.bilinear(out.shape, args[2].shape, bias=_given(args, 3)),
    "einsum": lambda args, out: formulas.einsum(args[0], [x.shape for x in args[1]], out.shape),
    "scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu": _attention,
    "_scaled_dot_product_flash_attention _scaled_dot_product_efficient_attention": _attention,
    "_scaled_dot_product_cudnn_attention higher_order::flex_attention": _attention,
    "_native_multi_head_attention": _attention_layer(keys_at=1, heads_at=4),
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "lstm gru rnn_tanh rnn_relu quantized_lstm quantized_gru": _recurrent(_layer_weights),
    "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell": _recurrent(lambda args: args[2:4]),
    " ".join(
        f"quantized::quantized_{cell}_cell_dynamic"
        for cell in ("lstm", "gru", "rnn_tanh", "rnn_relu")
    ): _recurrent(_layer_weights),
    " ".join(
        f"quantized::conv{rank}{variant}"
        for rank in ("1d", "2d", "3d", "_transpose1d", "_transpose2d", "_transpose3d")
        for variant in ("", "_relu", "_dynamic", "_add", "_add_relu")
    ): _packed_conv,
    " ".join(
        f"quantized::linear{activation}{variant}"
        for activation in ("", "_relu", "_leaky_relu", "_tanh")
        for variant in ("", "_dynamic", "_dynamic_fp16")
    ): _packed_linear,
}

PRODUCTS = {name: product for names, product in _BY_NAMES.items() for name in names.split()}
"""By name. The `aten::` prefix and the underscore of an in-place variant are left out."""
