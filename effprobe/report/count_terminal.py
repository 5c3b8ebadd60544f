"""A count in the terminal. Everything is `Text`, so no name is read as markup."""

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from effprobe.report import count_tables
from effprobe.report.text import TextTable, printable
from effprobe.results.counts import Counted

_NARROWEST_NAME = 16


def show_count(count: Counted, depth: int, console: Console) -> None:
    console.print(Text(printable(count.model), "bold"))
    facts = count_tables.facts(count)
    width = max(map(len, facts))
    for name, value in facts.items():
        console.print(Text.assemble((name.ljust(width + 2), "dim"), value), soft_wrap=True)
    for table in count_tables.tables(count, depth):
        heading, *lines = _aligned(table, console.width)
        console.print(
            Text.assemble("\n", (heading, "bold"), "\n", "\n".join(lines)), soft_wrap=True
        )
    for warning in count_tables.warnings(count):
        console.print(Text(f"\n{warning}", "yellow"))


def _aligned(table: TextTable, room: int) -> list[str]:
    """Names give way before numbers do. Rich's own tables take a second for a thousand rows."""
    rows = [table.columns, *table.rows]
    first, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    first = min(first, max(room - sum(widths) - 2 * len(widths), _NARROWEST_NAME))
    lines = []
    for name, *cells in rows:
        if cell_len(name) > first:
            name = set_cell_size(name, first - 1) + "\N{HORIZONTAL ELLIPSIS}"
        padded = [
            cell if column == "Why" else cell.rjust(width)
            for column, cell, width in zip(table.columns[1:], cells, widths, strict=True)
        ]
        lines.append("  ".join([set_cell_size(name, first), *padded]).rstrip())
    return lines
