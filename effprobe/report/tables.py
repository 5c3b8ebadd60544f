"""A run as tables: numbers for programs, and the same as text for people."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from effprobe.report.text import TextTable, digits, scaled
from effprobe.results.comparison import SubjectRow
from effprobe.results.records import AnyRun, Experiment, Machine, Provenance, Row, Run, TimedRow
from effprobe.results.target import Target, shared_words

if TYPE_CHECKING:
    import pandas as pd

_WHOLE_NUMBERS = ["params", "madds", "memory_bytes", "peak_memory_bytes"]


def frame_of(rows: Iterable[Mapping[str, object]]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(list(rows))
    return frame.astype({name: "Int64" for name in _WHOLE_NUMBERS if name in frame})


def summary_frame(run: Run) -> "pd.DataFrame":
    return frame_of(map(_summary_row, run.rows))


def leading_columns(row: TimedRow) -> dict[str, object]:
    """Every `summary.csv` starts with these."""
    low, value, high = row.span
    target = {"backend", "device", "mode", "precision", "batch", "threads"}
    return {
        "group": row.group,
        "name": row.name,
        **row.target.model_dump(include=target),
        **{name: getattr(row.cost, name, None) for name in ("params", "madds", "memory_bytes")},
        "latency_ms": row.latency_ms,
        "ratio": value,
        "ratio_low": low,
        "ratio_high": high,
        "verdict": verdict_of(row),
    }


def trailing_columns(row: TimedRow) -> dict[str, object]:
    return {
        "workers": row.workers,
        "launch_share": row.launch_share,
        "page_faults_per_call": row.page_faults_per_call,
        **row.target.model_dump(include={"channels_last", "tf32", "cudnn_search"}),
    }


def _summary_row(row: Row) -> dict[str, object]:
    return {
        **leading_columns(row),
        "madds_ratio": row.madds_ratio,
        "memory_ratio": row.memory_ratio,
        "ratio_per_madd": row.ratio_per_madd,
        "published_gpu_ratio": row.published_gpu_ratio,
        "published_arm_ratio": row.published_arm_ratio,
        "control": row.control,
        **trailing_columns(row),
        "note": note_of(row),
    }


def verdict_of(row: TimedRow) -> str:
    if row.failure:
        return row.failure.kind
    if row.latency_ms is None:
        return "not timed"
    if row.baseline:
        return "baseline"
    return row.ratio.verdict if row.ratio else "no baseline"


def display_name(row: Row) -> str:
    return f"{row.name}, control" if row.control else row.name


def experiment_tables(run: Run, experiment: Experiment) -> list[TextTable]:
    """One table for each target."""
    by_target: dict[Target, list[dict[str, str]]] = {}
    for group in run.groups(experiment.name):
        by_target.setdefault(group[0].target, []).extend(_text_row(r, experiment) for r in group)
    return [TextTable.of(target.label(run.targets), rows) for target, rows in by_target.items()]


def _text_row(row: Row, experiment: Experiment) -> dict[str, str]:
    cost = row.cost
    off = round((row.madds_ratio or 1) - 1, 3)
    return {
        "Variant": display_name(row),
        "Params": scaled(cost.params) if cost else "",
        "FLOPs": scaled(cost.madds) + (f" ({off:+.1%})" if off else "") if cost else "",
        "MAC": f"{digits(cost.memory_bytes / 1e6)} MB" if cost else "",
        "MAC ratio": times(row.memory_ratio),
        "Latency": milliseconds(row.latency_ms),
        "Ratio (95%)": str(row.ratio or ""),
        "Time per FLOP": "" if experiment.equal_madds else times(row.ratio_per_madd),
        "Verdict": verdict_of(row),
        "Published GPU": times(row.published_gpu_ratio),
        "Published ARM": times(row.published_arm_ratio),
        "Note": note_of(row),
    }


def headline(run: AnyRun) -> str:
    """The hardware that was timed, and what all targets share."""
    shared = shared_words([row.target for row in run.rows if row.latency_ms] or run.targets)
    backend = run.targets[0].words()[:1] if len(run.targets) == 1 else []
    return ": ".join(filter(None, [hardware(run), ", ".join([*backend, *shared])]))


def input_line(rows: Sequence[SubjectRow]) -> str:
    """What the figures rest on. Sizes that were assumed are seen here."""

    def some(values: Iterable[str | None]) -> str:
        distinct = list(dict.fromkeys(filter(None, values)))
        return "; ".join([*distinct[:4], "..."] if len(distinct) > 4 else distinct)

    shapes, weights, samples = (
        some(getattr(row, name) for row in rows) for name in ("input", "weights", "samples")
    )
    if not samples:
        return f"Input: {shapes}"
    if 1 < len({row.weights for row in rows}) == len({row.name for row in rows}):
        weights = some(f"{row.weights} for {row.name}" for row in rows)
    title = "Median input" if any(row.sizes_vary for row in rows) else "Input"
    return f"{title}: {shapes}. With {weights}, on {samples}."


def hardware(run: AnyRun) -> str:
    gpus = dict(enumerate(run.machine.gpus))
    names = (
        gpus[target.device_index].name if target.on_cuda else run.machine.cpu
        for target in run.targets
        if not target.on_cuda or target.device_index in gpus
    )
    return " and ".join(dict.fromkeys(names))


def warnings(run: AnyRun) -> list[str]:
    lines = list(run.notices)
    if run.interrupted:
        lines.append("The run was stopped early. Rows with under 6 workers have no interval.")
    if any(target.on_several_cores for target in run.targets):
        lines.append(
            "With several threads, a shared machine can hold a state for longer than this run. "
            "The intervals cover only the states that it met, so repeat it later."
        )
    if failed := [row for row in run.rows if row.failure]:
        first = failed[0]
        lines.append(
            f"{len(failed)} of {len(run.rows)} rows could not be timed. The first is {first.name} "
            f"through {first.target.label(run.targets)} ({verdict_of(first)}): {note_of(first)}"
        )
    return lines


def machine_facts(machine: Machine) -> dict[str, str]:
    return {
        "System": machine.system,
        "CPU": f"{machine.cpu}, {machine.cpu_count} usable",
        "Memory": f"{machine.memory_bytes / 2**30:.0f} GiB",
        **{
            f"GPU {index}": f"{gpu.name}, {gpu.memory_bytes / 2**30:.0f} GiB, driver {gpu.driver}"
            for index, gpu in enumerate(machine.gpus)
        },
        "Versions": ", ".join(f"{name} {version}" for name, version in machine.versions.items()),
    }


def run_facts(run: Provenance) -> dict[str, str]:
    settings = dict(run.settings)
    for target in run.targets if isinstance(run, AnyRun) else []:
        settings |= target.model_dump(include={"tf32", "cudnn_search"}, exclude_none=True)
    return {
        **machine_facts(run.machine),
        "Settings": ", ".join(f"{name} {value}" for name, value in settings.items()),
        "Run": f"{run.started:%Y-%m-%d %H:%M} UTC, {run.wall_s:.0f} s",
    }


def milliseconds(value: float | None) -> str:
    return "" if value is None else f"{digits(value)} ms"


def note_of(row: TimedRow) -> str:
    if row.failure:
        return row.failure.detail
    notes = ["launch-bound"] if row.launch_bound else []
    if row.rewrite:
        notes += [f"{count} {name} fused" for name, count in row.rewrite.removed.items()]
        notes += ["blocked layout"] * row.rewrite.blocked_layout
    return ", ".join(notes)


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"
