"""Tells what kind of samples `--data` names, and opens them."""

from pathlib import Path

from effprobe.data import archives, cifar, folders, idx, media, texts
from effprobe.data.fitting import Signature
from effprobe.data.image_sets import read_data
from effprobe.data.raw import Kind, RawSamples
from effprobe.errors import UsageError

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(archives.SUFFIXES, "arrays"),
    **dict.fromkeys(media.AUDIO_SUFFIXES, "audio"),
}
_FORMS = (
    "--data takes an .npz, .txt, .csv or .jsonl file, or a folder of .npz files, images or .wav "
    "files."
)


def read_samples(path: Path, signature: Signature | None) -> RawSamples:
    """The signature says how to cut arrays into samples."""
    try:
        found = _in_folder(path, signature) if path.is_dir() else _in_file(path, signature)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
    if not len(found):
        raise UsageError(f"{path} holds no samples.")
    return found


def _kind_of(file: Path) -> Kind | None:
    return _KINDS.get(file.suffix.lower()) or ("images" if folders.is_image(file) else None)


def _in_file(path: Path, signature: Signature | None) -> RawSamples:
    suffix = path.suffix.lower()
    if suffix in texts.SUFFIXES:
        if signature and len(signature.stated) > 1 and any(x.is_text for x in signature.stated):
            raise UsageError(
                f"The model takes the columns {', '.join(signature.names)}, and {path} would be "
                "read as sentences. Save each column as an array of that name in an .npz file."
            )
        return texts.read(path)
    if not (kind := _kind_of(path)):
        raise UsageError(f"{path} is no file of samples. {_FORMS}")
    return _of_kind(kind, path.parent, [path.name], signature)


def _in_folder(folder: Path, signature: Signature | None) -> RawSamples:
    by_kind: dict[Kind, list[str]] = {}
    others = []
    for name in folders.names_below(folder):
        if kind := _kind_of(folder / name):
            by_kind.setdefault(kind, []).append(name)
        else:
            others.append(name)
    if len(by_kind) > 1:
        examples = " and ".join(names[0] for names in by_kind.values())
        raise UsageError(f"{folder} holds samples of several kinds, such as {examples}. Keep one.")
    packed = not by_kind and any(x.holds([Path(name) for name in others]) for x in (idx, cifar))
    if packed or ("images" in by_kind and folders.has_splits(folders.entries(folder)[0])):
        return media.read_test_images(read_data(folder), folder)
    if not by_kind:
        raise UsageError(f"{folder} holds no samples. {_FORMS}")
    kind, names = by_kind.popitem()
    return _of_kind(kind, folder, names, signature)


def _of_kind(kind: Kind, folder: Path, names: list[str], signature: Signature | None) -> RawSamples:
    if kind == "arrays":
        return archives.read([folder / name for name in names], folder, signature)
    return media.read_files(kind, folder, names)
