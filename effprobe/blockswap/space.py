"""The blocks that each position of a backbone can take, and what any assignment of them costs."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from effprobe.data.staging import staged
from effprobe.errors import UsageError
from effprobe.models.base import Model
from effprobe.models.builtin.blocks import BlockType, parse_blocks
from effprobe.models.builtin.catalog import Architecture
from effprobe.models.lone_block import LoneBlock
from effprobe.models.reference import built_in
from effprobe.models.subject import Subject
from effprobe.results.target import Target
from effprobe.timing.engine import Engine
from effprobe.timing.tasks import cost_of
from effprobe.timing.worker import Supervision

Blocks = tuple[BlockType, ...]

PAPER_POOL = parse_blocks(
    "S B(2) B(4) G(2) G(4) G(8) G(16) G(N/16) G(N/8) G(N/4) G(N/2) G(N) BG(2,2) BG(2,4) BG(2,8) "
    "BG(2,16) BG(2,M/16) BG(2,M/8) BG(2,M/4) BG(2,M/2) BG(2,M)"
)
# The authors' code has these too, and their smallest network uses them.
SMALLER_BLOCKS = parse_blocks("BG(4,M/8) BG(4,M/4) BG(4,M/2)")
COUNTS = ("params", "madds", "memory_bytes")


@dataclass(frozen=True)
class Space:
    teacher: Architecture
    pool: Blocks

    def choices(self) -> list[list[LoneBlock]]:
        """For each position, the different blocks of the pool that can be built there."""
        by_place = {}
        for place in dict.fromkeys(self.teacher.places):
            found: dict[LoneBlock, None] = {}
            for kind in self.pool:
                with contextlib.suppress(UsageError):
                    found.setdefault(LoneBlock.of(kind, place))
            if not found:
                raise UsageError(
                    f"No block of the pool can be built from {place.inputs} to {place.outputs} "
                    f"channels, as {self.teacher.name} needs."
                )
            by_place[place] = list(found)
        return [by_place[place] for place in self.teacher.places]

    def lone(self, blocks: Blocks) -> list[LoneBlock]:
        return [LoneBlock.of(*each) for each in zip(blocks, self.teacher.places, strict=True)]

    def distinct(self) -> list[LoneBlock]:
        chosen = (block for position in self.choices() for block in position)
        return list(dict.fromkeys([*chosen, *self.lone(self.teacher.blocks)]))

    def single_block(self) -> list[Blocks]:
        """The different networks that have one block of the pool throughout, the teacher apart."""
        found = {tuple(self.lone(self.teacher.blocks)): self.teacher.blocks}
        for kind in self.pool:
            blocks = (kind,) * len(self.teacher.blocks)
            with contextlib.suppress(UsageError):
                found.setdefault(tuple(self.lone(blocks)), blocks)
        return list(found.values())[1:]

    def subject(self, blocks: Blocks, name: str, scratch: Path) -> Subject:
        return Subject(name, 0, built_in(replace(self.teacher, blocks=blocks), name), None, scratch)


@dataclass(frozen=True)
class Additive:
    """A figure of a network that is a fixed part and one for each block."""

    fixed: float
    each: Mapping[LoneBlock, float]

    def of(self, blocks: Iterable[LoneBlock]) -> float:
        return self.fixed + sum(self.each[block] for block in blocks)

    def scaled(self, factor: float) -> "Additive":
        return Additive(factor * self.fixed, {k: factor * x for k, x in self.each.items()})

    def span(self, choices: Sequence[Sequence[LoneBlock]]) -> tuple[float, float]:
        least, most = (
            self.of(pick(position, key=self.each.__getitem__) for position in choices)
            for pick in (min, max)
        )
        return least, most

    def table(self, choices: Sequence[Sequence[LoneBlock]]) -> NDArray[np.float64]:
        """By position and choice, with a share of the fixed part. NaN where there is no choice."""
        table = np.full((len(choices), max(map(len, choices))), np.nan)
        for row, position in zip(table, choices, strict=True):
            row[: len(position)] = [self.each[block] for block in position]
        table += self.fixed / len(choices)
        return table


def spelt(blocks: Blocks) -> str:
    return " ".join(block.notation for block in blocks)


def counts_of(engine: Engine, space: Space, scratch: Path) -> dict[str, Additive]:
    """For one image in fp32, from the same counter as any model's."""
    blocks, teacher = space.distinct(), space.teacher.blocks
    whole, *parts = engine.stream(_count, (space.subject(teacher, "teacher", scratch), blocks))
    counts = {}
    for name in COUNTS:
        each = {block: part[name] for block, part in zip(blocks, parts, strict=True)}
        counts[name] = Additive(whole[name] - Additive(0, each).of(space.lone(teacher)), each)
    return counts


def _count(
    job: tuple[Subject, list[LoneBlock]], supervision: Supervision
) -> Iterator[dict[str, int]]:
    models: list[Model] = [staged(job[0], [None], 0), *job[1]]
    for model in models:
        supervision.step(0)
        yield cost_of(model, Target(), 0).model_dump(include=set(COUNTS))
