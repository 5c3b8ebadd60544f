"""Alignment: kernels are written for round channel counts, and other counts pay for it."""

from effprobe.guidelines.guideline import (
    ALIGNMENT,
    MOST_IMAGE_CHANNELS,
    Check,
    Guideline,
    Variant,
    Width,
    convs_where,
    pointwise,
    reshaped,
)
from effprobe.results.counts import ConvShape

_STEP = 16


def _variants(width: Width) -> list[Variant]:
    # The baseline is the narrowest, so that a fixed cost per call cannot pass for misalignment.
    lowest = max(width.channels - _STEP, _STEP)
    counts = (lowest + extra for extra in (0, 2, 4, 8, _STEP))
    return [Variant(f"c={count}", pointwise(count)) for count in counts]


def _is_unaligned(conv: ConvShape) -> bool:
    parts = 1 if conv.depthwise else conv.groups
    unaligned = any(width // parts % ALIGNMENT for width in (conv.inputs, conv.outputs))
    return unaligned and min(conv.inputs, conv.outputs) > MOST_IMAGE_CHANNELS


def _aligned(conv: ConvShape) -> ConvShape:
    if not conv.depthwise:
        return reshaped(conv, conv.groups, conv.outputs / conv.inputs)
    width = max(round(conv.inputs / ALIGNMENT), 1) * ALIGNMENT
    return conv._replace(inputs=width, outputs=width * conv.outputs // conv.inputs, groups=width)


ALIGN = Guideline(
    name="align",
    title="Channel alignment",
    claim="A channel count that is not a round number takes more time per FLOP.",
    method=(
        "Each block is one 1x1 conv, at widths from one multiple of 16 to the next. "
        "This experiment is not in the paper."
    ),
    check=Check(
        title="Unaligned widths",
        advice=f"Make the channels of each group a multiple of {ALIGNMENT}.",
        offenders=convs_where(_is_unaligned),
        alternative=_aligned,
    ),
    variants=_variants,
    ladders=[],
    probes=(1, 2, 3),
    equal_madds=False,
    gpu_base=128,
    cpu_base=128,
    scales=(1,),
)
