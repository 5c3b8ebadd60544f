"""A count as the Python API hands it out."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from effprobe.errors import UsageError
from effprobe.report import count_tables, folder, text
from effprobe.results.counts import Counted, Operator, Totals
from effprobe.results.storage import FORMAT_VERSION, RESULT_FILE

if TYPE_CHECKING:
    import pandas as pd
    from rich.console import Console

_LAYERS = "layers.csv"
_REPORT_DEPTH = 3

FILE_NAMES = folder.file_names([_LAYERS])


class Count(Counted, folder.Savable):
    """The totals, the operators behind them, and ways to look at them."""

    def frame(self, by: str = "operator") -> "pd.DataFrame":
        """One row for each `operator` call, as in `layers.csv`, each `module` or each `kind`."""
        import pandas as pd

        if by in ("module", "kind"):
            groups = self.by_module if by == "module" else self.by_kind
            columns = [by, *self.totals.as_dict()]
            return pd.DataFrame(_rows(by, groups), columns=columns)
        if by != "operator":
            raise UsageError(f"frame takes operator, module or kind, not {by!r}.")
        frame = pd.DataFrame(self.operators, columns=list(Operator._fields))
        frame.insert(2, "backend", self.backend)
        frame.insert(6, "memory_bytes", frame.activation_bytes + frame.weight_bytes)
        return frame.rename(columns={"module": "name"})

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints and `result.json` holds."""
        return {
            "format_version": FORMAT_VERSION,
            "verb": "count",
            "model": self.model,
            "backend": self.backend,
            "inputs": self.inputs,
            "assumed": self.assumed,
            **self.totals.as_dict(),
            "uncounted": self.uncounted,
            "depends_on_values": self.depends_on_values,
            "fvcore_flops": self.fvcore_flops,
            "fvcore": self.fvcore and [asdict(row) for row in self.fvcore],
            "kinds": _rows("kind", self.by_kind),
            "modules": _rows("module", self.by_module),
            "operators": [operator._asdict() for operator in self.operators],
        }

    def show(self, depth: int = 1, console: "Console | None" = None) -> None:
        """Print the summary, with the tree of modules down to `depth`."""
        from rich import get_console

        from effprobe.report.count_terminal import show_count

        show_count(self, depth, console or get_console())

    def _file_names(self) -> list[str]:
        return FILE_NAMES

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield RESULT_FILE, json.dumps(self.as_dict()).encode()
        yield _LAYERS, text.as_csv(self.frame())
        for name in folder.PAGES:
            yield name, self._page(name).encode()

    def _page(self, name: str) -> str:
        from effprobe.report import pages

        return pages.render(
            name,
            "count",
            model=text.printable(self.model),
            facts=count_tables.facts(self),
            warnings=count_tables.warnings(self),
            tables=count_tables.tables(self, _REPORT_DEPTH),
        )

    def __str__(self) -> str:
        return text.captured(lambda console: self.show(console=console))

    def __repr__(self) -> str:
        return (
            f"<effprobe.Count of {self.model}: params={self.params}, madds={self.madds}, "
            f"memory_bytes={self.memory_bytes}, uncounted={self.uncounted}>"
        )

    def _repr_html_(self) -> str:
        from effprobe.report import pages

        return pages.framed(self._page("report.html"))


def _rows(key: str, groups: dict[str, Totals]) -> list[dict[str, object]]:
    return [{key: name, **totals.as_dict()} for name, totals in groups.items()]
