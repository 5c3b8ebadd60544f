"""Scores networks in a worker, on one minibatch for all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from effprobe.backends.cache import digest
from effprobe.blockswap import race
from effprobe.data.images import Data, normalised
from effprobe.errors import CannotRun
from effprobe.models.builtin.blocks import parse_blocks
from effprobe.models.builtin.catalog import Architecture
from effprobe.results.target import Target
from effprobe.system import usable_cpus
from effprobe.timing.worker import Supervision
from effprobe.training.batches import some_of


@dataclass(frozen=True)
class Scoring:
    backbone: Architecture
    images: NDArray[Any]
    labels: NDArray[Any]
    device: Target
    seed: int

    @classmethod
    def of(cls, backbone: Architecture, data: Data, images: int, device: Target, seed: int) -> Self:
        chosen = data.train.only(some_of(data, images, seed))
        pixels = normalised(chosen.pixels(backbone.size), *data.statistics)
        return cls(backbone, pixels, chosen.labels, device, seed)

    def fingerprint(self) -> str:
        return digest(self.images.tobytes(), self.labels.tobytes())


Race = tuple[dict[str, list[float]], race.Demands]


def score(
    job: tuple[Scoring, Sequence[Race]], supervision: Supervision
) -> Iterator[tuple[int, str, list[float]]]:
    """Yields a network's race, its blocks and its scores, each time that it has one more."""
    import torch

    from effprobe.blockswap.fisher import Scorer

    scoring, races = job
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    if scoring.device.on_cuda:
        torch.cuda.set_device(scoring.device.device_index)
        torch.backends.cudnn.benchmark = True
    images, labels = (
        torch.tensor(x).to(scoring.device.device) for x in (scoring.images, scoring.labels)
    )
    scorer = Scorer(scoring.backbone, images, labels)
    for number, (scores, demands) in enumerate(races):
        for blocks in race.turns(scores, demands):
            supervision.step(0)
            seed = int(digest(scoring.seed, blocks, len(scores[blocks]))[:15], 16)
            scores[blocks].append(scorer.score(parse_blocks(blocks), seed))
            if not math.isfinite(scores[blocks][-1]):
                raise CannotRun("A Fisher potential is not finite. Check the images.")
            yield number, blocks, scores[blocks]
