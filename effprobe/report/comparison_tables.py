"""A comparison as tables: numbers for programs, and the same as text for people."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from effprobe.report import tables
from effprobe.report.answer_text import accuracy_cell, agreement_cell
from effprobe.report.tables import milliseconds
from effprobe.report.text import Cell, TextTable, digits, figure, in_bytes, scaled
from effprobe.results import agreement, ranking, statistics
from effprobe.results.comparison import ComparisonRun, Inspection, ModelRow, Scores
from effprobe.results.target import Target

if TYPE_CHECKING:
    import pandas as pd


def summary_frame(rows: Sequence[ModelRow], scores: Scores | None) -> "pd.DataFrame":
    return tables.frame_of(_summary_row(row, scores) for row in rows)


def _summary_row(row: ModelRow, scores: Scores | None) -> dict[str, object]:
    inspected = {name: getattr(row.inspection, name, None) for name in Inspection.model_fields}
    score = scores.values.get(row.name) if scores else None
    published = bool(scores and scores.published)
    measured = _accuracy(row)
    return {
        **tables.leading_columns(row),
        "precision": row.stored_precision or row.target.precision,
        "input": row.input,
        "p90_ms": _percentile(row, 90),
        "p99_ms": _percentile(row, 99),
        "calls": sum(len(calls) for each in row.replicates for calls in each.rounds_ms),
        "throughput_per_s": throughput(row),
        "export_ms": row.export_ms,
        **inspected,
        "accuracy": score if measured is None and not published else measured,
        "agreement": _agreement(row),
        "weights": row.weights,
        "samples": row.samples,
        "published_accuracy": score if published else None,
        **tables.trailing_columns(row),
        **row.target.model_dump(include={"provider", "transfers"}),
        "note": "; ".join(notes(row)),
    }


def throughput(row: ModelRow) -> float | None:
    return row.latency_ms and 1e3 * row.target.batch / row.latency_ms


def _accuracy(row: ModelRow) -> float | None:
    return row.answers.score_in_tables if row.answers and row.answers.accuracies else None


def _agreement(row: ModelRow) -> float | None:
    """In percent."""
    found = row.answers.agreement if row.answers else None
    return 100 * found.value if found else None


def _percentile(row: ModelRow, percent: int) -> float | None:
    return row.latency_ms and statistics.percentile_ms(row.replicates, percent)


def notes(row: ModelRow) -> list[str]:
    if row.failure:
        return [row.failure.detail]
    found = row.inspection
    said = {
        f"stored in {row.stored_precision}": row.stored_precision,
        "launch-bound": row.launch_bound,
        "the GPU throttled": found and found.throttled,
        "another process used the GPU": found and found.shared_gpu,
        str(output_problem(row)): output_problem(row),
        **{x[0].lower() + x[1:-1]: True for x in (row.answers.assumed if row.answers else [])},
        f"FLOPs lack {', '.join(row.cost.uncounted if row.cost else [])}": row.cost
        and row.cost.uncounted,
    }
    return [note for note, applies in said.items() if applies]


def output_problem(row: ModelRow) -> str | None:
    found = row.inspection
    if found is None or row.failure:
        return None
    if not found.finite:
        return "outputs are not finite"
    if found.output_error is None:
        return None
    tolerance = agreement.tolerance(row.target)
    own = row.answers.agreements[0] if row.answers and row.answers.agreements else None
    if tolerance is None and (row.random_weights or not (row.answers and row.answers.real)):
        return "answers are unchecked, for want of trained weights and --data"
    statuses = {each.status for each in own.measures} if own else set()
    if own and own.random and statuses != {"pass"}:
        return "outputs are random, so they cannot be checked"
    if "fail" in statuses or (tolerance and not statuses and found.output_error > tolerance):
        return "outputs differ from the original's" + ", on random weights" * row.random_weights
    if tolerance is None:
        return None if statuses == {"pass"} else "answers may differ, which effprobe vet can tell"
    if not agreement.is_telling(min(found.output_error, tolerance), found.input_effect or 0):
        return "outputs hardly depend on the input, so their error says little"
    return None


def in_order(rows: Sequence[ModelRow]) -> list[ModelRow]:
    return [*ranking.ranked(rows), *(row for row in rows if row.latency_ms is None)]


def subject_of(run: ComparisonRun) -> str:
    return "Model" if len(run.names) > 1 else "Target"


def count_cells(row: ModelRow) -> dict[str, Cell]:
    at_least = "\N{GREATER-THAN OR EQUAL TO}" * bool(row.cost and row.cost.uncounted)
    return {
        "Params": figure(getattr(row.cost, "params", None), scaled),
        "FLOPs": figure(getattr(row.cost, "madds", None), lambda x: at_least + scaled(x)),
        "MAC": figure(getattr(row.cost, "memory_bytes", None), in_bytes),
    }


def speed_table(run: ComparisonRun, group: str) -> TextTable:
    rows = run.groups[group]
    scores = run.scores.values if run.scores and len(run.names) > 1 else {}
    score_title = "Published top-1" if run.scores and run.scores.published else "Score"
    scored = run.scores and any(x.answers and x.answers.score == run.scores.title for x in rows)
    inputs_differ = len({row.input for row in rows if row.input}) > 1

    def cells(row: ModelRow) -> dict[str, Cell]:
        return {
            subject_of(run): row.label,
            "Input": row.input if inputs_differ else "",
            **count_cells(row),
            "Latency": figure(row.latency_ms, milliseconds),
            "p90": figure(_percentile(row, 90), milliseconds),
            "p99": figure(_percentile(row, 99), milliseconds),
            "Items/s": figure(throughput(row), digits),
            "Ratio (95%)": (str(row.ratio or ""), row.span[1]),
            "Verdict": tables.verdict_of(row),
            score_title: figure(None if scored else scores.get(row.name), "{:g}".format),
            "Accuracy": accuracy_cell(row.answers),
            "Agreement": agreement_cell(row.answers),
        }

    return TextTable.of(group, [cells(row) for row in in_order(rows)])


def start_table(run: ComparisonRun, group: str) -> TextTable:
    def cells(row: ModelRow) -> dict[str, Cell]:
        def found(name: str) -> float | None:
            return getattr(row.inspection, name, None)

        return {
            subject_of(run): row.label,
            "Input": row.input,
            "Export": figure(row.export_ms, _duration),
            "Load": figure(found("load_ms"), _duration),
            "First call": figure(found("first_call_ms"), _duration),
            "Peak memory": figure(found("peak_memory_bytes"), in_bytes),
            "Energy per call": figure(found("energy_mj"), lambda x: f"{digits(x)} mJ"),
            "Output error": figure(found("output_error"), agreement.spelt),
            "Note": "; ".join(notes(row)),
        }

    return TextTable.of(group, [cells(row) for row in in_order(run.groups[group])])


def correlation_table(run: ComparisonRun) -> TextTable:
    rows: list[dict[str, Cell]] = []
    for group, members in run.groups.items():
        found = correlations(run, members)
        if set(found.values()) != {None}:
            rows.append(
                {"Target": group, **{k: figure(x, "{:.2f}".format) for k, x in found.items()}}
            )
    return TextTable.of("Rank correlation with latency", rows)


def correlations(run: ComparisonRun, rows: Sequence[ModelRow]) -> dict[str, float | None]:
    guesses = {
        "Params": ranking.counts(rows, "params"),
        "FLOPs": ranking.counts(rows, "madds"),
        "MAC": ranking.counts(rows, "memory_bytes"),
        "Published GPU": {name: -x.gpu_batches_per_s for name, x in run.published.items()},
        "Published ARM": {name: -x.arm_images_per_s for name, x in run.published.items()},
    }
    return {name: ranking.correlation(rows, guess) for name, guess in guesses.items()}


def reversal_table(run: ComparisonRun, most_per_group: int) -> TextTable:
    def cells(slow: ModelRow, fast: ModelRow) -> dict[str, Cell]:
        assert slow.cost and fast.cost
        return {
            "Target": slow.group,
            "Slower model": slow.label,
            "Faster model": fast.label,
            "FLOPs, slower / faster": figure(slow.cost.madds / fast.cost.madds, tables.times),
            "Latency, slower / faster": figure(ranking.slowdown(slow, fast), tables.times),
        }

    pairs = (ranking.fewer_flops_but_slower(rows)[:most_per_group] for rows in run.groups.values())
    return TextTable.of("Fewer FLOPs, yet slower", [cells(*x) for found in pairs for x in found])


def published_table(run: ComparisonRun) -> TextTable:
    """All as latency over that of the first model that the paper has."""
    rows: list[dict[str, Cell]] = []
    first = next(iter(run.published), "")
    for name, speed in run.published.items():
        cells: dict[str, Cell] = {"Model": name}
        for group, members in run.groups.items():
            timed = {row.name: row for row in members if row.span[1]}
            here = (
                ranking.slowdown(timed[name], timed[first])
                if {name, first} <= timed.keys()
                else None
            )
            cells[f"Here: {group}"] = figure(here, tables.times)
        for title, rate in (("GPU", "gpu_batches_per_s"), ("ARM", "arm_images_per_s")):
            ratio = getattr(run.published[first], rate) / getattr(speed, rate)
            unit = "batches/s" if title == "GPU" else "images/s"
            cells[f"Published {title}"] = (f"{ratio:.2f}x ({getattr(speed, rate):g} {unit})", ratio)
        rows.append(cells)
    return TextTable.of(f"Latency over that of {first}", rows)


def batch_curves(run: ComparisonRun) -> dict[str, list[ModelRow]]:
    """Rows that differ only in their batch, where there are several."""
    curves: dict[tuple[str, Target, str], list[ModelRow]] = {}
    for row in sorted(ranking.ranked(run.rows), key=lambda row: row.target.batch):
        key = (
            row.name,
            row.target.model_copy(update={"batch": 1}),
            re.sub(r"(^|, )[0-9]+x", r"\1", row.input),
        )
        curves.setdefault(key, []).append(row)
    targets = list({target for _, target, _ in curves})
    named = {}
    for (name, target, size), rows in curves.items():
        sizes = {each for other, _, each in curves if other == name}
        words = [name] * (len(run.names) > 1) + [target.label(targets)] + [size] * (len(sizes) > 1)
        if len(rows) > 1:
            named[", ".join(words)] = rows
    return named


def plot_names(run: ComparisonRun) -> list[str]:
    """The plots that this run has something to show in."""
    timed = [ranking.ranked(rows) for rows in run.groups.values()]
    scored = run.scores.values if run.scores and len(run.names) > 1 else {}
    wanted = {
        "ratios": any(sum(bool(row.span[1]) for row in rows) > 1 for rows in timed),
        "flops": len({x.name for rows in timed for x in rows if x.cost and x.cost.madds}) > 1,
        "throughput": batch_curves(run),
        "pareto": any(sum(row.name in scored for row in rows) > 1 for rows in timed),
    }
    return [name for name, shown in wanted.items() if shown]


def _duration(ms: float) -> str:
    return milliseconds(ms) if ms < 999.5 else f"{digits(ms / 1e3)} s"
