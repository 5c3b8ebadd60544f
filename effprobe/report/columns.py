"""A table in the terminal. Rich's own would take a second for a thousand rows."""

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from effprobe.report.text import TextTable

_NARROWEST_NAME = 16
_WORDS = (
    "Why",
    "Verdict",
    "Ratio (95%)",
    "Op",
    "Bound",
    "Budget",
    "Label",
    "Before",
    "Now",
    "Text",
)


def show_table(table: TextTable, console: Console) -> None:
    """Names give way before numbers do. Everything is `Text`, so nothing is read as markup."""
    rows = [table.columns, *table.rows]
    first, *widths = (max(map(cell_len, column)) for column in zip(*rows, strict=True))
    first = min(first, max(console.width - sum(widths) - 2 * len(widths), _NARROWEST_NAME))
    lines = []
    for name, *cells in rows:
        if cell_len(name) > first:  # candidates mostly differ at the end
            name = (
                set_cell_size(name, first // 3)
                + "\N{HORIZONTAL ELLIPSIS}"
                + name[first // 3 + 1 - first :]
            )
        padded = [
            cell.ljust(width) if column in _WORDS else cell.rjust(width)
            for column, cell, width in zip(table.columns[1:], cells, widths, strict=True)
        ]
        lines.append("  ".join([set_cell_size(name, first), *padded]).rstrip())
    console.print(Text.assemble((lines[0], "bold"), *(f"\n{x}" for x in lines[1:])), soft_wrap=True)
