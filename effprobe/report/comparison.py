"""A comparison as the Python API hands it out."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from effprobe.report import comparison_tables, conclusions, tables
from effprobe.report.columns import show_table
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.results.comparison import ComparisonRun

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

FILE_NAMES = timed_file_names(["ratios", "flops", "throughput", "pareto"])

_TERMINAL_COLUMNS = ("Model", "Target", "FLOPs", "MAC", "Latency", "Ratio (95%)", "Verdict")
_ANSWER_COLUMNS = ("Accuracy", "Agreement")
_TERMINAL_ROWS = 25
_PAIRS_PER_GROUP = 8


class Comparison(Presentable, ComparisonRun):
    """What `compare` found: the contents of `result.json`, and ways to look at them."""

    def frame(self) -> "pd.DataFrame":
        """One row for each model and target, as in `summary.csv`."""
        return comparison_tables.summary_frame(self.rows, self.scores)

    @property
    def conclusions(self) -> dict[str, list[str]]:
        """The report's opening sentences, by group."""
        return conclusions.conclusions(self)

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        console.print(Text(tables.headline(self), "bold"))
        console.print(Text(tables.input_line(self.rows), "dim"))
        said = self.conclusions
        for group, rows in self.groups.items():
            console.print(
                Text.assemble("\n", (f"{group}: ", "bold cyan"), " ".join(said.get(group, [])))
            )
            table = comparison_tables.speed_table(self, group)
            rate = "Items/s" if any(each.batch > 1 for each in self.targets) else "p90"
            answers = [name for name in table.columns if name in _ANSWER_COLUMNS]
            shown = table.only(*_TERMINAL_COLUMNS, *(answers or [rate]), rows=_TERMINAL_ROWS)
            show_table(shown, console)
            if len(rows) > _TERMINAL_ROWS:
                console.print(Text(f"and {len(rows) - _TERMINAL_ROWS} more in the report", "dim"))
        for number, warning in enumerate(conclusions.warnings(self)):
            console.print(Text("\n" * (not number) + warning, "yellow"))

    def _file_names(self) -> list[str]:
        return timed_file_names(comparison_tables.plot_names(self))

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import comparison_figures

        return comparison_figures.plots(self)

    def _template(self) -> tuple[str, Mapping[str, object]]:
        several = len(self.names) > 1
        return "compare", {
            "run": self,
            "title": f"Which of {len(self.names)} models is fastest?"
            if several
            else f"Where is {self.names[0]} fastest?",
            "headline": f"{tables.headline(self)}. {tables.input_line(self.rows)}",
            "conclusions": self.conclusions,
            "warnings": conclusions.warnings(self),
            "speeds": [comparison_tables.speed_table(self, group) for group in self.groups],
            "starts": [comparison_tables.start_table(self, group) for group in self.groups],
            "correlations": several and comparison_tables.correlation_table(self),
            "reversals": several and comparison_tables.reversal_table(self, _PAIRS_PER_GROUP),
            "published": comparison_tables.published_table(self),
            "facts": tables.run_facts(self),
        }

    def __repr__(self) -> str:
        return f"<effprobe.Comparison of {len(self.names)} models, {len(self.rows)} rows>"
