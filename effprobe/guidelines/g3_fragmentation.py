"""G3: many small operators do the same FLOPs more slowly than one large one."""

from collections import defaultdict
from collections.abc import Sequence

from effprobe.guidelines.guideline import Check, Guideline, Published, Variant, Width, pointwise
from effprobe.results.profile import Layer

# Every residual network has two where it projects its shortcut.
_MANY_BRANCHES = 3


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


def _in_fragmented_blocks(layers: Sequence[Layer]) -> list[int]:
    """The convs of the branches that start from one map, up to where they meet again."""
    followers, branches = defaultdict(list), defaultdict(list)
    origins: dict[int, int] = {}
    for place, layer in enumerate(layers):
        if layer.reads and (layer.conv or len(layer.reads) == 1):
            source = layer.reads[0]
            followers[source].append(place)
            if layer.conv:
                branches[origins.get(source, source)].append(place)
            elif not layer.madds:  # pooling, an activation or a change of layout
                origins[place] = origins.get(source, source)
    found: set[int] = set()
    pending = [x for starts in branches.values() if len(starts) >= _MANY_BRANCHES for x in starts]
    while pending:
        place = pending.pop()
        # A conv with the closing addition fused into it reads two.
        if place not in found and len(layers[place].reads) == 1:
            pending += followers[place]
        found.add(place)
    return sorted(place for place in found if layers[place].conv)


G3 = Guideline(
    name="g3",
    title="Fragmentation",
    claim="At equal FLOPs, a block cut into more convs is slower.",
    method=(
        "Each block is one 1x1 conv, or k narrower ones that are chained, or fed the same input "
        "and summed. The paper gives no widths: effprobe uses c / sqrt(k)."
    ),
    check=Check(
        title="Blocks with many branches",
        advice="Merge the branches into fewer and wider convs.",
        offenders=_in_fragmented_blocks,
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
