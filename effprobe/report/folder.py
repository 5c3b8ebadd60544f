"""The output folder. All that effprobe writes, replaces or removes there goes through here."""

import contextlib
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Self

from effprobe.errors import CannotRun, UsageError
from effprobe.report.manifest import CHECKPOINT, WINNER, Manifest, checksum_of
from effprobe.results.storage import RESULT_FILE, remove_leftovers, staged, write_atomically

PAGES = ("report.html", "report.md")


class OutputFolder:
    def __init__(
        self,
        path: str | PathLike[str],
        names: Iterable[str],
        *,
        overwrite: bool,
        reads: object = (),
        resumes_sweep: bool = False,
    ) -> None:
        """The run may write `names`. `reads` holds its models and options, nested in any way.

        A sweep's reports are drawn from its parts, so it may replace them without `overwrite`.
        """
        self.path = Path(path).expanduser()
        self._names, self._overwrite, self._resumes_sweep = list(names), overwrite, resumes_sweep
        self._inputs = list(_files_in(reads))
        self.place_in_sweep = "." if resumes_sweep else None
        self._own: set[str] = set()
        """What belongs to this very run."""

    def claimed(self) -> Self:
        """Make sure, before the work, that saving will succeed and will replace nothing unasked."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
            remove_leftovers(self.path)
            self.check()
        except FileExistsError:
            raise UsageError(f"{self.path} is a file. --out takes a folder.") from None
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}.") from None
        return self

    def check(self) -> None:
        if os.path.lexists(self.path) and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file, and a report needs a folder of that name.")
        self._require_replaceable(self._names, self._manifest())

    def below(self, name: str, names: Iterable[str]) -> "OutputFolder":
        """An entry's folder in that of a sweep."""
        entry = OutputFolder(
            self.path / name,
            names,
            overwrite=self._overwrite,
            reads=self._inputs,
            resumes_sweep=self._resumes_sweep,
        )
        entry.place_in_sweep = name
        return entry

    def adopt(self, name: str) -> None:
        """Take a file as a part of this run. If the run reads it, it stays as it is."""
        self._own.add(name)

    def mark_as_sweeps(self) -> None:
        """For a folder that a sweep's result lists, but that has no record."""
        if Manifest.read(self.path) is None and (files := self._manifest().files):
            with _writing_to(self.path):
                Manifest(files, self.place_in_sweep).write(self.path)

    def is_input(self, name: str) -> bool:
        path = self.path / name
        return path.exists() and any(each.exists() and path.samefile(each) for each in self._inputs)

    @property
    def holds_result(self) -> bool:
        return os.path.lexists(self.path / RESULT_FILE)

    def write(self, files: Iterable[tuple[str, bytes]]) -> None:
        """All are on the disk before any takes its place, so a failure leaves the earlier ones."""
        with _writing_to(self.path), contextlib.ExitStack() as stack:
            self.path.mkdir(parents=True, exist_ok=True)
            ready = {
                name: stack.enter_context(staged(self.path / name, content))
                for name, content in files
                if not (name in self._own and self.is_input(name))
            }
            manifest = self._manifest()
            self._require_replaceable(ready, manifest)
            stale = self._stale(manifest, ready)
            self._own.update(ready)
            checksums = {name: checksum_of(path) for name, path in ready.items()}
            # After a kill, a file may be the earlier one or the new one, and both are ours.
            for name, checksum in checksums.items():
                manifest.files.setdefault(name, []).append(checksum)
            manifest.place_in_sweep = self.place_in_sweep
            manifest.write(self.path)
            for name in stale:
                (self.path / name).unlink()
                del manifest.files[name]
            for name, path in ready.items():
                path.replace(self.path / name)
                manifest.files[name] = [checksums[name]]
            manifest.write(self.path)

    def _manifest(self) -> Manifest:
        return Manifest.read(self.path) or Manifest.of_whole_result(self.path)

    def _may_replace(self, manifest: Manifest) -> bool:
        is_the_sweeps = self._resumes_sweep and manifest.place_in_sweep == self.place_in_sweep
        return self._overwrite or is_the_sweeps

    def _require_replaceable(self, names: Iterable[str], manifest: Manifest) -> None:
        taken = [x for x in names if x not in self._own and os.path.lexists(self.path / x)]
        for name in taken:
            path = self.path / name
            if self.is_input(name):
                raise UsageError(
                    f"This run would replace {path}, which it starts from. Choose another --out."
                )
            if not manifest.covers(path):
                origin = "was changed after" if name in manifest.files else "has no record that"
                raise UsageError(
                    f"{path} {origin} effprobe wrote it, so even --overwrite leaves it. "
                    "Move it, or choose another --out."
                )
        if taken and not self._may_replace(manifest):
            raise UsageError(
                f"{self.path} already holds {taken[0]}. Choose another --out, or add --overwrite."
            )

    def _stale(self, manifest: Manifest, coming: Iterable[str]) -> list[str]:
        """The rest of the result that is being replaced. Another verb's models are no such rest."""
        if not self._may_replace(manifest):
            return []
        staying = {*coming, *self._own, *({CHECKPOINT, WINNER} - set(self._names))}
        return [
            name
            for name in manifest.files
            if name not in staying and not self.is_input(name) and manifest.covers(self.path / name)
        ]


class Savable(ABC):
    @abstractmethod
    def _file_names(self) -> list[str]: ...

    @abstractmethod
    def _files(self) -> Iterator[tuple[str, bytes]]:
        """`result.json` comes first: everything else can be made from it."""

    def save(self, out: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write the result, its tables and its reports into a folder."""
        self._save_in(OutputFolder(out, self._file_names(), overwrite=overwrite).claimed())

    def _save_in(self, folder: OutputFolder) -> None:
        files = self._files()
        if not folder.holds_result:  # then it is safe even if the drawing never ends
            folder.write([next(files)])
        folder.write(files)


def write_progress(path: Path, content: bytes) -> None:
    """A run's work so far. The name holds a time or a hash, so it can be no one else's."""
    with _writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)


def file_names(tables: Iterable[str], plots: Iterable[str] = ()) -> list[str]:
    return [RESULT_FILE, *tables, *PAGES, *plot_files(plots)]


def plot_files(plots: Iterable[str]) -> list[str]:
    return [f"{name}.{suffix}" for name in plots for suffix in ("png", "svg")]


@contextlib.contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotRun(f"Cannot write to {folder}: {error.strerror}.") from None


def _files_in(given: object) -> Iterator[Path]:
    if isinstance(given, Mapping):
        given = list(given.values())
    if isinstance(given, list | tuple):
        for each in given:
            yield from _files_in(each)
    elif isinstance(given, str | PathLike):
        path = os.path.expanduser(os.fspath(given).strip())  # noqa: PTH111
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long list of blocks)
            yield Path(path).absolute()
