"""When the outputs of a converted model count as those of its original."""

from effprobe.results.target import Target

# What rounding alone can do to a deep network's outputs, relative to their size.
_TOLERANCE = {"fp32": 1e-3, "tf32": 3e-2, "fp16": 3e-2, "bf16": 0.15, "int8": 0.25, "int4": 0.4}
_LEAST_INPUT_EFFECT = 1e-3


def tolerance(target: Target, stored_precision: str | None = None) -> float:
    exact = "tf32" if target.tf32 and target.precision == "fp32" else target.precision
    return max(_TOLERANCE[exact], _TOLERANCE[stored_precision or "fp32"])


def is_telling(error: float, input_effect: float) -> bool:
    """An error says something only if a wrong input would have shown as a larger one."""
    return input_effect >= max(_LEAST_INPUT_EFFECT, 2 * error)


def spelt(error: float) -> str:
    if error > 1e6:
        return "unrelated"
    return f"{error:.0e}" if 0 < error < 0.01 else f"{error:.0%}"
