"""Labelled images, held in memory or as files, and cut to the size that a network takes."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from effprobe.errors import UsageError, first_line

Pixels = NDArray[np.uint8]
"""Images, rows, columns and channels."""
Box = tuple[float, float, float, float]
Framing = Callable[[int, int, int], Box]
"""From an image's place in the batch, its width and its height to the part that is kept."""

# Up to this many missing pixels, as from MNIST's 28 to 32, a border serves better than resampling.
_MOST_PADDING = 4
_IMAGES_FOR_STATISTICS = 1000
_SIDE_FOR_STATISTICS = 64
# ImageNet's usual crop in testing.
_TEST_CROP = 224 / 256
_NEARLY_WHITE = 240
_WHITES = (2**8 - 1, 2**12 - 1, 2**16 - 1)
# Resampling leaves floats a little outside their range.
_OVERSHOOT = 0.2


@dataclass(frozen=True)
class Split:
    images: NDArray[Any]
    """Pixels, or paths."""
    labels: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def only(self, indices: NDArray[Any]) -> "Split":
        return Split(self.images[indices], self.labels[indices])

    def picture(self, place: int) -> Image.Image:
        """Upright and in RGB."""
        return _opened(self.images[place])

    def pixels(self, size: int, framing: Framing | None = None) -> Pixels:
        """Square and in three channels. Without a framing, the middle of each is kept."""
        if self.images.ndim == 4 and not framing:
            gaps = [size - side for side in self.images.shape[1:3]]
            if all(0 <= gap <= _MOST_PADDING for gap in gaps):
                borders = [(0, 0), *((gap // 2, gap - gap // 2) for gap in gaps), (0, 0)]
                return np.pad(self.images, borders).repeat(3 // self.images.shape[3], axis=3)

        def cut(place: int) -> Pixels:
            image = self.picture(place)
            box = (framing or middle)(place, *image.size)
            return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))

        with ThreadPoolExecutor() as threads:  # Pillow lets go of the interpreter's lock
            return np.array([*threads.map(cut, range(len(self)))], np.uint8).reshape(
                -1, size, size, 3
            )


@dataclass(frozen=True)
class Data:
    name: str
    class_names: list[str]
    train: Split
    test: Split
    remark: str | None = None

    @functools.cached_property
    def statistics(self) -> tuple[list[float], list[float]]:
        """Each channel's mean and deviation, for pixels from 0 to 1."""
        stride = max(len(self.train) // _IMAGES_FOR_STATISTICS, 1)
        some = self.train.only(np.arange(0, len(self.train), stride))
        in_memory = some.images.ndim == 4
        pixels = (some.images if in_memory else some.pixels(_SIDE_FOR_STATISTICS)) / 255
        mean, std = pixels.mean((0, 1, 2)), np.maximum(pixels.std((0, 1, 2)), 1e-3)
        return np.resize(mean, 3).tolist(), np.resize(std, 3).tolist()

    def fingerprint(self) -> str:
        """It stays the same when the folder moves."""
        labels = self.train.labels.tobytes() + self.test.labels.tobytes()
        return hashlib.sha256(labels + repr(np.round(self.statistics, 4)).encode()).hexdigest()[:16]

    def order(self) -> str:
        """It changes if the classes trade their images, which the fingerprint does not see."""
        some = self.train.images[:: max(len(self.train) // _IMAGES_FOR_STATISTICS, 1)]
        parts = [x.tobytes() for x in some] if some.ndim == 4 else map(Path.read_bytes, some)
        checksum = hashlib.sha256()
        for part in parts:
            checksum.update(part)
        return checksum.hexdigest()[:16]


def as_tested(
    split: Split, size: int, statistics: tuple[Sequence[float], Sequence[float]], *, zoomed: bool
) -> NDArray[np.float32]:
    """What a network that `train` made takes outside of training."""
    framing = functools.partial(middle, share=_TEST_CROP) if zoomed else None
    return normalised(split.pixels(size, framing), *statistics)


def middle(place: int, width: int, height: int, share: float = 1.0) -> Box:
    side = share * min(width, height)
    return (width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2


def normalised(pixels: Pixels, mean: Sequence[float], std: Sequence[float]) -> NDArray[np.float32]:
    """As images, channels, rows and columns, with the channels last in memory."""
    shift, scale = (255 * np.array(each, np.float32) for each in (mean, std))
    return ((pixels - shift) / scale).transpose(0, 3, 1, 2)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Converting alone would clip deep images to black or white, and drop a drawing's alpha."""
    if image.mode.startswith("I") or image.mode == "F":
        return _from_deep(np.asarray(image))
    if image.has_transparency_data:
        drawing = image.convert("RGBA")
        on_white, on_black = (
            Image.alpha_composite(Image.new("RGBA", image.size, paper), drawing)
            for paper in ("white", "black")
        )
        return on_black if np.asarray(on_white.convert("L")).min() >= _NEARLY_WHITE else on_white
    return image


def _from_deep(values: NDArray[Any]) -> Image.Image:
    """Files do not say their white, so it is the first usual one that the values fit."""
    whites, slack = ((1, 255, 65535), _OVERSHOOT) if values.dtype.kind == "f" else (_WHITES, 0)
    white = next((x for x in whites if values.max() <= (1 + slack) * x), whites[-1])
    if not -slack * white <= values.min() <= values.max() <= (1 + slack) * white:
        raise ValueError(f"its values are not from 0 to {white}")
    pixels = np.round(values * (255 / white)).clip(0, 255).astype(np.uint8)
    if np.ptp(pixels) == 0 < np.ptp(values):
        raise ValueError(f"it would be blank on a scale from 0 to {white}. Stretch its values")
    return Image.fromarray(pixels)


def _opened(source: Path | Pixels) -> Image.Image:
    if isinstance(source, np.ndarray):
        return Image.fromarray(source.repeat(3 // source.shape[2], axis=2))
    try:
        with Image.open(source) as file:
            image = ImageOps.exif_transpose(file)
            return _in_eight_bits(image).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UsageError(f"Cannot read the image {source}: {first_line(error)}") from None
