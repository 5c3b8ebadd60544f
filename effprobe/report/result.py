"""A run as the Python API hands it out."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from effprobe.report import folder, tables, terminal, text
from effprobe.results.records import Run
from effprobe.results.storage import RESULT_FILE

if TYPE_CHECKING:
    import pandas as pd

_SUMMARY = "summary.csv"


class Result(Run, folder.Savable):
    """The contents of `result.json`, and ways to look at them."""

    def frame(self) -> "pd.DataFrame":
        """One row for each variant and target, as in `summary.csv`."""
        return tables.summary_frame(self)

    def _file_names(self) -> list[str]:
        return file_names(each.name for each in self.experiments)

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield RESULT_FILE, self.model_dump_json().encode()
        yield _SUMMARY, text.as_csv(self.frame())
        from effprobe.report import figures, pages

        plots = figures.plots(self)
        for name, plot in plots.items():
            yield from zip(folder.plot_files([name]), (plot.png, plot.svg), strict=True)
        for name in folder.PAGES:
            yield name, pages.render_run(name, self, plots).encode()

    def __str__(self) -> str:
        return text.captured(lambda console: terminal.show_run(self, console))

    def __repr__(self) -> str:
        return f"<effprobe.Result of `{self.command}`, {len(self.rows)} rows>"

    def _repr_html_(self) -> str:
        from effprobe.report import figures, pages

        return pages.framed(pages.render_run("report.html", self, figures.plots(self)))


def file_names(experiments: Iterable[str]) -> list[str]:
    return folder.file_names([_SUMMARY], experiments)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during timing. `result` holds what was finished, and was saved in `folder`."""

    def __init__(self, result: Result, folder: Path) -> None:
        super().__init__(f"What was finished is saved in {folder}")
        self.result = result
        self.folder = folder
