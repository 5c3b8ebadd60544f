"""Several runs next to each other. Nothing is pooled, and no ratio is taken between runs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field
from rich.console import Console
from rich.text import Text

from effprobe.report import tables
from effprobe.report.columns import show_table
from effprobe.report.comparison import Comparison
from effprobe.report.presentable import Presentable, timed_file_names
from effprobe.report.result import Result
from effprobe.report.text import Cell, TextTable
from effprobe.results import ranking
from effprobe.results.records import TimedRow
from effprobe.results.storage import FORMAT_VERSION

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot

_CHANGES_SHOWN = 5
_TERMINAL_ROWS = 25


@dataclass(frozen=True)
class Column:
    """One group of one run, by what its rows are called in every run."""

    run: str
    setting: str
    rows: dict[str, TimedRow]

    @property
    def title(self) -> str:
        return f"{self.run}: {self.setting}" if self.setting else self.run

    @property
    def ranks(self) -> dict[str, int]:
        places = {id(row): n for n, row in enumerate(ranking.ranked(list(self.rows.values())), 1)}
        return {key: places[id(row)] for key, row in self.rows.items() if id(row) in places}


class SideBySide(Presentable):
    """What `report` makes of several results."""

    format_version: int = FORMAT_VERSION
    verb: Literal["report"] = "report"
    runs: list[Comparison] | list[Result] = Field(min_length=2)

    @property
    def by_label(self) -> dict[str, Comparison | Result]:
        """Each run under its letter."""
        runs: Sequence[Comparison | Result] = self.runs
        return {chr(ord("A") + n) if n < 26 else str(n + 1): run for n, run in enumerate(runs)}

    def frame(self) -> "pd.DataFrame":
        """The runs' own rows, one after another."""
        import pandas as pd

        frames = (
            run.frame().assign(run=label, hardware=tables.hardware(run))
            for label, run in self.by_label.items()
        )
        return pd.concat(frames, ignore_index=True)

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        for label, description in self._legend().items():
            console.print(Text.assemble((f"{label}  ", "bold"), description))
        for topic, columns in self._topics().items():
            console.print(
                Text.assemble("\n", (f"{topic}: ", "bold cyan"), " ".join(changes(columns)))
            )
            show_table(_table(topic, columns).only(rows=_TERMINAL_ROWS), console)
        for label, run in self.by_label.items():
            for warning in tables.warnings(run):
                console.print(Text(f"{label}: {warning}", "yellow"))

    def _legend(self) -> dict[str, str]:
        return {
            label: f"{tables.headline(run)}, {run.started:%Y-%m-%d %H:%M} UTC"
            for label, run in self.by_label.items()
        }

    def _topics(self) -> dict[str, list[Column]]:
        """Rows and columns are called after all runs' targets, so that like ones get like names."""
        targets = [target for run in self.runs for target in run.targets]
        by_targets = all(isinstance(x, Comparison) and len(x.names) == 1 for x in self.runs)
        inputs = {
            (x.name, x.target, getattr(x, "input", "")) for run in self.runs for x in run.rows
        }
        several_sizes = len(inputs) > len({each[:2] for each in inputs})

        def where(row: TimedRow) -> str:
            return ", ".join(
                [row.target.label(targets), *[getattr(row, "input", "")] * several_sizes]
            )

        topics: dict[str, list[Column]] = {}
        for label, run in self.by_label.items():
            if isinstance(run, Result):
                for rows in (x for each in run.experiments for x in run.groups(each.name)):
                    column = Column(
                        label, rows[0].target.label(run.targets), {x.name: x for x in rows}
                    )
                    topics.setdefault(rows[0].group, []).append(column)
                continue
            for group, members in run.groups.items():
                if len(run.names) > 1:
                    column = Column(label, where(members[0]), {x.name: x for x in members})
                else:
                    setting = group.removeprefix(members[0].name).strip(", ")
                    keys = [where(x) if by_targets else f"{x.name}, {where(x)}" for x in members]
                    column = Column(label, setting, dict(zip(keys, members, strict=True)))
                topics.setdefault(members[0].name if by_targets else "Models", []).append(column)
        return topics

    def _file_names(self) -> list[str]:
        return timed_file_names(["ranks"] * (len(self._topics().get("Models", [])) > 1))

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import drawing, rank_figure

        columns = self._topics().get("Models", [])
        ranks = {column.title: column.ranks for column in columns}
        return (
            {"ranks": drawing.drawn(partial(rank_figure.draw, ranks))} if len(columns) > 1 else {}
        )

    def _template(self) -> tuple[str, Mapping[str, object]]:
        topics = self._topics()
        return "side_by_side", {
            "legend": self._legend(),
            "changes": {topic: changes(columns) for topic, columns in topics.items()},
            "tables": [_table(topic, columns) for topic, columns in topics.items()],
            "runs": {
                label: (run.command, tables.run_facts(run), tables.warnings(run))
                for label, run in self.by_label.items()
            },
        }

    def __repr__(self) -> str:
        return f"<effprobe.SideBySide of {len(self.runs)} runs>"


def changes(columns: Sequence[Column]) -> list[str]:
    """Pairs whose order is clear in one run, and clearly the opposite in another."""
    across = [(a, b) for a, b in itertools.combinations(columns, 2) if a.run != b.run]
    # Like with like, where two runs have a target in common.
    alike = {(a.run, b.run) for a, b in across if a.setting == b.setting}
    across = [(a, b) for a, b in across if a.setting == b.setting or (a.run, b.run) not in alike]
    flips, compared, unlike = [], 0, set()
    for a, b in across:
        shared = a.ranks.keys() & b.ranks.keys()
        differing = {x for x in shared if _work(a.rows[x]) != _work(b.rows[x])}
        unlike |= differing
        compared += len(shared) > 1
        for one, other in itertools.permutations(sorted(shared), 2):
            here, there = (a.rows[one], a.rows[other]), (b.rows[other], b.rows[one])
            if ranking.clearly_faster(*here) and ranking.clearly_faster(*there):
                gaps = ranking.slowdown(*here[::-1]), ranking.slowdown(*there[::-1])
                sentence = (
                    f"{other} takes {gaps[0]:.2f}x the time of {one} in {a.title}, "
                    f"but {1 / gaps[1]:.2f}x in {b.title}."
                )
                flips.append((gaps[0] * gaps[1], sentence))
    if not compared:
        return ["The runs have no two rows in common, so there are no rankings to compare."]
    count = f"{len(flips):,} pair" + "s" * (len(flips) > 1)
    opening = f"The order changes for {count}." if flips else "No pair clearly changes its order."
    sentences = [
        opening,
        *(sentence for _, sentence in sorted(flips, reverse=True)[:_CHANGES_SHOWN]),
    ]
    if unlike:
        sentences.append(
            f"The FLOPs of {min(unlike)} differ between runs: it is another model or input."
        )
    return sentences


def _work(row: TimedRow) -> float | None:
    return row.cost.madds / row.target.batch if row.cost else None


def _table(topic: str, columns: Sequence[Column]) -> TextTable:
    ranks = [column.ranks for column in columns]

    def cell(key: str, column: Column, own: dict[str, int]) -> Cell:
        row = column.rows.get(key)
        if row is None or key not in own:
            return tables.verdict_of(row) if row else ""
        return f"{tables.milliseconds(row.latency_ms)} #{own[key]}", own[key]

    keys = dict.fromkeys(
        [*sorted(ranks[0], key=ranks[0].__getitem__), *(k for x in columns for k in x.rows)]
    )
    pairs = list(zip(columns, ranks, strict=True))
    return TextTable.of(
        topic, [{"Name": key, **{x.title: cell(key, x, own) for x, own in pairs}} for key in keys]
    )
