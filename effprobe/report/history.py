"""A series of vets in the order in which they ran."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field
from rich.console import Console
from rich.text import Text

from effprobe.report import answer_text, tables, vet_tables
from effprobe.report.columns import show_table
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.report.text import Cell, TextTable, figure
from effprobe.report.vetting import Vetting
from effprobe.results.storage import FORMAT_VERSION

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

_PLOT = "history"
_TERMINAL_COLUMNS = ("Run", "Verdict", "Latency", "Ratio (95%)", "Agreement", "Accuracy")


class History(Presentable):
    """What `report` makes of several vets."""

    format_version: int = FORMAT_VERSION
    verb: Literal["history"] = "history"
    runs: list[Vetting] = Field(min_length=2)
    """The oldest first."""

    def frame(self) -> "pd.DataFrame":
        """The vetted model's row of each run."""
        return tables.frame_of(
            {
                "run": number,
                "started": run.started.isoformat(timespec="seconds"),
                "commit": run.commit,
                "hardware": tables.hardware(run),
                "vet_verdict": run.verdict,
                **{str(name): value for name, value in run.frame().iloc[-1].items()},
            }
            for number, run in enumerate(self.runs, start=1)
        )

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        console.print(Text(self._title(), "bold"))
        console.print(Text(" ".join(self._sentences()) + "\n"))
        name = "Model" if len(self._names()) > 1 else "Commit"
        show_table(self._table().only(name, *_TERMINAL_COLUMNS), console)
        for warning in self._warnings():
            console.print(Text(f"\n{warning}", "yellow"))

    def _names(self) -> set[str]:
        return {run.rows[-1].name for run in self.runs}

    def _title(self) -> str:
        names = self._names()
        return f"{len(self.runs)} vets" + (f" of {names.pop()}" if len(names) == 1 else "")

    def _sentences(self) -> list[str]:
        latest, passed = self.runs[-1], sum(run.passed for run in self.runs)
        sentences = [f"{passed} passed. In the latest, {vet_tables.verdict_line(latest)}"]
        changes = [n for n, run in enumerate(self.runs) if run.verdict != latest.verdict]
        if changes:
            sentences.append(f"The last run with another verdict was number {changes[-1] + 1}.")
        return sentences

    def _warnings(self) -> list[str]:
        differing: dict[str, set[object]] = {
            "models": {*self._names()},
            "targets": {tables.headline(run) for run in self.runs},
            "inputs": {(run.rows[-1].input, run.rows[-1].samples) for run in self.runs},
        }
        found = [what for what, values in differing.items() if len(values) > 1]
        if not found:
            return []
        return [f"The runs differ in their {' and '.join(found)}, so read the trend with care."]

    def _table(self) -> TextTable:
        return TextTable.of("Runs", [_cells(*each) for each in enumerate(self.runs, start=1)])

    def _file_names(self) -> list[str]:
        return timed_file_names([_PLOT])

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import drawing, history_figure

        return {_PLOT: drawing.drawn(partial(history_figure.draw, self._title(), self.runs))}

    def _template(self) -> tuple[str, Mapping[str, object]]:
        return "history", {
            "title": self._title(),
            "headline": " ".join(self._sentences()),
            "warnings": self._warnings(),
            "runs": self._table(),
        }

    def __repr__(self) -> str:
        return f"<effprobe.History of {len(self.runs)} vets>"


def _cells(number: int, run: Vetting) -> dict[str, Cell]:
    row = run.rows[-1]
    return {
        "Run": (f"{number}: {run.started:%Y-%m-%d %H:%M}", number),
        "Commit": run.commit or "",
        "Model": row.name,
        "Verdict": run.verdict,
        "Latency": figure(row.latency_ms, tables.milliseconds),
        "Ratio (95%)": (str(row.ratio or ""), row.ratio.value if row.ratio else None),
        "Agreement": answer_text.agreement_cell(run.answers),
        "Accuracy": answer_text.accuracy_cell(run.answers),
        "Note": ", ".join(gate.code for gate in run.gates if gate.status != "pass"),
    }
