"""A vet as the Python API hands it out."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from effprobe.report import answer_text, comparison_tables, tables, vet_tables
from effprobe.report.columns import show_table
from effprobe.report.junit import as_junit
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.results.vetting import Status, VetRun

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

_JUNIT, _PLOT = "junit.xml", "overview"
FILE_NAMES = [*timed_file_names([_PLOT]), _JUNIT]

_STYLES: dict[Status, str] = {
    "pass": "bold cyan",
    "fail": "bold red",
    "undecided": "bold yellow",
    "could not run": "bold magenta",
}
_TERMINAL_FINDINGS = 3


class Vetting(Presentable, VetRun):
    """What `vet` found: the contents of `result.json`, and ways to look at them."""

    def assert_passed(self) -> None:
        __tracebackhide__ = True  # pytest then points at the caller
        if not self.passed:
            open_gates = (f"{x.code}: {x.evidence}" for x in self.gates if x.status != "pass")
            raise AssertionError("\n".join([vet_tables.verdict_line(self), *open_gates]))

    def frame(self) -> "pd.DataFrame":
        """One row for the baseline and one for the model, as in `summary.csv`."""
        return comparison_tables.summary_frame(vet_tables.with_answers(self), None)

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        console.print(Text(tables.headline(self), "bold"))
        console.print(Text(tables.input_line(self.rows) + "\n", "dim"))
        show_table(vet_tables.model_table(self), console)
        grid = Table.grid(padding=(0, 2))
        for gate in self.gates:
            grid.add_row(
                Text(gate.status, _STYLES[gate.status]), Text(gate.code), Text(gate.evidence)
            )
        console.print("", grid)
        if remarks := answer_text.remarks(self.answers):
            console.print(Text("\n" + " ".join(remarks), "dim"))
        changed = answer_text.changed_table(self.answers)
        if changed.rows and (not self.passed or "Text" in changed.columns):
            console.print(Text(f"\n{changed.title}:", "bold"))
            show_table(changed, console)
        for code, heading, sentences in vet_tables.told(self)[:_TERMINAL_FINDINGS]:
            console.print(Text.assemble("\n", (f"{code}  ", "bold cyan"), (heading, "bold")))
            console.print(Padding(Text("\n".join(sentences)), (0, 0, 0, 2), expand=False))
        if rest := [each.code for each in self.findings[_TERMINAL_FINDINGS:]]:
            console.print(Text(f"\nWith less at stake: {', '.join(rest)}.", "dim"))
        if self.exploration:
            console.print(
                Text.assemble("\n", ("Explored: ", "bold"), vet_tables.exploration_line(self))
            )
            for line in self.exploration.code:
                console.print(Text(f"    {line}"), soft_wrap=True)
        for warning in self._warnings():
            console.print(Text(f"\n{warning}", "yellow"))
        verdict = (f"{self.verdict.upper()}: ", _STYLES[self.verdict])
        line = f"{vet_tables.verdict_line(self)} {vet_tables.basis_line(self)}"
        console.print(Text.assemble("\n", verdict, line.strip()))

    def _warnings(self) -> list[str]:
        """The gates tell of failures."""
        return tables.warnings(
            self.model_copy(update={"rows": [x for x in self.rows if not x.failure]})
        )

    def _plot_names(self) -> list[str]:
        return [_PLOT] * (bool(self.findings) or any(x.used is not None for x in self.gates))

    def _file_names(self) -> list[str]:
        return [*timed_file_names(self._plot_names()), _JUNIT]

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield from super()._files()
        yield _JUNIT, as_junit(self)

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import drawing, vet_figure

        return {x: drawing.drawn(partial(vet_figure.overview, self)) for x in self._plot_names()}

    def _template(self) -> tuple[str, Mapping[str, object]]:
        return "vet", {
            "run": self,
            "title": vet_tables.verdict_line(self),
            "headline": f"{tables.headline(self)}. {tables.input_line(self.rows)}",
            "warnings": self._warnings(),
            "gates": vet_tables.gate_table(self),
            "remarks": answer_text.remarks(self.answers),
            "measures": answer_text.measure_table(self.answers),
            "changed": answer_text.changed_table(self.answers),
            "pictures": [x for x in answer_text.changed_samples(self.answers)[1] if x.picture],
            "models": vet_tables.model_table(self),
            "findings": vet_tables.told(self),
            "explored": vet_tables.exploration_line(self),
            "trials": vet_tables.trial_table(self),
            "facts": tables.run_facts(self),
        }

    def __repr__(self) -> str:
        return f"<effprobe.Vetting: {vet_tables.verdict_line(self)}>"
