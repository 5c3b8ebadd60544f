"""Samples in NumPy's files. They are read a row at a time, so a file can be larger than memory."""

import bisect
import functools
import itertools
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from effprobe.data.fitting import Signature
from effprobe.data.raw import RawSamples
from effprobe.errors import UsageError
from effprobe.models.memory import require_memory

SUFFIXES = (".npz", ".npy")

_LABELS = ("labels", "label", "targets", "target", "y")


def read(files: Sequence[Path], root: Path, signature: Signature | None) -> RawSamples:
    """Without a signature, the user's own function takes each row."""
    archive = functools.lru_cache(maxsize=1)(lambda number: _Archive(files[number], signature))
    counts, sizes, words, labelled = [], [], set(), []
    for number in range(len(files)):
        own = archive(number)
        counts.append(own.count)
        sizes += [own.sample_bytes] * own.count
        labelled.append(own.labels is not None)
        words |= own.label_words()
    if any(labelled) and not all(labelled):
        raise UsageError(f"{files[labelled.index(False)]} has no labels. Other files have them.")
    starts = [0, *itertools.accumulate(counts)]

    def place(index: int) -> tuple[int, int]:
        number = bisect.bisect_right(starts, index) - 1
        return number, index - starts[number]

    def name(index: int) -> str:
        number, row = place(index)
        file = files[number].relative_to(root).as_posix()
        if len(files) == 1:
            return f"row {row + 1}" if counts[0] > 1 else "its one sample"
        return f"{file}, row {row + 1}" if counts[number] > 1 else file

    def sample(index: int) -> dict[str, NDArray[Any]]:
        number, row = place(index)
        return archive(number).sample(row)

    def label(index: int) -> Any:
        number, row = place(index)
        return archive(number).label(row)

    return RawSamples(
        "arrays", sizes, name, sample, label if any(labelled) else None, sorted(words)
    )


class _Array:
    """An .npy file, alone or in an archive."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        first_version = np.lib.format.read_magic(file) == (1, 0)
        header = np.lib.format.read_array_header_1_0
        if not first_version:
            header = np.lib.format.read_array_header_2_0
        self.shape, self._by_columns, self.dtype = header(file)
        self._start = file.tell()
        if self.dtype.hasobject:
            raise ValueError("it holds objects")

    @functools.cached_property
    def whole(self) -> NDArray[Any]:
        require_memory(math.prod(self.shape) * self.dtype.itemsize, "An array", "Split the file.")
        self._file.seek(0)
        return np.lib.format.read_array(self._file)

    def row(self, index: int) -> NDArray[Any]:
        if self._by_columns:
            return np.asarray(self.whole[index])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._start + index * size)
        return np.frombuffer(self._file.read(size), self.dtype).reshape(self.shape[1:])


class _Archive:
    def __init__(self, path: Path, signature: Signature | None) -> None:
        self._path = path
        with self._reading():
            self._arrays = dict(_arrays_in(path))
        taken = signature.names if signature else ()
        named = [
            x for word in _LABELS for x in self._arrays if x.lower() == word and x not in taken
        ]
        self.labels = self._arrays.pop(named[0]) if named and len(self._arrays) > 1 else None
        if not self._arrays:
            raise UsageError(f"{path} holds no array of inputs.")
        self._by_row = self._arrays_by_row(signature)
        counts = {name: self._arrays[name].shape[0] for name in self._by_row if self._by_row[name]}
        self.count = next(iter(counts.values()), 1)
        if self.labels and (self.count > 1 or self.labels.shape[:1] == (1,)):
            counts["labels"] = (*self.labels.shape, 1)[0]
        self._labels_by_row = "labels" in counts
        if len(set(counts.values())) > 1:
            found = ", ".join(f"{name} has {count:,}" for name, count in counts.items())
            raise UsageError(f"The arrays in {path} differ in their number of samples: {found}.")
        total = sum(math.prod(x.shape) * x.dtype.itemsize for x in self._arrays.values())
        self.sample_bytes = total // max(self.count, 1)

    def sample(self, row: int) -> dict[str, NDArray[Any]]:
        with self._reading():
            return {
                name: self._arrays[name].row(row) if by_row else self._arrays[name].whole
                for name, by_row in self._by_row.items()
            }

    def label(self, row: int) -> Any:
        assert self.labels
        with self._reading():
            value = self.labels.row(row) if self._labels_by_row else self.labels.whole
        if value.dtype.kind == "S":
            value = value.astype(str)
        return value.item() if value.size == 1 else value

    def label_words(self) -> set[str]:
        if self.labels is None or self.labels.dtype.kind not in "SU":
            return set()
        return set(self.labels.whole.astype(str).ravel().tolist())

    def _arrays_by_row(self, signature: Signature | None) -> dict[str, bool]:
        """For each array that is used: whether it has a row for each sample, or all share it."""
        if signature is None:
            return {name: bool(each.shape) for name, each in self._arrays.items()}
        by_row = {}
        for name, spec in signature.matched(list(self._arrays), str(self._path)).items():
            rank = len(self._arrays[name].shape)
            if spec.shape is None:
                by_row[name] = rank > 0
            else:
                is_a_batch = rank == len(spec.shape) and signature.has_batch_axis(spec)
                by_row[name] = is_a_batch or rank > len(spec.shape)
        return by_row

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise UsageError(
                f"{self._path} is damaged, or holds Python objects. Write it with numpy.savez, "
                "give words as array.astype(str), and samples of different shapes a file each."
            ) from None


def _arrays_in(path: Path) -> Iterator[tuple[str, _Array]]:
    if path.suffix.lower() == ".npy":
        yield "arr_0", _Array(path.open("rb"))
        return
    with zipfile.ZipFile(path) as archive:  # an open member keeps the file open
        for member in archive.namelist():
            yield member.removesuffix(".npy"), _Array(archive.open(member))
