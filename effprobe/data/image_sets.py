"""Finds the data set in the folder that `--data` names, and downloads one when asked."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from effprobe.data import cifar, folders, idx
from effprobe.data.images import Data
from effprobe.errors import CannotRun, UsageError
from effprobe.options import choices
from effprobe.report.text import printable
from effprobe.results.privacy import anonymous

# Each with torchvision's class, and the folder that it makes.
DOWNLOADS = {
    "cifar10": ("CIFAR10", "cifar-10-batches-py"),
    "cifar100": ("CIFAR100", "cifar-100-python"),
    "mnist": ("MNIST", "MNIST"),
    "fashion-mnist": ("FashionMNIST", "FashionMNIST"),
}

# torchvision keeps MNIST in ROOT/MNIST/raw.
_DEEPEST = 2


def read_data(folder: str | PathLike[str], download: str | None = None) -> Data:
    root = Path(folder).expanduser()
    if download:
        root = _download(root, choices("--download", download, list(DOWNLOADS))[0])
    try:
        found = dict(_data_sets(root, _DEEPEST))
        if len(found) > 1:
            raise UsageError(
                f"{root} holds several data sets. Name one: {', '.join(map(str, found))}"
            )
        if not found:
            packed = any(x.suffix in (".gz", ".tgz", ".tar", ".zip") for x in root.iterdir())
            raise UsageError(
                f"{root} holds no CIFAR or IDX files, and no folder of images for each class. "
                + ("Unpack the archive in it." if packed else "--download NAME fetches a data set.")
            )
        data = found.popitem()[1]()
    except FileNotFoundError:
        raise UsageError(
            f"There is no folder {root}. --download NAME fetches a data set."
        ) from None
    except NotADirectoryError:
        raise UsageError(f"{root} is a file. --data takes a folder.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or root}: {error.strerror}.") from None
    return replace(data, name=printable(anonymous(data.name)))


def _data_sets(folder: Path, depth: int) -> Iterator[tuple[Path, Callable[[], Data]]]:
    below, files = folders.entries(folder)
    for kind in (idx, cifar):
        if kind.holds(files):
            yield folder, functools.partial(kind.read, folder, files)
            return
    if folders.holds(below):
        yield folder, functools.partial(folders.read, folder, below)
    elif depth:
        for each in below:
            yield from _data_sets(each, depth - 1)


def _download(root: Path, name: str) -> Path:
    from torchvision import datasets

    kind, made = DOWNLOADS[name]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            getattr(datasets, kind)(root, download=True)
    except (OSError, RuntimeError) as error:
        raise CannotRun(f"Cannot download {name}: {' '.join(str(error).split())}") from None
    return root / made
