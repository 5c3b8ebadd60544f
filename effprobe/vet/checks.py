"""The gates on whether a model runs at all, and at other sizes."""

from collections.abc import Sequence

from effprobe.results.records import Failure
from effprobe.results.vetting import Gate
from effprobe.vet.dynamic import OtherSize

WAIVABLE = ("finite", "responds", "parity", "accuracy", "dynamic")


def failure_gate(failure: Failure, *, of_baseline: bool = False) -> Gate:
    if failure.cause and not of_baseline:
        return Gate(code=failure.cause, status="fail", evidence=failure.detail)
    return Gate(
        code="baseline" if of_baseline else "runs",
        status="could not run",
        evidence=f"{failure.kind.capitalize()}: {failure.detail}",
    )


def dynamic_gate(sizes: Sequence[OtherSize]) -> Gate:
    for each in sizes:
        if each.problem:
            return Gate(code="dynamic", status="fail", evidence=f"At {each.name}: {each.problem}")
    evidence = f"It also runs at {', and at '.join(each.name for each in sizes)}."
    return Gate(code="dynamic", status="pass", evidence=evidence)
