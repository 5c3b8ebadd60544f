"""Multiply-adds from shapes alone, whatever runtime the shapes came from."""

from collections.abc import Sequence
from math import prod

Shape = Sequence[int]


def conv_madds(output: Shape, weight: Shape) -> int:
    """Each output element takes one filter. Padding taps count, and groups shrink the filter."""
    return prod(output) * prod(weight[1:])


def transposed_conv_madds(input_: Shape, weight: Shape) -> int:
    """Each input element spreads one filter."""
    return conv_madds(input_, weight)


def matmul_madds(output: Shape, left: Shape) -> int:
    """Each output element is a sum along the left factor's last axis."""
    return prod(output) * left[-1]
