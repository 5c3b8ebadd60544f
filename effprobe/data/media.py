"""Images or sound clips in a folder, with the folders below it as their labels."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from effprobe.data.images import Data, Split
from effprobe.data.raw import Audio, Kind, RawSamples
from effprobe.errors import UsageError, first_line

# soundfile cannot open the last ones, but such a clip must not be passed over in silence.
AUDIO_SUFFIXES = {
    *(".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf"),
    *(".m4a", ".aac", ".wma", ".amr"),
}


def read_files(kind: Kind, folder: Path, names: Sequence[str]) -> RawSamples:
    """`names` are paths below the folder."""
    classes = [name.partition("/")[0] if "/" in name else None for name in names]
    if None in classes and any(classes):
        raise UsageError(
            f"{folder} holds {names[classes.index(None)]} beside folders of {kind}. "
            "Put every file in the folder of its class, or none."
        )
    label_names = sorted(filter(None, set(classes)))

    def read(index: int) -> Split | Audio:
        path = folder / names[index]
        if kind == "audio":
            return _read_audio(path)
        return Split(np.array([path], object), np.zeros(1, np.int64))

    return RawSamples(
        kind,
        sizes=[(folder / name).stat().st_size for name in names],
        name=names.__getitem__,
        read=read,
        # One folder that holds everything is no class.
        label=classes.__getitem__ if len(label_names) > 1 else None,
        label_names=label_names,
    )


def read_test_images(data: Data, folder: Path) -> RawSamples:
    """Those that `train` tests on."""
    images = data.test

    def name(index: int) -> str:
        if images.images.ndim == 1:
            return str(images.images[index].relative_to(folder).as_posix())
        return f"test image {index + 1}"

    return RawSamples(
        "images",
        sizes=[1] * len(images),
        name=name,
        read=lambda index: images.only(np.array([index])),
        label=lambda index: data.class_names[images.labels[index]],
        label_names=data.class_names,
    )


def _read_audio(path: Path) -> Audio:
    import soundfile

    try:
        channels, rate = soundfile.read(path, dtype="float32", always_2d=True)
    except soundfile.SoundFileError as error:
        raise UsageError(f"Cannot read the sound {path}: {first_line(error)}") from None
    if not len(channels):
        raise UsageError(f"{path} holds no sound.")
    return Audio(channels.mean(axis=1), rate)
