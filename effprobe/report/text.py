"""Numbers and tables as text, for every view."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

WIDTH = 100

# A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Cell = str | tuple[str, float | None]
"""Text, or text with the number that it stands for."""


@dataclass(frozen=True)
class TextTable:
    title: str
    columns: list[str]
    rows: list[list[str]]
    keys: list[list[float | None]] | None = None
    """What a cell is sorted by, where that is not its text."""

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, Cell]]) -> "TextTable":
        """Without the columns that are empty throughout."""
        pairs = [
            {k: (x, None) if isinstance(x, str) else x for k, x in row.items()} for row in rows
        ]
        columns = [column for column in (pairs or [{}])[0] if any(row[column][0] for row in pairs)]
        texts = [[row[column][0] for column in columns] for row in pairs]
        return cls(title, columns, texts, [[row[column][1] for column in columns] for row in pairs])

    def only(self, *wanted: str, rows: int | None = None) -> "TextTable":
        kept = [i for i, column in enumerate(self.columns) if column in wanted or not wanted]
        cells = [[row[i] for i in kept] for row in self.rows[:rows]]
        return TextTable(self.title, [self.columns[i] for i in kept], cells)


def figure(value: float | None, shown: Callable[[Any], str]) -> Cell:
    return ("", None) if value is None else (shown(value), value)


def scaled(count: int) -> str:
    return _in_units(count, {1e12: "T", 1e9: "G", 1e6: "M", 1e3: "K"}, "")


def in_bytes(size: int) -> str:
    return _in_units(size, {1e12: " TB", 1e9: " GB", 1e6: " MB", 1e3: " kB"}, " B")


def digits(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(name: str) -> str:
    """A name from a user's file cannot move the cursor or break a line."""
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in name)


def as_csv(frame: "pd.DataFrame") -> bytes:
    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    words = {name: frame[name].map(inert) for name in frame if frame[name].dtype.kind == "O"}
    safe = frame.assign(**{str(name): column for name, column in words.items()})
    return safe.to_csv(index=False, float_format="%.6g").encode()


def captured(show: Callable[["Console"], None]) -> str:
    from rich.console import Console

    console = Console(width=WIDTH, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        show(console)
    return capture.get()


def _in_units(count: int, units: dict[float, str], plain: str) -> str:
    for size, suffix in units.items():
        if count >= size * 0.9995:
            return digits(count / size) + suffix
    return f"{count}{plain}"
