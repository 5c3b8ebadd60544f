"""G4: ReLUs and additions have no FLOPs to speak of, yet they read and write whole maps."""

from effprobe.guidelines.guideline import Check, Guideline, Published, Variant, Width
from effprobe.models.stack import Block, Conv

_KINDS = ("element-wise", "normalisation", "data movement", "layout conversion")


def _variant(label: str, width: Width, *, relu: bool = False, shortcut: bool = False) -> Variant:
    outer, inner = width.channels, width.channels // 4
    chain = (
        Conv(outer, inner, relu=relu),
        Conv(inner, inner, kernel=3, relu=relu),
        Conv(inner, outer),
    )
    # Without a stem, the first shortcut comes from the graph's input. ONNX Runtime then fuses none
    # of them and converts the layout around each, which no real network would pay for.
    stem = (Conv(outer, outer),)
    return Variant(label, Block(chain, shortcut=shortcut, relu=relu), f"c={outer}", stem)


G4 = Guideline(
    name="g4",
    title="Element-wise operations",
    claim="ReLUs and shortcut additions take time, though they add no FLOPs.",
    method=(
        "Each block is a ResNet bottleneck (1x1, 3x3, 1x1), with or without its three ReLUs and "
        "its shortcut. The paper leaves the rest open: effprobe uses an inner width of c / 4, the "
        "input size of the other experiments, and one 1x1 conv in front as a stem."
    ),
    check=Check(
        title="Element-wise work and data movement",
        advice="Have fewer of them, or a runtime or mode that fuses them, which --explore tries.",
        offenders=lambda layers: [n for n, layer in enumerate(layers) if layer.kind in _KINDS],
    ),
    variants=lambda width: [
        _variant("convs only", width),
        _variant("ReLU", width, relu=True),
        _variant("shortcut", width, shortcut=True),
        _variant("ReLU + shortcut", width, relu=True, shortcut=True),
    ],
    ladders=[("ReLU", "ReLU + shortcut"), ("shortcut", "ReLU + shortcut")],
    gpu_base=32,
    cpu_base=32,
    tested_operators=frozenset({"Relu", "Add"}),
    published={  # table 4
        "convs only": Published(gpu=(2842, 2376, 1782), arm=(66.3, 20.2, 5.4)),
        "ReLU": Published(gpu=(2647, 2256, 1735), arm=(61.9, 18.8, 5.2)),
        "shortcut": Published(gpu=(2672, 2121, 1458), arm=(57.3, 18.2, 5.1)),
        "ReLU + shortcut": Published(gpu=(2427, 2066, 1436), arm=(56.7, 16.9, 5.0)),
    },
)
