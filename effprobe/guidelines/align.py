"""Alignment: kernels are written for round channel counts, and other counts pay for it."""

from effprobe.guidelines.guideline import Guideline, Variant, Width, pointwise

_STEP = 16


def _variants(width: Width) -> list[Variant]:
    # The baseline is the narrowest, so that a fixed cost per call cannot pass for misalignment.
    lowest = max(width.channels - _STEP, _STEP)
    counts = (lowest + extra for extra in (0, 2, 4, 8, _STEP))
    return [Variant(f"c={count}", pointwise(count)) for count in counts]


ALIGN = Guideline(
    name="align",
    title="Channel alignment",
    claim="A channel count that is not a round number takes more time per FLOP.",
    method=(
        "Each block is one 1x1 conv, at widths from one multiple of 16 to the next. "
        "This experiment is not in the paper."
    ),
    variants=_variants,
    ladders=[],
    probes=(1, 2, 3),
    equal_madds=False,
    gpu_base=128,
    cpu_base=128,
    scales=(1,),
)
