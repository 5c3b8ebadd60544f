"""G3: many small operators do the same FLOPs more slowly than one large one."""

from effprobe.guidelines.guideline import Guideline, Published, Variant, Width, pointwise


def _variants(width: Width) -> list[Variant]:
    # The paper gives no widths. Summed branches must keep theirs, which forces c / sqrt(k).
    narrowed = {k: width.over_root(k) for k in (2, 4)}
    return [
        Variant("1 fragment", pointwise(width.channels), f"c={width.channels}"),
        *(Variant(f"{k} in series", pointwise(c, series=k), f"c={c}") for k, c in narrowed.items()),
        *(
            Variant(f"{k} in parallel", pointwise(c, parallel=k), f"c={c}")
            for k, c in narrowed.items()
        ),
    ]


G3 = Guideline(
    name="g3",
    title="Fragmentation",
    claim="At equal FLOPs, a block cut into more convs is slower.",
    method=(
        "Each block is one 1x1 conv, or k narrower ones that are chained, or fed the same input "
        "and summed. The paper gives no widths: effprobe uses c / sqrt(k)."
    ),
    variants=_variants,
    ladders=[("2 in series", "4 in series"), ("2 in parallel", "4 in parallel")],
    probes=(4, 2),
    gpu_base=128,
    cpu_base=64,
    tested_operators=frozenset({"Conv", "Add"}),
    published={  # table 3
        "1 fragment": Published(gpu=(2446, 1274, 434), arm=(40.2, 10.1, 2.3)),
        "2 in series": Published(gpu=(1790, 909, 336), arm=(38.6, 10.1, 2.2)),
        "4 in series": Published(gpu=(752, 745, 349), arm=(38.4, 10.1, 2.3)),
        "2 in parallel": Published(gpu=(1537, 803, 320), arm=(33.4, 9.1, 2.2)),
        "4 in parallel": Published(gpu=(691, 572, 292), arm=(35.0, 8.4, 2.1)),
    },
)
