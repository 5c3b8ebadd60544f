"""G1: a 1x1 conv moves the least memory when it has as many channels out as in."""

from effprobe.guidelines.guideline import (
    MOST_IMAGE_CHANNELS,
    Check,
    Guideline,
    Published,
    Variant,
    Width,
    convs_where,
    reshaped,
)
from effprobe.models.stack import Block, Conv
from effprobe.results.counts import ConvShape


def _variant(ratio: int, width: Width) -> Variant:
    narrow = width.over_root(ratio)
    wide = narrow * ratio
    return Variant(
        f"1:{ratio}", Block((Conv(narrow, wide), Conv(wide, narrow))), f"{narrow}:{wide}"
    )


def _is_unbalanced(conv: ConvShape) -> bool:
    """At 1:4 the maps take a quarter more traffic. On one pixel, only the weights count."""
    narrow, wide = sorted((conv.inputs, conv.outputs))
    plain = conv.pointwise and conv.groups == 1 and conv.pixels > 1
    return plain and narrow > MOST_IMAGE_CHANNELS and wide >= 4 * narrow


G1 = Guideline(
    name="g1",
    title="Channel ratio",
    claim="At equal FLOPs, a 1x1 conv is fastest with as many channels out as in.",
    method="Each block is two 1x1 convs, from c1 to c2 channels and back, with c1:c2 as labelled.",
    check=Check(
        title="Unbalanced 1x1 convs",
        advice="Give them about as many channels out as in.",
        offenders=convs_where(_is_unbalanced),
        alternative=lambda conv: reshaped(conv, groups=1, widening=1),
    ),
    variants=lambda width: [_variant(ratio, width) for ratio in (1, 2, 6, 12)],
    controls=lambda width: [_variant(ratio, width) for ratio in (4, 16)],
    ladders=[("1:2", "1:6", "1:12"), ("1:4", "1:16")],
    gpu_base=128,
    cpu_base=32,
    published={  # table 1
        "1:1": Published(gpu=(1480, 723, 232), arm=(76.2, 21.7, 5.3)),
        "1:2": Published(gpu=(1296, 586, 206), arm=(72.9, 20.5, 5.1)),
        "1:6": Published(gpu=(876, 489, 189), arm=(69.1, 17.9, 4.6)),
        "1:12": Published(gpu=(748, 392, 163), arm=(57.6, 15.1, 4.4)),
    },
)
