"""`effprobe.doctor`: what works on this machine, and how noisy it is."""

from effprobe.backends.base import BACKENDS
from effprobe.backends.targets import Request
from effprobe.guidelines.guideline import pointwise
from effprobe.models.stack import Stack
from effprobe.results import statistics
from effprobe.results.checkup import Checkup, TargetCheck
from effprobe.results.records import Measurement
from effprobe.results.target import Target
from effprobe.timing.plan import Case, Settings
from effprobe.verbs.starting import started

# A few milliseconds on one core, like the networks that people deploy there.
_MODEL = Stack(pointwise(64), depth=10, size=56)


def doctor(*, progress: bool = True) -> Checkup:
    """Try every backend on every device, by timing a small model against a copy of itself."""
    with started(
        Settings(), (BACKENDS, ()), Request.parse(), draws=False, progress=progress
    ) as engine:
        machine = engine.machine()
        gpus = [f"cuda:{index}" for index in range(max(len(machine.gpus), 1))]
        targets = engine.as_run(Request.parse(device=["cpu", *gpus]).targets())
        refusals = engine.refusals(targets)
        working = [target for target in targets if target not in refusals]
        pairs = engine.measure([[Case(_MODEL, target)] * 2 for target in working])
    checks = [_check(t, pair) for t, pair in zip(working, pairs, strict=True)]
    checks += [
        TargetCheck(target=t, problem=why) for t, why in refusals.items() if t.mode == "eager"
    ]
    return Checkup(machine=machine, checks=checks)


def _check(target: Target, pair: list[Measurement]) -> TargetCheck:
    original, copy = pair
    if failure := original.failure or copy.failure:
        return TargetCheck(target=target, problem=f"{failure.kind}: {failure.detail}")
    return TargetCheck(
        target=target,
        latency_ms=original.latency_ms,
        ratio=copy.ratio,
        call_spread=statistics.call_spread(original.replicates),
    )
