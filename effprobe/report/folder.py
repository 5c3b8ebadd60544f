"""The output folder: checked before the work, and filled afterwards."""

import contextlib
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path

from effprobe.errors import CannotRun, UsageError
from effprobe.results.storage import RESULT_FILE, remove_leftovers, write_atomically

PAGES = ("report.html", "report.md")


class Savable(ABC):
    @abstractmethod
    def _file_names(self) -> list[str]: ...

    @abstractmethod
    def _files(self) -> Iterator[tuple[str, bytes]]:
        """`result.json` comes first: everything else can be made from it."""

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the result, its tables and its reports into a folder."""
        from effprobe.report.loading import load

        folder = Path(out).expanduser()
        check(folder, self._file_names(), overwrite=overwrite)
        stale: set[str] = set()
        with contextlib.suppress(UsageError):
            stale.update(load(folder)._file_names())
        try:
            for name, content in self._files():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / name, content)
                stale.discard(name)
            for name in stale:
                (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise CannotRun(f"Cannot write to {folder}: {error.strerror}.") from None


def check(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    """Make sure that saving will work, and will replace nothing unasked."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        remove_leftovers(folder)
    except FileExistsError:
        raise UsageError(f"{folder} is a file. --out takes a folder.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
    taken = [name for name in names if (folder / name).exists()]
    if taken and not overwrite:
        raise UsageError(
            f"{folder} already holds {taken[0]}. Choose another --out, or add --overwrite."
        )


def file_names(tables: Iterable[str], plots: Iterable[str] = ()) -> list[str]:
    return [RESULT_FILE, *tables, *PAGES, *plot_files(plots)]


def plot_files(plots: Iterable[str]) -> list[str]:
    return [f"{name}.{suffix}" for name in plots for suffix in ("png", "svg")]
