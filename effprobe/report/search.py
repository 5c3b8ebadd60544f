"""A BlockSwap search as the Python API hands it out."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from effprobe.report import search_tables, tables, text
from effprobe.report.columns import show_table
from effprobe.report.manifest import WINNER
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.results.search import CandidateFile, SearchRun

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

_CANDIDATES = "candidates.csv"
FILE_NAMES = [*timed_file_names(["fisher", "costs", "blocks"]), _CANDIDATES, WINNER]

_LEADERS_SHOWN = 25


class Search(Presentable, SearchRun):
    """What `blockswap` found: the contents of `result.json`, and ways to look at them."""

    def frame(self) -> "pd.DataFrame":
        """One row for each timed network, as in `summary.csv`."""
        return search_tables.summary_frame(self)

    def candidate_frame(self) -> "pd.DataFrame":
        """One row for each candidate, best first, as in `candidates.csv`."""
        return search_tables.candidate_frame(self)

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        console.print(Text(tables.headline(self), "bold"))
        for topic, sentences in search_tables.conclusions(self).items():
            console.print(Text.assemble((f"{topic}: ", "bold cyan"), " ".join(sentences)))
        console.print()
        show_table(search_tables.timed_table(self), console)
        if winner := self.winner:
            console.print(Text(f"\nThe winner as a MODEL: {self.naming(winner)}"), soft_wrap=True)
        for warning in tables.warnings(self):
            console.print(Text(warning, "yellow"))

    def _plot_names(self) -> list[str]:
        return [*["fisher"] * bool(self.data), "costs", *["blocks"] * bool(self.winner)]

    def _file_names(self) -> list[str]:
        return [*timed_file_names(self._plot_names()), _CANDIDATES, *[WINNER] * bool(self.winner)]

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield from super()._files()
        yield _CANDIDATES, text.as_csv(self.candidate_frame())
        if winner := self.winner:
            shape = self.model_dump(include={"backbone", "classes", "size"})
            file = CandidateFile(blocks=winner.blocks.split(), **shape)
            yield WINNER, file.model_dump_json().encode() + b"\n"

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import search_figures

        return search_figures.plots(self, self._plot_names())

    def _template(self) -> tuple[str, Mapping[str, object]]:
        facts = {"Data": self.data or "none", "Pool": " ".join(self.pool)}
        return "blockswap", {
            "run": self,
            "title": f"Which blocks should {self.backbone} have?",
            "headline": tables.headline(self),
            "conclusions": search_tables.conclusions(self),
            "warnings": tables.warnings(self),
            "timed": search_tables.timed_table(self),
            "leaders": search_tables.leader_table(self, _LEADERS_SHOWN),
            "errors": search_tables.error_table(self),
            "facts": tables.run_facts(self) | facts,
        }

    def __repr__(self) -> str:
        return f"<effprobe.Search of {len(self.candidates)} candidates for {self.backbone}>"
