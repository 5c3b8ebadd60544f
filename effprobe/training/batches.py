"""The images of each step. They follow from the seed and the step, so a run can go on from any."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.data.images import Box, Data, Pixels, as_tested, normalised
from effprobe.results.training import Recipe

Batch = tuple[NDArray[np.float32], NDArray[np.int64]]

# At 32 pixels: the crop's padding of 4, and Cutout's square of 16.
_SHIFT_SHARE, _CUTOUT_SHARE = 1 / 8, 1 / 2
# ImageNet's usual crops in training: from 8% of the area.
_LEAST_AREA, _MOST_ASPECT = 0.08, 4 / 3
_DRAWS_PER_IMAGE = 5


@dataclass(frozen=True)
class Batches:
    """This process takes every `processes`-th image of a batch, from `rank` on."""

    data: Data
    recipe: Recipe
    size: int
    statistics: tuple[list[float], list[float]]
    seed: int
    rank: int = 0
    processes: int = 1

    @property
    def per_epoch(self) -> int:
        """What does not fill a batch is left for another epoch."""
        return max(len(self.data.train) // self.recipe.batch, 1)

    def train(self, step: int) -> Batch:
        epoch, number = divmod(step, self.per_epoch)
        order, batch = _order(self.seed, epoch, len(self.data.train)), self.recipe.batch
        chosen = order[number * batch : (number + 1) * batch]
        draws = np.random.default_rng([self.seed, 1, step]).random((len(chosen), _DRAWS_PER_IMAGE))
        own = slice(self.rank, None, self.processes)
        split, draws = self.data.train.only(chosen[own]), draws[own]
        if not self.recipe.augment:
            return self._plain(split), split.labels
        if self.recipe.name == "cifar":
            pixels = _shifted(split.pixels(self.size), draws[:, 1:3])
        else:
            pixels = split.pixels(self.size, lambda n, w, h: _random_box(draws[n, 1:], w, h))
        mirrored = draws[:, 0] < 0.5
        pixels[mirrored] = pixels[mirrored, :, ::-1]
        images = normalised(pixels, *self.statistics)
        if self.recipe.name == "cifar":
            _cut_out(images, draws[:, 3:])
        return images, split.labels

    def test(self) -> Iterator[Batch]:
        own = np.arange(self.rank, len(self.data.test), self.processes)
        batch = math.ceil(self.recipe.batch / self.processes)
        for start in range(0, len(own), batch):
            split = self.data.test.only(own[start : start + batch])
            yield self._plain(split), split.labels

    def _plain(self, split: Any) -> NDArray[np.float32]:
        zoomed = self.recipe.name == "imagenet" and self.recipe.augment
        return as_tested(split, self.size, self.statistics, zoomed=zoomed)


def some_of(data: Data, count: int, seed: int) -> NDArray[Any]:
    """The indices of that many training images, in their order."""
    return np.sort(np.random.default_rng([seed, 2]).permutation(len(data.train))[:count])


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, images: int) -> NDArray[Any]:
    return np.random.default_rng([seed, 0, epoch]).permutation(images)


def _shifted(pixels: Pixels, draws: NDArray[Any]) -> Pixels:
    size = pixels.shape[1]
    reach = round(size * _SHIFT_SHARE)
    padded = np.pad(pixels, [(0, 0), (reach, reach), (reach, reach), (0, 0)])
    corners = (draws * (2 * reach + 1)).astype(int)
    return np.stack(
        [x[r : r + size, c : c + size] for x, (r, c) in zip(padded, corners, strict=True)]
    )


def _cut_out(images: NDArray[np.float32], draws: NDArray[Any]) -> None:
    size = images.shape[2]
    half = round(size * _CUTOUT_SHARE / 2)
    for image, (row, column) in zip(images, (draws * size).astype(int), strict=True):
        image[:, max(row - half, 0) : row + half, max(column - half, 0) : column + half] = 0


def _random_box(draws: NDArray[Any], width: int, height: int) -> Box:
    area = width * height * (_LEAST_AREA + (1 - _LEAST_AREA) * draws[0])
    aspect = _MOST_ASPECT ** (2 * draws[1] - 1)
    across, down = min(math.sqrt(area * aspect), width), min(math.sqrt(area / aspect), height)
    left, top = draws[2] * (width - across), draws[3] * (height - down)
    return left, top, min(left + across, width), min(top + down, height)
