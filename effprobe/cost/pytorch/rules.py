"""The results of the commonest operators, found far quicker than torch's meta kernels find them.

A rule takes the operator's own arguments. It gives the shape, type and strides of a run on the CPU,
or None for anything unusual or wrong, which is then left to torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from effprobe.cost.pytorch.layouts import (
    META,
    blank,
    blank_image,
    blank_in_order_of,
    dense_strides,
    inner_first,
    looks_channels_last,
    shrunk,
)

Sizes = Sequence[int]
Maybe = Tensor | None


def broadcast(first: Sizes, second: Sizes) -> Sizes | None:
    if first == second:
        return first
    if len(first) < len(second):
        first, second = second, first
    shape = list(first)
    for axis, size in enumerate(second, start=len(first) - len(second)):
        if shape[axis] == 1:
            shape[axis] = size
        elif size not in (1, shape[axis]):
            return None
    return tuple(shape)


def _fit(x: Tensor, shape: Sizes, *weights: Maybe) -> bool:
    dtype = x.dtype
    for weight in weights:
        if weight is not None and (weight.dtype != dtype or weight.shape != shape):
            return False
    return dtype.is_floating_point


def _like_image(x: Tensor, shape: Sizes) -> Maybe:
    if x.dim() > 4 and not x.is_contiguous():
        return None
    return blank_image(shape, x.dtype, channels_last=looks_channels_last(x))


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Maybe = None,
    stride: Sizes = (1,),
    padding: Sizes | str = (0,),
    dilation: Sizes = (1,),
    groups: int = 1,
) -> Maybe:
    shape, (filters, inputs, *kernel) = x.shape, weight.shape
    rank = len(kernel)
    if isinstance(padding, str) or len(shape) != rank + 2 or weight.dtype != x.dtype:
        return None
    if shape[1] != inputs * groups or filters % groups or not _fit(x, (filters,), bias):
        return None
    if not {len(stride), len(padding), len(dilation)} <= {1, rank} or min(*stride, *dilation) < 1:
        return None
    out = [shape[0], filters]
    for axis in range(-rank, 0):
        pad, reach = padding[axis % len(padding)], dilation[axis % len(dilation)]
        room = shape[axis] + 2 * pad - reach * (kernel[axis] - 1) - 1
        if room < 0 or pad < 0:
            return None
        out.append(room // stride[axis % len(stride)] + 1)
    if rank == 2:
        last = looks_channels_last(x) or looks_channels_last(weight)
        return blank_image(out, x.dtype, channels_last=last)
    plain = weight.is_contiguous() and (rank == 1 or x.is_contiguous())
    return blank(out, x.dtype) if plain else None


def _conv_of_rank(rank: int) -> Callable[..., Maybe]:
    return lambda x, weight, *rest: _conv(x, weight, *rest) if weight.dim() == rank + 2 else None


def _linear(x: Tensor, weight: Tensor, bias: Maybe = None) -> Maybe:
    shape, (outputs, *inputs) = x.shape, weight.shape
    if tuple(inputs) != shape[-1:] or not inputs or weight.dtype != x.dtype:
        return None
    return blank((*shape[:-1], outputs), x.dtype) if _fit(x, (outputs,), bias) else None


def _matmul(left: Tensor, right: Tensor) -> Maybe:
    a, b = left.shape, right.shape
    if min(len(a), len(b)) < 2 or a[-1] != b[-2] or not _fit(left, b, right):
        return None
    batch = broadcast(a[:-2], b[:-2])
    return None if batch is None else blank((*batch, a[-2], b[-1]), left.dtype)


def _bmm(left: Tensor, right: Tensor) -> Maybe:
    alike = left.dim() == right.dim() == 3 and len(left) == len(right)
    return _matmul(left, right) if alike else None


def _mm(left: Tensor, right: Tensor) -> Maybe:
    return _matmul(left, right) if left.dim() == right.dim() == 2 else None


def _grouped_mm(left: Tensor, right: Tensor, *_: object, **__: object) -> Maybe:
    """Each row goes through one expert's matrix. The meta kernel takes bfloat16 only."""
    return _mm(left, right[0]) if right.dim() == 3 else None


def _with_addend(product: Callable[[Tensor, Tensor], Maybe]) -> Callable[..., Maybe]:
    def rule(addend: Tensor, left: Tensor, right: Tensor, **_scales: float) -> Maybe:
        out = product(left, right)
        fits = out is not None and broadcast(out.shape, addend.shape) == out.shape
        return out if fits and addend.dtype == left.dtype else None

    return rule


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Maybe = None, *rest: Any, **named: Any
) -> Maybe:
    """Which kernel runs, and so the layout, changes between releases. A tiny run shows it."""
    batch, key_batch = q.shape[:-2], k.shape[:-2]
    if min(q.dim(), k.dim()) < 3 or k.shape[:-1] != v.shape[:-1] or q.shape[-1] != k.shape[-1]:
        return None
    grouped = named.get("enable_gqa") and batch[:-1] == key_batch[:-1] and 0 not in key_batch
    if batch[-1] % key_batch[-1] if grouped else batch != key_batch:
        return None
    scores = (*q.shape[:-1], k.shape[-2])
    if mask is not None and broadcast(scores, mask.shape) != scores:
        return None
    tiny: list[Any] = [each if each is None else shrunk(each) for each in (q, k, v, mask)]
    out = torch.nn.functional.scaled_dot_product_attention(*tiny, *rest, **named)
    shape = (*q.shape[:-1], v.shape[-1])
    if q.shape[-1] != v.shape[-1]:  # no fused kernel takes this, which the tiny sizes hide
        return blank(shape, q.dtype)
    return torch.empty_strided(
        shape, dense_strides(shape, inner_first(out)), dtype=q.dtype, device=META
    )


def _batch_norm(
    x: Tensor, weight: Maybe, bias: Maybe, mean: Maybe, var: Maybe, training: bool, *_: object
) -> Maybe:
    shape = x.shape
    if training or mean is None or var is None or len(shape) < 2:
        return None
    if not _fit(x, (shape[1],), weight, bias, mean, var):
        return None
    return blank(shape, x.dtype) if x.is_contiguous() else _like_image(x, shape)


def _layer_norm(x: Tensor, over: Sizes, weight: Maybe = None, bias: Maybe = None, *_: Any) -> Maybe:
    fits = over and x.shape[-len(over) :] == tuple(over) and _fit(x, tuple(over), weight, bias)
    return blank(x.shape, x.dtype) if fits else None


def _group_norm(x: Tensor, groups: int, weight: Maybe = None, bias: Maybe = None, *_: Any) -> Maybe:
    fits = x.dim() > 1 and x.shape[1] % groups == 0 and _fit(x, (x.shape[1],), weight, bias)
    return _like_image(x, x.shape) if fits else None


def _softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Maybe:
    dtype = dtype or x.dtype
    return blank(x.shape, dtype) if -x.dim() <= dim < x.dim() and dtype.is_floating_point else None


def _max_pool(
    x: Tensor,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil: bool = False,
) -> Maybe:
    if x.dim() != 4 or not x.is_floating_point() or 0 in x.shape:
        return None
    out = list(x.shape[:2])
    for axis, size in enumerate(x.shape[2:]):
        window, step, pad, reach = (
            each[axis % len(each)] for each in (kernel, stride or kernel, padding, dilation)
        )
        room = size + 2 * pad - reach * (window - 1) - 1
        if room < 0 or not 0 <= 2 * pad <= window or min(window, step, reach) < 1:
            return None
        last = -(-room // step) if ceil else room // step
        out.append(last + (last * step < size + pad))  # a window must start before the padding
    return _like_image(x, out)


def _avg_pool(
    x: Tensor, kernel: Sizes, stride: Sizes = (), pad: Sizes = (0,), ceil: bool = False, *_: Any
) -> Maybe:
    return _max_pool(x, kernel, stride, pad, (1,), ceil)


def _resized(x: Tensor, size: Sizes | None, *options: Any) -> Maybe:
    if x.dim() != 4 or not x.is_floating_point() or 0 in x.shape:
        return None
    scales = options[-1] if options and isinstance(options[-1], list) else None
    if scales and size is None and len(scales) == 2:
        size = [int(side * scale) for side, scale in zip(x.shape[2:], scales, strict=True)]
    elif scales:
        return None
    return _like_image(x, (*x.shape[:2], *size)) if size and len(size) == 2 and min(size) else None


def _reduce(x: Tensor, dims: Sizes | None = None, keep: bool = False, dtype: Any = None) -> Maybe:
    rank = x.dim()
    if not dims or dtype or not x.is_floating_point() or min(dims) < -rank or max(dims) >= rank:
        return None
    axes = {dim % rank for dim in dims}
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keep or i not in axes]
    return blank(shape, x.dtype) if len(axes) == len(dims) else None


def _cat(parts: Sequence[Tensor], dim: int = 0) -> Maybe:
    if not parts or not -parts[0].dim() <= dim < parts[0].dim() <= 4:
        return None
    dtype, shape, total = parts[0].dtype, list(parts[0].shape), 0
    for part in parts:
        if part.dim() != len(shape) or part.dtype != dtype:
            return None
        shape[dim] = part.shape[dim]
        total += shape[dim]
        if part.shape != tuple(shape):
            return None
    shape[dim] = total
    return blank_image(shape, dtype, channels_last=all(map(looks_channels_last, parts)))


def _embedding(table: Tensor, ids: Tensor, *_: object) -> Maybe:
    if table.dim() != 2 or ids.dtype not in (torch.int64, torch.int32):
        return None
    if not ids.is_meta and ids.numel() and not 0 <= int(ids.min()) <= int(ids.max()) < len(table):
        raise IndexError(f"an id is outside the {len(table)} rows of an embedding")
    return blank((*ids.shape, table.shape[1]), table.dtype)


def _pad(x: Tensor, pads: Sizes, mode: str = "constant", value: float | None = None) -> Maybe:
    if mode != "constant" or len(pads) % 2 or not 0 < len(pads) <= 2 * x.dim() or min(pads) < 0:
        return None
    if not any(pads):
        return None if 0 in x.stride() else blank_in_order_of([x], x.shape, x.dtype)
    shape = list(x.shape)
    for position, pad in enumerate(pads):
        shape[-1 - position // 2] += pad
    return _like_image(x, shape)


def _roll(x: Tensor, shifts: Sizes, dims: Sizes = ()) -> Maybe:
    fits = dims and len(dims) == len(shifts) and -x.dim() <= min(dims) <= max(dims) < x.dim()
    plain = x.is_contiguous() and not looks_channels_last(x)
    return blank(x.shape, x.dtype) if fits and plain else None


def _masked_fill(x: Tensor, mask: Tensor, value: object) -> Maybe:
    shape = broadcast(x.shape, mask.shape)
    fits = mask.dtype is torch.bool and x.is_floating_point() and not isinstance(value, Tensor)
    return blank(shape, x.dtype) if fits and shape is not None else None


def _new(x: Tensor, shape: Sizes, *_fill: object, dtype: Any = None, **_place: object) -> Maybe:
    return blank(shape, dtype or x.dtype) if min(shape, default=0) >= 0 else None


def _overwritten(x: Tensor, source: object = None, *_: object) -> Maybe:
    fits = not isinstance(source, Tensor) or broadcast(x.shape, source.shape) == x.shape
    return x if fits and 0 not in x.stride() else None


def _recurrent(x: Tensor, state: Any, weights: Any, *options: Any) -> tuple[Tensor, ...] | None:
    if not isinstance(weights, list) or len(options) != 6 or x.dim() != 3 or 0 in x.shape:
        return None  # a packed sequence
    _, layers, _, _, both_ways, batch_first = options
    states = state if isinstance(state, list) else [state]
    batch, steps = x.shape[:2] if batch_first else x.shape[1::-1]
    if x.shape[2] != weights[0].shape[1] or any(w.dtype != x.dtype for w in (*weights, *states)):
        return None
    if any(each.shape[:-1] != (layers * (1 + both_ways), batch) for each in states):
        return None
    if states[0].shape[2] != weights[1].shape[1]:
        return None
    out = blank((steps, batch, states[0].shape[2] * (1 + both_ways)), x.dtype)
    finals = (blank(each.shape, x.dtype) for each in states)
    return (out.transpose(0, 1) if batch_first else out, *finals)


RULES: dict[str, Callable[..., Any]] = {
    **{f"conv{rank}d": _conv_of_rank(rank) for rank in (1, 2, 3)},
    "linear": _linear,
    "matmul": _matmul,
    "mm": _mm,
    "bmm": _bmm,
    "_grouped_mm": _grouped_mm,
    "addmm": _with_addend(_mm),
    "baddbmm": _with_addend(_bmm),
    "scaled_dot_product_attention": _attention,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "max_pool2d": _max_pool,
    "avg_pool2d": _avg_pool,
    **dict.fromkeys(("adaptive_avg_pool2d", "upsample_nearest2d", "upsample_bilinear2d"), _resized),
    "mean": _reduce,
    "sum": _reduce,
    "cat": _cat,
    "embedding": _embedding,
    "pad": _pad,
    "roll": _roll,
    "masked_fill": _masked_fill,
    **dict.fromkeys(("new_empty", "new_zeros", "new_ones", "new_full"), _new),
    **dict.fromkeys(("copy_", "fill_", "zero_"), _overwritten),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _recurrent),
}
"""By name, with the underscore of an in-place variant."""
