"""Reads the teacher and the pool of blocks that a search is given."""

from dataclasses import replace

from effprobe.blockswap.space import PAPER_POOL, SMALLER_BLOCKS, Blocks
from effprobe.errors import UsageError
from effprobe.models.builtin.blocks import parse_blocks
from effprobe.models.builtin.catalog import Architecture
from effprobe.models.files import FileKind, file_named, kind_of
from effprobe.models.inputs import given_inputs, image_side
from effprobe.models.lone_block import LoneBlock
from effprobe.models.reference import named_in, resolve
from effprobe.options import listed, whole_number

_MOST_BLOCKS_IN_A_POOL = 200


def backbone_of(model: object, inputs: object, classes: int | None) -> Architecture:
    source = resolve(model)
    if (path := file_named(model)) and kind_of(path) is FileKind.PICKLE:
        from effprobe.models.checkpoint import Checkpoint

        if (checkpoint := Checkpoint.read(path)) and checkpoint.model:
            source = named_in(checkpoint, path)
    found: Architecture | None = getattr(source, "architecture", None)
    if found is None or not found.blocks:
        raise UsageError(
            f"{source.name} has no blocks to swap. Name wrn_D_K, preact_resnet18 or "
            "preact_resnet34, or a candidate or checkpoint of one."
        )
    if classes is not None:
        found = replace(found, classes=whole_number("--classes", classes, 1, 10_000_000))
    if inputs is not None:
        found = replace(found, size=image_side(given_inputs(inputs)))
    for kind, place in zip(found.blocks, found.places, strict=True):
        LoneBlock.of(kind, place)  # refuses one that cannot be built
    return found


def pool_of(given: object) -> Blocks:
    """Without one, all that a search may use. `within_reach` narrows that to the paper's."""
    pool = tuple(dict.fromkeys(parse_blocks(" ".join(map(str, listed(given))))))
    if len(pool) > _MOST_BLOCKS_IN_A_POOL:
        raise UsageError(f"--pool takes up to {_MOST_BLOCKS_IN_A_POOL} blocks, not {len(pool)}.")
    return pool or PAPER_POOL + SMALLER_BLOCKS
