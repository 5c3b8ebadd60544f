"""A profile as the Python API hands it out."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from effprobe.report import profile_tables, tables, text
from effprobe.report.columns import show_table
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.report.trace import as_trace
from effprobe.results.profile import ProfileRun

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

_LAYERS, _TRACE = "layers.csv", "trace.json"
FILE_NAMES = [*timed_file_names(["shares", "roofline"]), _LAYERS, _TRACE]

_TERMINAL_COLUMNS = ("Layer", "Op", "Time", "%", "FLOPs", "MAC", "Bound", "Of limit", "At limit")
_TERMINAL_DIFFERENCES = 5


class Profile(Presentable, ProfileRun):
    """What `profile` found: the contents of `result.json`, and ways to look at them."""

    def frame(self) -> "pd.DataFrame":
        """One row for each model and target, as in `summary.csv`."""
        return profile_tables.summary_frame(self)

    def layer_frame(self) -> "pd.DataFrame":
        """One row for each layer of each, as in `layers.csv`."""
        return profile_tables.layer_frame(self)

    def show(
        self, console: Console | None = None, *, top: int = 10, depth: int | None = None
    ) -> None:
        console = console or Console()
        console.print(Text(tables.headline(self), "bold"))
        console.print(Text(tables.input_line(self.rows), "dim"))
        rows = profile_tables.profiled(self)
        for row in rows:
            said = " ".join(profile_tables.sentences(row))
            console.print(Text.assemble("\n", (f"{row.label}: ", "bold cyan"), said, "\n"))
            show_table(profile_tables.kind_table(row), console)
            console.print()
            layers = profile_tables.layer_table(row, depth)
            show_table(layers.only(*_TERMINAL_COLUMNS, rows=top), console)
            if "Note" in layers.columns:
                for name, note in layers.only("Layer", "Note", rows=top).rows:
                    if note:
                        console.print(Text(f"Layer {name} is {note}.", "yellow"))
        for first, other in profile_tables.pairs(self):
            console.print(Text(f"\n{profile_tables.difference_title(first, other)}", "bold cyan"))
            for table in profile_tables.difference_tables(first, other, depth):
                show_table(table.only(rows=_TERMINAL_DIFFERENCES), console)
        for warning in tables.warnings(self):
            console.print(Text(f"\n{warning}", "yellow"))

    def _file_names(self) -> list[str]:
        if profile_tables.profiled(self):
            return FILE_NAMES
        return [*timed_file_names([]), _LAYERS, _TRACE]

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield from super()._files()
        yield _LAYERS, text.as_csv(self.layer_frame())
        yield _TRACE, as_trace(self)

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import profile_figures

        return profile_figures.plots(self) if profile_tables.profiled(self) else {}

    def _template(self) -> tuple[str, Mapping[str, object]]:
        rows = profile_tables.profiled(self)
        names = dict.fromkeys(row.name for row in self.rows)
        subject = " and ".join(names) if len(names) < 3 else f"{len(names)} models"
        return "profile", {
            "run": self,
            "title": f"Where does the time of {subject} go?",
            "headline": f"{tables.headline(self)}. {tables.input_line(self.rows)}",
            "conclusions": {row.label: profile_tables.sentences(row) for row in rows},
            "warnings": tables.warnings(self),
            "kinds": [profile_tables.kind_table(row) for row in rows],
            "layers": [profile_tables.layer_table(row) for row in rows],
            "differences": {
                profile_tables.difference_title(first, x): profile_tables.difference_tables(
                    first, x, None
                )
                for first, x in profile_tables.pairs(self)
            },
            "limits": profile_tables.limit_table(self),
            "published": profile_tables.published_table(self),
            "facts": tables.run_facts(self),
        }

    def __repr__(self) -> str:
        return f"<effprobe.Profile of {len(self.rows)} rows>"
