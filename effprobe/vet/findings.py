"""The guidelines applied to the user's network, ranked by the time that is at stake."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from effprobe.guidelines.catalog import GUIDELINES
from effprobe.guidelines.guideline import Check
from effprobe.report.text import printable
from effprobe.results.counts import ConvShape
from effprobe.results.profile import Layer
from effprobe.results.statistics import MARGIN
from effprobe.results.vetting import Advice, Remedy

CHECKS = {name.upper(): each.check for name, each in GUIDELINES.items()}
LAUNCH, INITIALIZERS, PAGE_FAULTS = "LAUNCH", "INITIALIZERS", "PAGE-FAULTS"
CODES = (*CHECKS, LAUNCH, INITIALIZERS, PAGE_FAULTS)

_KINDS_NAMED = 3


@dataclass(frozen=True)
class Suspect:
    """The layers that break one guideline."""

    code: str
    check: Check
    layers: list[Layer]

    @property
    def time_ms(self) -> float:
        return sum(layer.time_ms for layer in self.layers)

    def by_shape(self) -> dict[ConvShape, float]:
        """The time of each shape of conv, most first."""
        times: dict[ConvShape, float] = {}
        for layer in self.layers:
            if layer.conv:
                times[layer.conv] = times.get(layer.conv, 0) + layer.time_ms
        return dict(sorted(times.items(), key=lambda pair: -pair[1]))


def suspects(layers: Sequence[Layer], ignored: Collection[str] = ()) -> list[Suspect]:
    found = (
        Suspect(code, check, [layers[place] for place in check.offenders(layers)])
        for code, check in CHECKS.items()
        if code not in ignored
    )
    return [each for each in found if each.layers]


def matters(stake_ms: float, latency_ms: float) -> bool:
    return stake_ms >= (MARGIN - 1) * latency_ms


def advice_on(
    suspect: Suspect, layers: Sequence[Layer], remedies: dict[ConvShape, Remedy]
) -> Advice:
    slowest = sorted(suspect.layers, key=lambda layer: -layer.time_ms)
    names = (printable(layer.name) for layer in slowest if layer.name)
    return Advice(
        code=suspect.code,
        title=suspect.check.title,
        layers=list(dict.fromkeys(names)),
        what=_folded(slowest),
        time_ms=suspect.time_ms,
        stake_ms=_stake_ms(suspect, layers, remedies),
        advice=suspect.check.advice + " That needs retraining." * bool(suspect.by_shape()),
        remedies=list(remedies.values()),
    )


def _stake_ms(
    suspect: Suspect, layers: Sequence[Layer], remedies: dict[ConvShape, Remedy]
) -> float:
    """By the remedies' gain, or else what the FLOPs would not take at the network's best rate."""
    if remedies:
        times = suspect.by_shape()
        gains = [(1 - x.ratio.value) * ((x.ratio.high or 1) < 1) for x in remedies.values()]
        return suspect.time_ms * fmean(gains, [times[shape] or 1e-9 for shape in remedies])
    rates = [layer.madds / layer.time_ms for layer in layers if layer.madds and layer.time_ms]
    needed_ms = sum(layer.madds for layer in suspect.layers) / max(rates, default=1)
    return max(suspect.time_ms - needed_ms, 0.0)


def _folded(layers: Sequence[Layer]) -> str:
    """Repeats as one, and the kinds that take longest first."""
    kinds = [str(layer.conv or printable(layer.op)) for layer in layers]
    counts, times = Counter(kinds), dict.fromkeys(kinds, 0.0)
    for kind, layer in zip(kinds, layers, strict=True):
        times[kind] += layer.time_ms
    order = sorted(times, key=lambda kind: -times[kind])
    named = [
        kind + f" ({counts[kind]} times)" * (counts[kind] > 1) for kind in order[:_KINDS_NAMED]
    ]
    others = sum(counts[kind] for kind in order[_KINDS_NAMED:])
    return ", ".join(named) + f" and {others} more" * bool(others)
