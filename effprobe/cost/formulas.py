"""Multiply-adds from shapes alone, whatever runtime the shapes came from."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from effprobe.results.counts import ConvShape, Kind

Shape = Sequence[int]


class Work(NamedTuple):
    kind: Kind
    madds: int = 0
    element_ops: int = 0
    conv: ConvShape | None = None


def conv(output: Shape, weight: Shape, groups: int, *, bias: bool) -> Work:
    """Each output element takes one filter. Padding taps count, and groups shrink the filter."""
    elements = prod(output)
    kind = _conv_kind(weight[1], weight[2:], groups)
    pixels = elements // max(weight[0], 1)
    shape = ConvShape(weight[1] * groups, weight[0], tuple(weight[2:]), groups, pixels)
    return Work(kind, elements * prod(weight[1:]), elements * bias, shape)


def transposed_conv(
    input_: Shape, output: Shape, weight: Shape, groups: int, *, bias: bool
) -> Work:
    """Each input element spreads one filter."""
    kind = _conv_kind(weight[0] // groups, weight[2:], groups)
    return Work(kind, prod(input_) * prod(weight[1:]), prod(output) * bias)


def matmul(output: Shape, inner: int, *, bias: bool = False) -> Work:
    """Each output element is a sum of `inner` products."""
    elements = prod(output)
    return Work("matmul", elements * inner, elements * bias)


def bilinear(output: Shape, weight: Shape, *, bias: bool) -> Work:
    """The weight meets the first input, and what comes of that meets the second."""
    return matmul(output, (weight[1] + 1) * weight[2], bias=bias)


def attention(
    queries: int, keys: int, key_size: int, value_size: int, projections: int = 0
) -> Work:
    """`queries` counts all heads and the batch. Every query meets every key, masked or not."""
    scores = queries * keys
    return Work("attention", scores * (key_size + value_size) + projections, scores)


def experts_read(choices: int, experts: int) -> int:
    """As many as the tokens' choices can reach, so that the count is the same for any routing."""
    return min(choices, experts)


def recurrent(input_: Shape, matrices: Iterable[Shape]) -> Work:
    """Each step of each sequence goes through every weight matrix once."""
    return Work("recurrent", prod(input_[:-1]) * sum(map(prod, matrices)))


def einsum(equation: str, operands: Sequence[Shape], output: Shape) -> Work:
    """Pairs are joined left to right. A pair that sums over no shared index is element-wise."""
    terms, arrow, kept = equation.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        kept = "." + "".join(x for x in terms if x.isalpha() and terms.count(x) == 1)
    left, *others = (_axes(*pair) for pair in zip(terms.split(","), operands, strict=True))
    madds = 0
    for position, right in enumerate(others):
        later = {*kept, *(index for each in others[position + 1 :] for index in each)}
        joined = {x: max(left.get(x, 0), right.get(x, 0)) for x in left | right}
        # An index that one side broadcasts is summed on the other side alone, beforehand.
        summed = [n for x, n in left.items() if not {x, x[0]} & later and right.get(x) == n]
        left = {x: size for x, size in joined.items() if {x, x[0]} & later}
        madds += prod(left.values()) * prod(summed) if summed else 0
    return Work("matmul", madds) if madds else Work("element-wise", 0, prod(output))


def _axes(term: str, shape: Shape) -> dict[str, int]:
    """The axes under an ellipsis are numbered from the right, as they broadcast."""
    before, _, after = term.partition(".")
    hidden = [f".{n}" for n in range(len(shape) - len(before) - len(after), 0, -1)]
    return dict(zip([*before, *hidden, *after], shape, strict=True))


def _conv_kind(inputs_per_group: int, kernel: Shape, groups: int) -> Kind:
    if groups > 1:
        return "depthwise conv" if inputs_per_group == 1 else "grouped conv"
    return "pointwise conv" if prod(kernel) == 1 else "dense conv"


ELEMENT_KINDS: frozenset[Kind] = frozenset({"element-wise", "normalisation", "reduction"})
"""These do one element operation for each element of their largest operand."""
