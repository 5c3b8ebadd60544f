"""A run as the Python API hands it out."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from effprobe.report import tables, terminal
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.results.records import Run

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot


class Result(Presentable, Run):
    """What `guidelines` found: the contents of `result.json`, and ways to look at them."""

    def frame(self) -> "pd.DataFrame":
        """One row for each variant and target, as in `summary.csv`."""
        return tables.summary_frame(self)

    def show(self, console: Console | None = None) -> None:
        terminal.show_run(self, console or Console())

    def _file_names(self) -> list[str]:
        return timed_file_names(each.name for each in self.experiments)

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import figures

        return figures.plots(self)

    def _template(self) -> tuple[str, Mapping[str, object]]:
        return "guidelines", {
            "run": self,
            "headline": tables.headline(self),
            "warnings": tables.warnings(self),
            "facts": tables.run_facts(self),
            "tables": {
                each.name: tables.experiment_tables(self, each) for each in self.experiments
            },
        }

    def __repr__(self) -> str:
        return f"<effprobe.Result of `{self.command}`, {len(self.rows)} rows>"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during timing. `result` holds what was finished, and was saved in `folder`."""

    def __init__(self, result: Presentable, folder: Path) -> None:
        super().__init__(f"What was finished is saved in {folder}")
        self.result = result
        self.folder = folder
