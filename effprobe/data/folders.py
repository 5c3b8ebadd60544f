"""Images in a folder for each class, with or without folders for the splits above them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from effprobe.data.images import Data, Split
from effprobe.errors import UsageError
from effprobe.report.manifest import Manifest

# Pillow cannot open all of them, but an image that it refuses must not be passed over in silence.
_IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".tif", ".tiff", ".jp2", ".tga"),
    *(".heic", ".heif", ".jxl", ".exr", ".dcm", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".svg"),
}
_NOTES = {".txt", ".xml", ".json", ".csv", ".md", ".yaml", ".html", ".eps", ".h5", ".mpg"}
_TRAIN = ("train", "training")
# ImageNet's test folder has no labels, so validation comes first.
_TEST = ("val", "valid", "validation", "test", "testing", "eval", "dev")
_HELD_OUT_EVERY = 10
_MAX_DEPTH = 16


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its folders and its files in order, without what operating systems hide there."""
    shown = _shown(folder)
    return [Path(x) for x in shown if x.is_dir()], [Path(x) for x in shown if x.is_file()]


def names_below(folder: Path, depth: int = _MAX_DEPTH) -> Iterator[str]:
    """Of all the files in it and below it, in order."""
    for entry in _shown(folder):
        if not entry.is_dir():
            yield entry.name
        elif depth:
            yield from (f"{entry.name}/{name}" for name in names_below(Path(entry), depth - 1))
        else:
            raise UsageError(f"{folder} lies over {_MAX_DEPTH} folders deep, which is the limit.")


def _shown(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as scan:
        shown = [x for x in scan if not x.name.startswith((".", "__MACOSX", "@eaDir"))]
    if manifest := Manifest.read(folder):  # a report's plots are no samples
        shown = [entry for entry in shown if not manifest.covers(Path(entry))]
    return sorted(shown, key=lambda entry: entry.name)


def has_splits(folders: Sequence[Path]) -> bool:
    """One is for training, and holds the folders of classes."""
    return any(each.name.lower() in _TRAIN and entries(each)[0] for each in folders)


def holds(folders: Sequence[Path]) -> bool:
    if any(each.name.lower() in _TRAIN for each in folders):
        return True
    return len(folders) > 1 and any(map(is_image, (x for f in folders for x in entries(f)[1])))


def read(folder: Path, folders: Sequence[Path]) -> Data:
    named = {each.name.lower(): each for each in folders}
    train, test = (next((named[x] for x in names if x in named), None) for names in (_TRAIN, _TEST))
    if train and any(map(is_image, entries(train)[1])) and not entries(train)[0]:
        train = None  # a class of vehicles
    by_class = _by_class(train or folder)
    if len(by_class) < 2:
        raise UsageError(
            f"{train or folder} needs a folder of images for each class, and at least two."
        )
    names, name = list(by_class), folder.resolve().name
    if train and test:
        tested = _by_class(test)
        if not tested or (strangers := sorted(tested.keys() - by_class.keys())):
            problem = f"has the class {strangers[0]}" if tested else "has no folder for each class"
            raise UsageError(f"{test} {problem}, unlike {train}.")
        return Data(name, names, _split(by_class, names), _split(tested, names))
    held = {k: files[-1::-_HELD_OUT_EVERY] for k, files in by_class.items() if len(files) > 1}
    if not held:
        raise UsageError(f"{train or folder} has only one image of each class.")
    kept = {k: sorted(set(files) - set(held.get(k, []))) for k, files in by_class.items()}
    remark = f"There is no test folder, so one image in {_HELD_OUT_EVERY} is held out for testing."
    return Data(name, names, _split(kept, names), _split(held, names), remark)


def _by_class(folder: Path) -> dict[str, list[Path]]:
    return {each.name: found for each in entries(folder)[0] if (found := _images_in(each))}


def _images_in(folder: Path) -> list[Path]:
    folders, files = entries(folder)
    return [*filter(is_image, files), *(x for each in folders for x in _images_in(each))]


def is_image(path: Path) -> bool:
    """Under a rare suffix, or none, its content tells."""
    suffix = path.suffix.lower()
    if suffix in _IMAGE_SUFFIXES or suffix in _NOTES:
        return suffix in _IMAGE_SUFFIXES
    try:
        with Image.open(path):
            return True
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


def _split(by_class: dict[str, list[Path]], names: list[str]) -> Split:
    own = [by_class.get(name, []) for name in names]
    paths = np.array([path for files in own for path in files], object)
    return Split(paths, np.repeat(np.arange(len(own), dtype=np.int64), [*map(len, own)]))
