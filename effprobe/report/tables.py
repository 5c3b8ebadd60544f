"""A run as tables: numbers for programs, and the same as text for people."""

from typing import TYPE_CHECKING

from effprobe.report.text import TextTable, digits, scaled
from effprobe.results.records import Experiment, Machine, Row, Run
from effprobe.results.target import Target, shared_words

if TYPE_CHECKING:
    import pandas as pd

_WHOLE_NUMBERS = ["params", "madds", "memory_bytes"]


def summary_frame(run: Run) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(map(_summary_row, run.rows))
    return frame.astype(dict.fromkeys(_WHOLE_NUMBERS, "Int64"))


def _summary_row(row: Row) -> dict[str, object]:
    target, cost = row.target, row.cost
    low, value, high = row.span
    return {
        "group": row.group,
        "name": row.name,
        **target.model_dump(include={"backend", "device", "mode", "precision", "batch", "threads"}),
        **{column: getattr(cost, column, None) for column in _WHOLE_NUMBERS},
        "latency_ms": row.latency_ms,
        "ratio": value,
        "ratio_low": low,
        "ratio_high": high,
        "verdict": verdict_of(row),
        "madds_ratio": row.madds_ratio,
        "memory_ratio": row.memory_ratio,
        "ratio_per_madd": row.ratio_per_madd,
        "published_gpu_ratio": row.published_gpu_ratio,
        "published_arm_ratio": row.published_arm_ratio,
        "control": row.control,
        "workers": row.workers,
        "launch_share": row.launch_share,
        "page_faults_per_call": row.page_faults_per_call,
        **target.model_dump(include={"channels_last", "tf32", "cudnn_search"}),
        "note": _note(row),
    }


def verdict_of(row: Row) -> str:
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
    tables = []
    for target, rows in by_target.items():
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        cells = [[row[column] for column in columns] for row in rows]
        tables.append(TextTable(target.label(run.targets), columns, cells))
    return tables


def _text_row(row: Row, experiment: Experiment) -> dict[str, str]:
    cost = row.cost
    off = round((row.madds_ratio or 1) - 1, 3)
    return {
        "Variant": display_name(row),
        "Params": scaled(cost.params) if cost else "",
        "FLOPs": scaled(cost.madds) + (f" ({off:+.1%})" if off else "") if cost else "",
        "MAC": f"{digits(cost.memory_bytes / 1e6)} MB" if cost else "",
        "MAC ratio": _times(row.memory_ratio),
        "Latency": milliseconds(row.latency_ms),
        "Ratio (95%)": str(row.ratio or ""),
        "Time per FLOP": "" if experiment.equal_madds else _times(row.ratio_per_madd),
        "Verdict": verdict_of(row),
        "Published GPU": _times(row.published_gpu_ratio),
        "Published ARM": _times(row.published_arm_ratio),
        "Note": _note(row),
    }


def headline(run: Run) -> str:
    """The hardware that was timed, and what all targets share."""
    hardware = dict.fromkeys(
        run.machine.gpus[target.device_index].name if target.on_cuda else run.machine.cpu
        for target in run.targets
    )
    return f"{' and '.join(hardware)}: {', '.join(shared_words(run.targets))}"


def warnings(run: Run) -> list[str]:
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
            f"through {first.target.label(run.targets)} ({verdict_of(first)}): {_note(first)}"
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


def run_facts(run: Run) -> dict[str, str]:
    settings = dict(run.settings)
    for target in run.targets:
        settings |= target.model_dump(include={"tf32", "cudnn_search"}, exclude_none=True)
    return {
        **machine_facts(run.machine),
        "Settings": ", ".join(f"{name} {value}" for name, value in settings.items()),
        "Run": f"{run.started:%Y-%m-%d %H:%M} UTC, {run.wall_s:.0f} s",
    }


def milliseconds(value: float | None) -> str:
    return "" if value is None else f"{digits(value)} ms"


def _note(row: Row) -> str:
    if row.failure:
        return row.failure.detail
    notes = ["launch-bound"] if row.launch_bound else []
    if row.rewrite:
        notes += [f"{count} {name} fused" for name, count in row.rewrite.removed.items()]
        notes += ["blocked layout"] * row.rewrite.blocked_layout
    return ", ".join(notes)


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"
