"""What every result with timings can do: print itself, draw itself, and fill a folder."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from rich.console import Console

from effprobe.report import folder, text
from effprobe.results.storage import RESULT_FILE
from effprobe.results.target import Record

if TYPE_CHECKING:
    import pandas as pd

    from effprobe.report.drawing import Plot


class Presentable(folder.Savable, Record):
    TABLE: ClassVar[str] = "summary.csv"
    """The file that `frame` goes to."""

    @abstractmethod
    def frame(self) -> "pd.DataFrame": ...

    @abstractmethod
    def show(self, console: Console | None = None) -> None:
        """Print the summary."""

    @abstractmethod
    def _plots(self) -> dict[str, "Plot"]: ...

    @abstractmethod
    def _template(self) -> tuple[str, Mapping[str, object]]:
        """The name of its pages' templates, and what they show besides the plots."""

    def _files(self) -> Iterator[tuple[str, bytes]]:
        yield RESULT_FILE, self.model_dump_json().encode()
        yield self.TABLE, text.as_csv(self.frame())
        from effprobe.report import pages

        plots, (template, contents) = self._plots(), self._template()
        for name, plot in plots.items():
            yield from zip(folder.plot_files([name]), (plot.png, plot.svg), strict=True)
        for name in folder.PAGES:
            yield name, pages.render(name, template, plots=plots, **contents).encode()

    def __str__(self) -> str:
        return text.captured(self.show)

    def _repr_html_(self) -> str:
        from effprobe.report import pages

        template, contents = self._template()
        return pages.framed(pages.render("report.html", template, plots=self._plots(), **contents))


class SelfKeeping(Presentable):
    """The result of a verb that always has a folder."""

    _folder: Path | None = None

    @property
    def folder(self) -> Path | None:
        """Known to the process that wrote it."""
        return self._folder

    def kept_in(self, out: Path | None) -> Self:
        self._folder = out
        return self


def timed_file_names(plots: Iterable[str]) -> list[str]:
    return folder.file_names([Presentable.TABLE], plots)
