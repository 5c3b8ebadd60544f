"""A sweep as the Python API hands it out: the work that it has, and what came of it."""

from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from pydantic import Field
from rich.console import Console
from rich.text import Text

from effprobe.report import tables, vet_tables
from effprobe.report.columns import show_table
from effprobe.report.comparison import Comparison
from effprobe.report.folder import OutputFolder
from effprobe.report.presentable import SelfKeeping, timed_file_names
from effprobe.report.profile import Profile
from effprobe.report.result import Result
from effprobe.report.side_by_side import SideBySide
from effprobe.report.text import Cell, TextTable, captured
from effprobe.report.vetting import Vetting
from effprobe.results.storage import FORMAT_VERSION
from effprobe.results.target import Record
from effprobe.results.vetting import Status, worst

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

PARTS = "parts"
ENTRY_NAME = r"\w[\w-]{0,99}"
FILE_NAMES = timed_file_names([])

Measured = Comparison | Result | Profile | Vetting


class Task(Record):
    """An entry on one target and one kind of hardware."""

    entry: str
    verb: str
    hardware: str
    target: str
    done: int
    missing: int
    units: int


class Worklist(Record):
    tasks: list[Task]

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        several = len({task.hardware for task in self.tasks}) > 1
        rows: list[dict[str, Cell]] = [
            {
                "Entry": task.entry,
                "Verb": task.verb,
                "Target": task.target,
                "Hardware": task.hardware * several,
                "Done": str(task.done),
                "To do": str(task.missing),
                "Units": str(task.units),
            }
            for task in self.tasks
        ]
        show_table(TextTable.of("", rows), console)
        console.print(
            Text("Nothing was measured. A comparison counts each model but its baseline.", "dim")
        )

    def __str__(self) -> str:
        return captured(self.show)


class Outcome(Record):
    folder: str = Field(pattern=rf"^{ENTRY_NAME}(/machine-[0-9]+)?$")
    hardware: str
    result: Measured | SideBySide | None
    error: str | None = None

    @property
    def status(self) -> Status:
        if isinstance(self.result, Vetting):
            return self.result.verdict
        failed = self.result is None or any(x.failure for x in getattr(self.result, "rows", []))
        return "could not run" if failed else "pass"

    @property
    def summary(self) -> str:
        match self.result:
            case None:
                return self.error or ""
            case Vetting():
                return vet_tables.verdict_line(self.result)
            case SideBySide():
                return f"{len(self.result.runs)} kinds of hardware side by side."
        said = getattr(self.result, "conclusions", {})
        leads = [f"{group}: {sentences[0]}" for group, sentences in said.items() if sentences]
        failure = tables.warnings(self.result)[-1:] * (self.status != "pass")
        return " ".join([f"{len(self.result.rows):,} rows.", *leads[:2], *failure])


class Sweep(SelfKeeping):
    """What `run` found. Each outcome has a folder of its own, with the usual files."""

    format_version: int = FORMAT_VERSION
    verb: Literal["run"] = "run"
    command: str
    started: datetime
    wall_s: float
    measured: int
    reused: int
    notices: list[str]
    outcomes: list[Outcome] = Field(min_length=1)

    @property
    def verdict(self) -> Status:
        return worst(each.status for each in self.outcomes)

    def frame(self) -> "pd.DataFrame":
        """The rows of every entry, one after another."""
        import pandas as pd

        frames = [
            (
                x.result.frame()
                if x.result
                else pd.DataFrame([{"verdict": "failed", "note": x.error}])
            ).assign(entry=x.folder.partition("/")[0], hardware=x.hardware)
            for x in sorted(self.outcomes, key=lambda each: each.result is None)
            if not isinstance(x.result, SideBySide)
        ]
        return pd.concat(frames, ignore_index=True)

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        console.print(Text(self._headline(), "bold"))
        for each in self.outcomes:
            style = "bold cyan" if each.status == "pass" else "bold yellow"
            console.print(Text.assemble((f"{each.folder}: ", style), each.summary))
        for notice in self.notices:
            console.print(Text(notice, "yellow"))

    def _headline(self) -> str:
        return f"{self.measured:,} measured in {self.wall_s:,.0f} s, {self.reused:,} already done"

    def _file_names(self) -> list[str]:
        return FILE_NAMES

    def _save_in(self, folder: OutputFolder) -> None:
        pairs = [
            (folder.below(x.folder, x.result._file_names() if x.result else []), x.result)
            for x in self.outcomes
        ]
        folder.place_in_sweep = "."
        for own, _ in pairs:
            own.check()
        for own, result in pairs:
            if result:
                result._save_in(own)
            elif own.holds_result:  # an earlier verdict must not stand for this run
                own.write([])
        super()._save_in(folder)

    def _plots(self) -> dict[str, "Plot"]:
        return {}

    def _template(self) -> tuple[str, Mapping[str, object]]:
        return "sweep", {"run": self, "headline": self._headline()}

    def __repr__(self) -> str:
        return f"<effprobe.Sweep of `{self.command}`, {len(self.outcomes)} reports>"
