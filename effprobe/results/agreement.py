"""When the outputs of a converted model count as those of its original."""

from effprobe.results.target import Target

# Stands for outputs that cannot be set side by side, or are not finite. JSON has no infinity.
UNRELATED = 1e9
EXACT = 1e-3

# What rounding alone can do to a deep network's outputs, relative to their size.
_TOLERANCE = {"fp32": EXACT, "tf32": 3e-2, "fp16": 3e-2, "bf16": 0.15}
_LEAST_INPUT_EFFECT = 1e-3


def tolerance(target: Target, stored_precision: str | None = None) -> float | None:
    """None for a quantized model, in which no size of error tells a good one from a ruined one."""
    own = "tf32" if target.tf32 and target.precision == "fp32" else target.precision
    precisions = (own, stored_precision or "fp32")
    if any(each not in _TOLERANCE for each in precisions):
        return None
    return max(_TOLERANCE[each] for each in precisions)


def is_telling(error: float, input_effect: float) -> bool:
    """An error says something only if a wrong input would have shown as a larger one."""
    return input_effect >= max(_LEAST_INPUT_EFFECT, 2 * error)


def spelt(error: float) -> str:
    if error >= UNRELATED:
        return "unrelated"
    if 0 < error < 0.001:
        return f"{error:.0e}"
    return f"{error:.1%}" if 0 < error < 0.1 else f"{error:.0%}"
