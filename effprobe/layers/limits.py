"""The machine's limits on a target: what the probes' layers reach under the same profiler."""

from collections.abc import Callable, Sequence
from pathlib import Path

from effprobe.backends.cache import digest, remembered
from effprobe.backends.targets import contradiction
from effprobe.models.probes import Probe
from effprobe.results.profile import Layer, Limits
from effprobe.results.records import Machine
from effprobe.results.roofline import family
from effprobe.results.target import Target
from effprobe.timing.plan import Case

# The time left once the fixed cost is taken off is too uncertain below this share.
_LEAST_STREAMING_SHARE = 0.4


def probes_for(target: Target, *, quantized: bool) -> tuple[Case, ...]:
    """Products, streams and, if need be, integer products. Batch and mode change no limit."""
    plain = target.model_copy(update={"batch": 1, "mode": "eager", "transfers": False})
    floats, integers = (plain.model_copy(update={"precision": x}) for x in ("fp32", "int8"))
    usual = floats if plain.precision == "int8" else plain
    products, streams = Probe(False, target.on_cuda), Probe(True, target.on_cuda)
    with_integers = (quantized or plain.precision == "int8") and not contradiction(integers)
    return Case(products, usual), Case(streams, usual), *[Case(products, integers)] * with_integers


def limits_from(
    products: Sequence[Layer], streams: Sequence[Layer], integers: Sequence[Layer] = ()
) -> Limits:
    """Every figure is from a layer's quickest call, so that a busy moment lowers no roof."""
    ran = [x for x in (*products, *streams) if x.time_ms and x.memory_bytes]
    overhead_ms = {
        name: min(x.time_ms for x in ran if family(x) == name)
        for name in sorted(set(map(family, ran)))
    }
    by_size: dict[str, list[Layer]] = {}
    for layer in streams:
        if layer.name and layer.best_ms and layer.memory_bytes:
            by_size.setdefault(layer.name, []).append(layer)

    def rate(layer: Layer) -> float:
        streaming_ms = max(
            layer.best_ms - overhead_ms["other"], layer.best_ms * _LEAST_STREAMING_SHARE
        )
        return 1e3 * layer.memory_bytes / streaming_ms

    rates = sorted(
        (max(x.memory_bytes for x in each), max(map(rate, each))) for each in by_size.values()
    )
    return Limits(
        madds_per_s=_peak(products),
        integer_madds_per_s=_peak(integers) if integers else None,
        # What a larger operand reaches, a smaller one could too.
        bytes_per_s=[(size, max(x for _, x in rates[n:])) for n, (size, _) in enumerate(rates)],
        overhead_ms=overhead_ms,
    )


def _peak(layers: Sequence[Layer]) -> float:
    return max(1e3 * layer.madds / layer.best_ms for layer in layers if layer.best_ms)


def cached_limits(
    probes: Sequence[Case], machine: Machine, measure: Callable[[], Limits], *, again: bool
) -> Limits:
    cases = [(case.model.fingerprint(), case.target) for case in probes]
    key = digest(cases, machine, Path(__file__).read_text(encoding="utf-8"))
    return remembered("limits", key, Limits, measure, again=again)
