"""Where ONNX's convolutions and matrix products keep the shapes that the formulas need."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Any

from effprobe.cost import formulas
from effprobe.cost.formulas import Shape, Work
from effprobe.cost.onnx.values import Value, contents
from effprobe.models.onnx_proto import CODES


@dataclass(frozen=True, slots=True)
class Node:
    inputs: list[Value | None]
    out: Shape
    attributes: dict[str, Any]

    def shape(self, slot: int) -> Shape:
        """Empty for an input that is left out."""
        value = self.inputs[slot] if slot < len(self.inputs) else None
        return value.sizes if value else ()

    def has(self, slot: int | None) -> bool:
        return slot is not None and slot < len(self.inputs) and self.inputs[slot] is not None


@dataclass(frozen=True)
class Product:
    work: Callable[[Node], Work]
    learned: tuple[int, ...]
    """The inputs that may hold parameters, unlike scales, zero points and masks."""


def _conv(weight: int, bias: int | None, *, channels_last: bool = False) -> Product:
    def work(node: Node) -> Work:
        shape = node.shape(weight)
        if channels_last:
            shape = (shape[0], shape[-1], *shape[1:-1])
        return formulas.conv(node.out, shape, node.attributes.get("group", 1), bias=node.has(bias))

    return Product(work, (0, weight, bias or 0))


def _transposed_conv(bias: int) -> Product:
    def work(node: Node) -> Work:
        groups = node.attributes.get("group", 1)
        shapes = node.shape(0), node.out, node.shape(1)
        return formulas.transposed_conv(*shapes, groups, bias=node.has(bias))

    return Product(work, (0, 1, bias))


def _matmul(right: int = 1, bias: int | None = None) -> Product:
    def work(node: Node) -> Work:
        left = node.shape(0)
        rows = 0 if node.attributes.get("transBatchA") else -2
        inner = left[rows if node.attributes.get("transA") and len(left) > 1 else -1]
        return formulas.matmul(node.out, inner, bias=node.has(bias))

    return Product(work, (0, right, bias or 0))


def _einsum(node: Node) -> Work:
    operands = [node.shape(slot) for slot in range(len(node.inputs))]
    return formulas.einsum(node.attributes["equation"], operands, node.out)


def _recurrent(node: Node) -> Work:
    return formulas.recurrent(node.shape(0), [node.shape(1), node.shape(2)])


def _past_length(past: Shape) -> int:
    return past[-2] if past else 0


def _projecting_attention(past: int) -> Product:
    def work(node: Node) -> Work:
        (batch, tokens, _), weight = node.shape(0), node.shape(1)
        heads = node.attributes["num_heads"]
        query, _, value = node.attributes.get("qkv_hidden_sizes") or [weight[1] // 3] * 3
        keys = tokens + _past_length(node.shape(past))
        queries, projections = batch * tokens * heads, batch * tokens * prod(weight)
        return formulas.attention(queries, keys, query // heads, value // heads, projections)

    return Product(work, (0, 1, 2))


def _multi_head_attention(node: Node) -> Work:
    """Keys come as batch x tokens x ..., as batch x heads x tokens x size, or in the queries."""
    query, key, heads = node.shape(0), node.shape(1) or node.shape(0), node.attributes["num_heads"]
    keys = key[2 if len(key) == 4 else 1] + _past_length(node.shape(6))
    key_size = query[-1] if len(query) == 5 else query[-1] // heads
    return formulas.attention(prod(node.out[:2]) * heads, keys, key_size, node.out[2] // heads)


def _group_query_attention(node: Node) -> Work:
    heads, (batch, tokens, width), total = node.attributes["num_heads"], node.out, node.inputs[6]
    # The past may be a buffer for the longest sequence, so a length that the graph gives is better.
    if total and total.static:
        keys = int(contents(total).item())
    else:
        keys = tokens + _past_length(node.shape(3))
    return formulas.attention(batch * tokens * heads, keys, width // heads, width // heads)


def _standard_attention(node: Node) -> Work:
    query = node.shape(0)
    heads = node.attributes["q_num_heads"] if len(query) == 3 else 1
    keys = node.shape(1)[-2] + _past_length(node.shape(4))
    sizes = query[-1] // heads, node.out[-1] // heads
    return formulas.attention(prod(query[:-1]) * heads, keys, *sizes)


def _experts(weights: tuple[int, ...], biases: tuple[int, ...]) -> Product:
    """Each token goes through all the matrices of k experts."""

    def work(node: Node) -> Work:
        matrices = (x for slot, x in enumerate(node.inputs) if x and slot in weights)
        per_expert = sum(expert_numbers(x, node.attributes) // x.sizes[0] for x in matrices)
        return formulas.matmul(node.shape(0)[:-1], node.attributes.get("k", 1) * per_expert)

    return Product(work, (*weights, *biases))


def expert_numbers(stored: Value, attributes: dict[str, Any]) -> int:
    """Quantized experts are packed into bytes."""
    is_packed = stored.dtype == CODES["uint8"]
    return stored.size * (8 // int(attributes.get("expert_weight_bits", 4)) if is_packed else 1)


_MS = "com.microsoft::"

PRODUCTS = {
    **dict.fromkeys(("Conv", f"{_MS}FusedConv", "com.microsoft.nchwc::Conv"), _conv(1, 2)),
    **dict.fromkeys(("QLinearConv", f"{_MS}QLinearConv"), _conv(3, 8)),
    **dict.fromkeys((f"{_MS}NhwcConv", f"{_MS}NhwcFusedConv"), _conv(1, 2, channels_last=True)),
    "ConvInteger": _conv(1, None),
    "DeformConv": _conv(1, 3),
    "ConvTranspose": _transposed_conv(2),
    f"{_MS}ConvTransposeWithDynamicPads": _transposed_conv(3),
    **dict.fromkeys(("MatMul", "MatMulInteger", f"{_MS}MatMulInteger16"), _matmul()),
    **dict.fromkeys((f"{_MS}FusedMatMul", f"{_MS}TransposeMatMul", f"{_MS}MatMulBnb4"), _matmul()),
    **dict.fromkeys(("Gemm", f"{_MS}FusedGemm", f"{_MS}GemmFastGelu"), _matmul(bias=2)),
    f"{_MS}FusedMatMulActivation": _matmul(),
    f"{_MS}GemmFloat8": _matmul(bias=2),
    "QLinearMatMul": _matmul(right=3),
    f"{_MS}QGemm": _matmul(right=3, bias=6),
    f"{_MS}MatMulIntegerToFloat": _matmul(bias=6),
    f"{_MS}DynamicQuantizeMatMul": _matmul(bias=4),
    f"{_MS}MatMulNBits": _matmul(bias=5),
    "Einsum": Product(_einsum, tuple(range(8))),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), Product(_recurrent, (1, 2, 3, 7))),
    f"{_MS}DynamicQuantizeLSTM": Product(_recurrent, (1, 2, 3, 7)),
    "Attention": Product(_standard_attention, (0, 1, 2)),
    f"{_MS}Attention": _projecting_attention(past=4),
    f"{_MS}QAttention": _projecting_attention(past=8),
    f"{_MS}MultiHeadAttention": Product(_multi_head_attention, (0, 1, 2, 3)),
    f"{_MS}GroupQueryAttention": Product(_group_query_attention, (0, 1, 2)),
    f"{_MS}MoE": _experts(weights=(2, 4, 6), biases=(3, 5, 7)),
    f"{_MS}QMoE": _experts(weights=(2, 5, 8), biases=(4, 7, 10)),
}

EXPERT_LAYERS = {f"{_MS}MoE", f"{_MS}QMoE"}
"""From their third input on, the first axis is that of the experts."""

PACKED_WEIGHTS = {f"{_MS}MatMulNBits", f"{_MS}MatMulBnb4"}
"""Their second input packs K x N parameters into bytes."""
