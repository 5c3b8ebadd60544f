"""G2: groups buy width at equal FLOPs, and the width is paid for in memory traffic."""

import math

from effprobe.guidelines.guideline import (
    Check,
    Guideline,
    Published,
    Variant,
    Width,
    convs_where,
    pointwise,
    reshaped,
)


def _variant(groups: int, width: Width) -> Variant:
    per_group = width.base / math.sqrt(groups)
    # As the paper does: 180 for two groups at 128, and 184 for eight at 64, where its printed 180
    # does not divide.
    rounded = math.floor(per_group) if groups == 2 else round(per_group)
    channels = rounded * groups * width.scale
    return Variant(f"g={groups}", pointwise(channels, groups=groups), f"c={channels}")


G2 = Guideline(
    name="g2",
    title="Group count",
    claim="At equal FLOPs, more groups in a 1x1 conv are slower.",
    method="Each block is one 1x1 conv with g groups, widened to keep its FLOPs.",
    check=Check(
        title="Convs with many groups",
        advice="Use fewer groups and fewer channels.",
        offenders=convs_where(lambda conv: conv.groups > 2 and not conv.depthwise),
        alternative=lambda conv: reshaped(conv, groups=1, widening=conv.outputs / conv.inputs),
    ),
    variants=lambda width: [_variant(groups, width) for groups in (1, 2, 4, 8)],
    controls=lambda width: [_variant(groups, width) for groups in (4, 16)],
    ladders=[("g=2", "g=4", "g=8"), ("g=4", "g=16")],
    gpu_base=128,
    cpu_base=64,
    published={  # table 2
        "g=1": Published(gpu=(2451, 1289, 437), arm=(40.0, 10.2, 2.3)),
        "g=2": Published(gpu=(1725, 873, 341), arm=(35.0, 9.5, 2.2)),
        "g=4": Published(gpu=(1026, 644, 338), arm=(32.9, 8.7, 2.1)),
        "g=8": Published(gpu=(634, 445, 230), arm=(27.8, 7.5, 1.8)),
    },
)
