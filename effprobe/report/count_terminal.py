"""A count in the terminal. Everything is `Text`, so no name is read as markup."""

from rich.console import Console
from rich.text import Text

from effprobe.report import count_tables
from effprobe.report.columns import show_table
from effprobe.report.text import printable
from effprobe.results.counts import Counted


def show_count(count: Counted, depth: int, console: Console) -> None:
    console.print(Text(printable(count.model), "bold"))
    facts = count_tables.facts(count)
    width = max(map(len, facts))
    for name, value in facts.items():
        console.print(Text.assemble((name.ljust(width + 2), "dim"), value), soft_wrap=True)
    for table in count_tables.tables(count, depth):
        console.print()
        show_table(table, console)
    for warning in count_tables.warnings(count):
        console.print(Text(f"\n{warning}", "yellow"))
