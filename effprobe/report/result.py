"""A run as the Python API hands it out."""

import html
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from effprobe.errors import CannotRun
from effprobe.report import folder, tables, terminal
from effprobe.results.records import Run
from effprobe.results.storage import read_run

if TYPE_CHECKING:
    import pandas as pd


class Result(Run):
    """The contents of `result.json`, and ways to look at them."""

    def frame(self) -> "pd.DataFrame":
        """One row for each variant and target, as in `summary.csv`."""
        return tables.summary_frame(self)

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the raw times, the table, the plots and the reports into a folder."""
        path = Path(out).expanduser()
        folder.check(path, [each.name for each in self.experiments], overwrite=overwrite)
        try:
            folder.write(self, path)
        except OSError as error:
            raise CannotRun(f"Cannot write to {path}: {error.strerror}.") from None

    def __str__(self) -> str:
        console = Console(width=terminal.WIDTH, color_system=None, force_jupyter=False)
        with console.capture() as captured:
            terminal.show_run(self, console)
        return captured.get()

    def __repr__(self) -> str:
        return f"<effprobe.Result of `{self.command}`, {len(self.rows)} rows>"

    def _repr_html_(self) -> str:
        from effprobe.report import figures, pages

        # A frame keeps the report's styles out of the notebook.
        page = html.escape(pages.render("report.html", self, figures.plots(self)))
        return f'<iframe srcdoc="{page}" style="width:100%;height:42rem;border:0"></iframe>'


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during timing. `result` holds what was finished, and was saved in `folder`."""

    def __init__(self, result: Result, folder: Path) -> None:
        super().__init__(f"What was finished is saved in {folder}")
        self.result = result
        self.folder = folder


def load(path: str | PathLike[str]) -> Result:
    """Open a saved `result.json`, or the folder that holds it."""
    return read_run(Path(path).expanduser(), Result)
