"""A vet as sentences and tables."""

from typing import NamedTuple

from effprobe.report import tables
from effprobe.report.comparison_tables import count_cells
from effprobe.report.tables import milliseconds
from effprobe.report.text import Cell, TextTable, figure
from effprobe.results import agreement
from effprobe.results.comparison import ModelRow
from effprobe.results.vetting import Advice, Remedy, VetRun

_LAYERS_NAMED = 2


class Told(NamedTuple):
    """A finding in words."""

    code: str
    heading: str
    sentences: list[str]


def verdict_line(run: VetRun) -> str:
    name, verdict = run.rows[-1].name, run.verdict
    codes = ", ".join(gate.code for gate in run.gates if gate.status == verdict)
    return {
        "pass": f"{name} passes all {len(run.gates)} gates{_scope(run)}.",
        "fail": f"{name} fails: {codes}.",
        "undecided": f"{name} is undecided: {codes}.",
        "could not run": f"{name} could not be vetted.",
    }[verdict]


def basis_line(run: VetRun) -> str:
    row = run.rows[-1]
    return f"This rests on {row.weights} and {row.samples}." if row.weights else ""


def _scope(run: VetRun) -> str:
    return ", which cover speed only and not its answers" if run.speed_only else ""


def gate_table(run: VetRun) -> TextTable:
    rows = [{"Gate": x.code, "Verdict": x.status, "Evidence": x.evidence} for x in run.gates]
    return TextTable.of("Gates", rows)


def model_table(run: VetRun) -> TextTable:
    def cells(row: ModelRow) -> dict[str, Cell]:
        return {
            "Model": row.name,
            "Stored in": row.stored_precision or "",
            **count_cells(row),
            "Latency": figure(row.latency_ms, milliseconds),
            "Ratio (95%)": (str(row.ratio or ""), row.span[1]),
            "Verdict": tables.verdict_of(row) * (len(run.rows) > 1),
        }

    return TextTable.of("Models", [cells(row) for row in run.rows])


def told(run: VetRun) -> list[Told]:
    latency_ms = run.rows[-1].latency_ms or 1

    def words(found: Advice) -> Told:
        stake = f"{milliseconds(found.stake_ms)} at stake ({found.stake_ms / latency_ms:.0%})"
        sentences = [f"{found.what}."]
        if found.time_ms:
            where = f", most in {', '.join(found.layers[:_LAYERS_NAMED])}" * bool(found.layers)
            sentences.append(f"They take {milliseconds(found.time_ms)}{where}.")
        sentences += [*map(_remedy, found.remedies), found.advice]
        return Told(found.code, f"{found.title}: {stake}", sentences)

    return [words(each) for each in run.findings]


def with_answers(run: VetRun) -> list[ModelRow]:
    """The rows as `summary.csv` has them: each with its own accuracy."""
    *others, model = run.rows
    if run.answers is None:
        return run.rows
    for place, row in enumerate(others):
        own = [each for each in run.answers.accuracies[1:] if each.name == row.name]
        answers = run.answers.model_copy(
            update={"accuracies": own, "agreements": [], "assumed": []}
        )
        others[place] = row.model_copy(update={"answers": answers})
    return [*others, model.model_copy(update={"answers": run.answers})]


def _remedy(remedy: Remedy) -> str:
    off = round(remedy.flops_ratio - 1, 2)
    unit = f"per FLOP, with {off:+.0%} FLOPs" if off else "at equal FLOPs"
    return f"In place of {remedy.layer}, {remedy.alternative} takes {remedy.ratio} as long {unit}."


def exploration_line(run: VetRun) -> str:
    found = run.exploration
    if found is None:
        return ""
    if found.best is None:
        return f"No other setting is both faster and right. Tried: {len(found.trials)}."
    return (
        f"{found.best.label} takes {found.best.ratio} as long, confirmed in fresh workers. "
        f"Its output error is {agreement.spelt(found.best.output_error or 0)}."
    )


def trial_table(run: VetRun) -> TextTable:
    rows: list[dict[str, Cell]] = [
        {
            "Setting": each.label,
            "Ratio (95%)": (str(each.ratio or ""), each.ratio.value if each.ratio else None),
            "Output error": figure(each.output_error, agreement.spelt),
            "Note": each.problem or "",
        }
        for each in (run.exploration.trials if run.exploration else [])
    ]
    return TextTable.of("Settings that need no retraining", rows)
