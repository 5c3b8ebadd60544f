"""A profile as tables and sentences."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, get_args

from effprobe.report import tables
from effprobe.report.text import Cell, TextTable, digits, figure, in_bytes, printable, scaled
from effprobe.results.counts import Kind
from effprobe.results.profile import CATEGORIES, Layer, Limits, ProfileRow, ProfileRun
from effprobe.results.roofline import standing

if TYPE_CHECKING:
    import pandas as pd

KINDS = [*get_args(Kind), "layout conversion", "no layer"]

_DISTORTED = 1.15
_CATEGORY = {
    **dict.fromkeys((kind for kind in KINDS if kind.endswith("conv")), CATEGORIES[0]),
    **dict.fromkeys(("element-wise", "normalisation"), CATEGORIES[1]),
    **dict.fromkeys(("data movement", "layout conversion"), CATEGORIES[2]),
}


def profiled(run: ProfileRun) -> list[ProfileRow]:
    return [row for row in run.rows if row.layers]


def total_ms(row: ProfileRow) -> float:
    return sum(layer.time_ms for layer in row.layers)


def remainder_ms(row: ProfileRow) -> float:
    """Negative where the profiler slowed the layers by more than lies between them."""
    return (row.latency_ms or 0) - total_ms(row)


def added_up(
    row: ProfileRow, key: Callable[[Layer], str], field: str = "time_ms"
) -> dict[str, float]:
    sums: dict[str, float] = {}
    for layer in row.layers:
        sums[key(layer)] = sums.get(key(layer), 0) + getattr(layer, field)
    return sums


def shares(row: ProfileRow, field: str) -> dict[str, float]:
    """By kind."""
    sums = added_up(row, lambda layer: layer.kind, field)
    return {kind: sums[kind] / (sum(sums.values()) or 1) for kind in KINDS if kind in sums}


def shown_name(layer: Layer, depth: int | None = None) -> str:
    if not layer.name:
        return f"({layer.kind})" if layer.kind in KINDS[-2:] else "(top level)"
    separator = "/" if "/" in layer.name else "."  # an ONNX file's node names are often paths
    return printable(
        separator.join(layer.name.strip("/").split(separator)[:depth]) if depth else layer.name
    )


def summary_frame(run: ProfileRun) -> "pd.DataFrame":
    return tables.frame_of(
        {
            **tables.leading_columns(row),
            "precision": row.stored_precision or row.target.precision,
            "verdict": "no interval" if row.ratio else tables.verdict_of(row),
            "input": row.input,
            "layers_ms": total_ms(row) if row.layers else None,
            "remainder_ms": remainder_ms(row) if row.layers else None,
            "profiled_ms": row.profiled_ms,
            **tables.trailing_columns(row),
            "note": tables.note_of(row),
        }
        for row in run.rows
    )


def layer_frame(run: ProfileRun) -> "pd.DataFrame":
    return tables.frame_of(
        {
            "name": shown_name(layer),
            "op": layer.op,
            "backend": row.target.backend,
            "madds": layer.madds,
            "memory_bytes": layer.memory_bytes,
            "time_ms": layer.time_ms,
            "bound": found and found.bound,
            "limit_ms": found and found.limit_ms,
            "share_of_limit": found and found.share,
            "kind": layer.kind,
            "members": "; ".join(layer.members),
            "model": row.name,
            "label": row.label,
            "note": found and found.remark,
        }
        for row in run.rows
        for layer in row.layers
        for found in [standing(layer, row.limits)]
    )


def sentences(row: ProfileRow) -> list[str]:
    latency, total, rest = row.latency_ms or 0, total_ms(row), remainder_ms(row)
    gap = "lies between kernels" if row.target.on_cuda else "lies between operators"
    accounted = f"and {_ms(rest)} {gap}" if rest >= 0 else f"since the profiler adds {_ms(-rest)}"
    by_bound: Counter[str] = Counter()
    at_limit = 0.0
    for layer in row.layers:
        if found := standing(layer, row.limits):
            by_bound[found.bound] += layer.time_ms  # type: ignore[assignment]
            at_limit += min(found.limit_ms, layer.time_ms)
    kind, share = max(shares(row, "time_ms").items(), key=lambda pair: pair[1])
    madds = shares(row, "madds")
    flops = f", with {madds[kind]:.0%} of the FLOPs" if any(madds.values()) else ""
    bounds = [f"{ms / total:.0%} {name}" for name, ms in by_bound.most_common() if ms > total / 200]
    said = [
        f"A call takes {_ms(latency)}. The layers add up to {_ms(total)}, {accounted}.",
        f"The largest part is {kind}: {share:.0%} of their time{flops}.",
        f"By what bounds them: {', '.join(bounds)}. At the limits they would take {_ms(at_limit)}.",
        f"The profiler changes a call's time by {(row.profiled_ms or 0) / latency - 1:+.0%}.",
    ]
    if total > _DISTORTED * latency:
        said.append(
            "These layers are too quick for it, so the small ones look larger than they are."
        )
    if row.stored_precision:
        said.append(f"The model is stored in {row.stored_precision}.")
    return said


def kind_table(row: ProfileRow) -> TextTable:
    times = added_up(row, lambda layer: layer.kind)
    madds, sizes = shares(row, "madds"), shares(row, "memory_bytes")
    rows: list[dict[str, Cell]] = [
        {
            "Kind": kind,
            "% FLOPs": figure(madds[kind] or None, _percent),
            "% MAC": figure(sizes[kind] or None, _percent),
            "% time": figure(share, _percent),
            "Time": figure(times[kind], _ms),
        }
        for kind, share in shares(row, "time_ms").items()
    ]
    return TextTable.of(row.label, rows)


def layer_table(row: ProfileRow, depth: int | None = None) -> TextTable:
    """Slowest first. With a depth, each module is one row with all below it."""
    groups: dict[object, list[Layer]] = {}
    for place, layer in enumerate(row.layers):
        groups.setdefault(shown_name(layer, depth) if depth else place, []).append(layer)
    ordered = sorted(groups.values(), key=lambda layers: -sum(x.time_ms for x in layers))
    whole = total_ms(row)
    return TextTable.of(row.label, [_cells(layers, depth, whole, row.limits) for layers in ordered])


def _cells(
    layers: Sequence[Layer], depth: int | None, whole_ms: float, limits: Limits | None
) -> dict[str, Cell]:
    time_ms = sum(layer.time_ms for layer in layers)
    found = [(x, layer.time_ms) for layer in layers if (x := standing(layer, limits))]
    limit_ms = sum(each.limit_ms for each, _ in found)
    bounds = {each.bound: sum(ms for x, ms in found if x.bound == each.bound) for each, _ in found}
    return {
        "Layer": shown_name(layers[0], depth),
        "Op": printable(layers[0].op) if len(layers) == 1 else f"{len(layers)} ops",
        "Time": figure(time_ms, _ms),
        "%": figure(time_ms / whole_ms, _percent),
        "FLOPs": figure(sum(layer.madds for layer in layers) or None, scaled),
        "MAC": figure(sum(layer.memory_bytes for layer in layers) or None, in_bytes),
        "Bound": max(bounds, key=bounds.__getitem__) if bounds else "",
        "Of limit": figure(limit_ms / time_ms if found else None, "{:.0%}".format),
        "At limit": figure(limit_ms or None, _ms),
        "Fused": printable(", ".join(layers[0].members)) if len(layers) == 1 else "",
        "Note": "; ".join({each.remark: None for each, _ in found if each.remark}),
    }


def pairs(run: ProfileRun) -> list[tuple[ProfileRow, ProfileRow]]:
    """Each row after the first row on its target, or else after the very first."""
    rows = profiled(run)
    firsts = {row.target: row for row in reversed(rows)}
    return [(rows[0] if firsts[x.target] is x else firsts[x.target], x) for x in rows[1:]]


def difference_tables(first: ProfileRow, other: ProfileRow, depth: int | None) -> list[TextTable]:
    """By kind and by module, with what adds most to the difference first."""
    # Fusion moves time between neighbours, so blocks compare better than single layers.
    depth = depth or (2 if first.name == other.name else 1)
    keys: dict[str, Callable[[Layer], str]] = {
        "Kind": lambda layer: layer.kind,
        "Module": lambda layer: shown_name(layer, depth),
    }
    found = []
    for title, key in keys.items():
        before, after = (
            added_up(x, key) | {"(remainder)": remainder_ms(x)} for x in (first, other)
        )
        change = {name: after.get(name, 0) - before.get(name, 0) for name in before | after}
        rows: list[dict[str, Cell]] = [
            {
                title: name,
                "A": figure(before.get(name), _ms),
                "B": figure(after.get(name), _ms),
                "B - A": figure(change[name], lambda ms: "+" * (ms > 0) + _ms(ms)),
            }
            for name in sorted(change, key=lambda name: -abs(change[name]))
        ]
        found.append(TextTable.of(title, rows))
    return found


def difference_title(first: ProfileRow, other: ProfileRow) -> str:
    a, b = (f"{row.label} ({_ms(row.latency_ms or 0)})" for row in (first, other))
    return f"From A, {a}, to B, {b}"


def limit_table(run: ProfileRun) -> TextTable:
    rows: dict[str, dict[str, Cell]] = {}
    for row in profiled(run):
        if limits := row.limits:
            label = row.target.model_copy(update={"batch": 1}).label(
                [x.model_copy(update={"batch": 1}) for x in run.targets]
            )
            rates = [rate for _, rate in limits.bytes_per_s]
            rows[label] = {
                "Target": label,
                "Peak mult-adds/s": figure(limits.madds_per_s, scaled),
                "In int8": figure(limits.integer_madds_per_s, scaled),
                "Cache": figure(rates[0], lambda x: f"{in_bytes(x)}/s"),
                "Main memory": figure(rates[-1], lambda x: f"{in_bytes(x)}/s"),
                **{
                    f"Smallest {k}": figure(limits.overhead_ms.get(k), _ms)
                    for k in ("conv", "matmul", "other")
                },
            }
    return TextTable.of("The machine's limits", list(rows.values()))


def published_table(run: ProfileRun) -> TextTable:
    def cells(model: str, where: str, percent: dict[str, float]) -> dict[str, Cell]:
        numbers = {name: figure(percent.get(name, 0), "{:.1f}".format) for name in CATEGORIES}
        return {"Model": model, "Where": where, **numbers}

    rows = []
    for model in dict.fromkeys(row.name for row in run.rows) if run.published else ():
        for row in (each for each in profiled(run) if each.name == model):
            times = added_up(row, lambda layer: _CATEGORY.get(layer.kind, CATEGORIES[-1]))
            percent = {name: 100 * ms / total_ms(row) for name, ms in times.items()}
            rows.append(cells(model, f"here, {row.target.label(run.targets)}", percent))
        rows += [
            cells(model, f"published, {k}", x) for k, x in run.published.get(model, {}).items()
        ]
    return TextTable.of("Percent of the time, as in the paper's figure 2", rows)


def _ms(ms: float) -> str:
    sign, size = "-" * (ms < 0), abs(ms)
    return (
        f"{sign}{digits(size)} ms"
        if size >= 0.9995
        else f"{sign}{digits(1e3 * size)} \N{MICRO SIGN}s"
    )


def _percent(share: float) -> str:
    return f"{100 * share:.1f}"
