"""The gates that need no budget: the model runs, exports, and gives the right outputs."""

from collections.abc import Sequence

from effprobe.results import agreement
from effprobe.results.records import Failure
from effprobe.results.vetting import Gate
from effprobe.vet.outputs import Examined, Tried

WAIVABLE = ("finite", "parity", "dynamic")

# Two networks that have nothing in common lie about the square root of 2 apart.
_UNRELATED = 0.7


def failure_gate(failure: Failure, *, of_baseline: bool = False) -> Gate:
    if failure.cause and not of_baseline:
        return Gate(code=failure.cause, status="fail", evidence=failure.detail)
    return Gate(
        code="baseline" if of_baseline else "runs",
        status="could not run",
        evidence=f"{failure.kind.capitalize()}: {failure.detail}",
    )


def finite_gate(tried: Sequence[Tried], *, generated: bool) -> Gate:
    if not (bad := [each for each in tried if not each.finite]):
        return Gate(code="finite", status="pass", evidence=f"On {_inputs(tried)}.")
    evidence = f"NaN or infinity on {len(bad)} of {_inputs(tried)}, first on {bad[0].name}."
    if generated and bad[0].error is None:  # no original shows that the input is a valid one
        evidence += " If it takes only certain values, give real ones with --input FILE.npz."
    return Gate(code="finite", status="fail", evidence=evidence)


def _inputs(tried: Sequence[Tried]) -> str:
    return f"{len(tried)} input{'s' * (len(tried) != 1)}"


def parity_gate(tried: Sequence[Tried], tolerance: float, original: str, hint: str = "") -> Gate:
    if broken := [each for each in tried if each.problem]:
        evidence = f"On {broken[0].name}, which {original} takes: {broken[0].problem}"
        return Gate(code="parity", status="fail", evidence=evidence)
    if not (tried := [each for each in tried if each.error is not None]):
        evidence = f"The outputs of {original} are not finite on any input."
        return Gate(code="parity", status="undecided", evidence=evidence)
    worst = max(tried, key=lambda each: each.error or 0)
    error, effect = worst.error or 0, max(each.effect for each in tried)
    allowed = f"{100 * tolerance:g}%"
    if error > tolerance:
        size = "in shape, or are not finite," if error > 1e6 else f"by {agreement.spelt(error)}"
        evidence = (
            f"Outputs differ {size} from those of {original} on {worst.name}; {allowed} is allowed."
        )
        if (tried[0].error or 0) <= tolerance / 10 < error / 100:
            evidence += " They agree on the first input, so a branch may be baked in."
        return Gate(code="parity", status="fail", evidence=evidence + hint)
    found = f"Within {agreement.spelt(error)} of {original} on {_inputs(tried)}"
    if agreement.is_telling(error, effect):
        return Gate(code="parity", status="pass", evidence=f"{found}; {allowed} is allowed.")
    evidence = (
        f"{found}, but other inputs move the outputs by only {agreement.spelt(effect)}, so that "
        "says little. Give trained weights and real inputs."
    )
    return Gate(code="parity", status="undecided", evidence=evidence)


def are_unrelated(examined: Examined) -> bool:
    """As with other weights. A bad conversion leaves some likeness on some input."""
    return all((each.error or 0) > _UNRELATED and each.finite for each in examined.inputs)


def dynamic_gate(sizes: Sequence[Tried], tolerance: float | None) -> Gate:
    for each in sizes:
        differs = (
            tolerance
            and (each.error or 0) > tolerance
            and "its outputs differ from the original's."
        )
        if (
            problem := each.problem
            or (not each.finite and "its outputs are not finite.")
            or differs
        ):
            return Gate(code="dynamic", status="fail", evidence=f"At {each.name}: {problem}")
    evidence = f"It also runs at {', and at '.join(each.name for each in sizes)}."
    return Gate(code="dynamic", status="pass", evidence=evidence)
