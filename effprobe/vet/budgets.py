"""The budgets of a vet, and the gate that each one makes of a measurement."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from effprobe.errors import UsageError
from effprobe.options import amount, byte_size, rate, seconds, share
from effprobe.report.tables import milliseconds
from effprobe.report.text import digits, in_bytes
from effprobe.results import statistics
from effprobe.results.comparison import ModelRow
from effprobe.results.records import Replicate
from effprobe.results.statistics import Interval
from effprobe.results.vetting import Gate, Status

# With fewer, the interval of a p99 has no upper end.
CALLS_FOR_P99 = 600
MORE_TIME = " A longer --max-time may decide it."


def _ms(option: str, given: object) -> float:
    return 1e3 * seconds(option, given)


# The code of each one's gate, and the way to read it.
OPTIONS: dict[str, tuple[str, Callable[[str, object], float]]] = {
    "max_latency": ("latency", _ms),
    "max_p99": ("p99", _ms),
    "min_throughput": ("throughput", rate),
    "max_slowdown": ("slowdown", share),
    "max_memory": ("memory", byte_size),
    "max_file_size": ("file-size", byte_size),
    "max_params": ("params", amount),
    "max_flops": ("flops", amount),
    "max_memory_access": ("memory-access", byte_size),
}


@dataclass(frozen=True)
class Budgets:
    limits: Mapping[str, float]
    """By the code of the gate."""

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "Budgets":
        limits = {
            code: read("--" + name.replace("_", "-"), options[name])
            for name, (code, read) in OPTIONS.items()
            if options.get(name) is not None
        }
        if "slowdown" in limits and options.get("baseline") is None:
            raise UsageError("--max-slowdown needs a model to be slower than. Add --baseline.")
        return cls(limits)

    def without(self, codes: Container[str]) -> "Budgets":
        return Budgets({code: limit for code, limit in self.limits.items() if code not in codes})

    def is_open(self, replicates: Sequence[Replicate], batch: int) -> bool:
        """More timing could still change the verdict."""
        statuses = {gate.status for gate in self.timing_gates(replicates, batch)}
        return "undecided" in statuses and "fail" not in statuses

    def timing_gates(self, replicates: Sequence[Replicate], batch: int) -> list[Gate]:
        gates, limits = [], self.limits
        latency = statistics.latency_ms(replicates), statistics.latency_interval(replicates)
        if "latency" in limits:
            gates.append(_timed("latency", *latency, limits["latency"], milliseconds))
        if "p99" in limits:
            p99 = (
                statistics.percentile_ms(replicates, 99),
                statistics.percentile_interval(replicates, 99),
            )
            gates.append(_timed("p99", *p99, limits["p99"], milliseconds))
        if "throughput" in limits:
            longest_ms = 1e3 * batch / limits["throughput"]
            mean = statistics.mean_ms(replicates), statistics.mean_interval(replicates)
            gates.append(
                _timed("throughput", *mean, longest_ms, lambda ms: f"{digits(1e3 * batch / ms)}/s")
            )
        if "slowdown" in limits and (ratio := statistics.ratio(replicates)):
            interval = (ratio.low, ratio.high) if ratio.low and ratio.high else None
            gates.append(
                _timed(
                    "slowdown",
                    ratio.value,
                    interval,
                    1 + limits["slowdown"],
                    lambda x: f"{x - 1:+.1%}",
                )
            )
        return gates

    def size_gates(self, row: ModelRow, file_bytes: int | None) -> list[Gate]:
        cost, whole = row.cost, "{:,.0f}".format
        figures: dict[str, tuple[int | None, Callable[[Any], str]]] = {
            "memory": (getattr(row.inspection, "peak_memory_bytes", None), _bytes),
            "file-size": (file_bytes, _bytes),
            "params": (getattr(cost, "params", None), whole),
            "flops": (getattr(cost, "madds", None), whole),
            "memory-access": (getattr(cost, "memory_bytes", None), _bytes),
        }
        uncounted = cost.uncounted if cost else []
        return [
            _sized(
                code,
                value,
                self.limits[code],
                shown,
                uncounted * (code in ("flops", "memory-access")),
            )
            for code, (value, shown) in figures.items()
            if code in self.limits and value is not None
        ]

    def unmeasured(self, gates: Sequence[Gate]) -> list[Gate]:
        """A budget is never passed over in silence."""
        judged = {gate.code for gate in gates}
        return [
            Gate(code=code, status="undecided", evidence="It could not be measured.")
            for code in self.limits
            if code not in judged
        ]


def _bytes(size: float) -> str:
    return in_bytes(round(size))


def _timed(
    code: str,
    value: float | None,
    interval: Interval | None,
    limit: float,
    shown: Callable[[float], str],
) -> Gate:
    low, high = interval or (0.0, math.inf)
    status: Status = "fail" if low > limit else "pass" if high <= limit else "undecided"
    if value is None or not low or math.isinf(high):
        found = f"At least {shown(low)}, from too few calls for more" if low else "Too few calls"
    else:
        ends = (high, low) if code == "throughput" else (low, high)
        found = f"{shown(value)} ({' to '.join(map(shown, ends))})"
    side = "at least" if code == "throughput" else "at most"
    return Gate(
        code=code,
        status=status,
        evidence=f"{found}, against {side} {shown(limit)}."
        + (MORE_TIME if status == "undecided" else ""),
        used=value and value / limit,
        low=low / limit or None,
        high=None if math.isinf(high) else high / limit,
    )


def _sized(
    code: str, value: int, limit: float, shown: Callable[[Any], str], uncounted: list[str]
) -> Gate:
    status: Status = "fail" if value > limit else "undecided" if uncounted else "pass"
    lacking = f" without {', '.join(uncounted)}, which could not be counted" * bool(uncounted)
    evidence = f"{shown(value)}{lacking}, against at most {shown(limit)}."
    return Gate(code=code, status=status, evidence=evidence, used=value / limit)
