"""The two ways in which the BlockSwap paper trains."""

import math

from effprobe.options import choices, number, whole_number
from effprobe.results.training import Recipe

RECIPES = {
    "cifar": Recipe(name="cifar", epochs=200, batch=128, learning_rate=0.1, weight_decay=5e-4),
    "imagenet": Recipe(
        name="imagenet", epochs=100, batch=256, learning_rate=0.1, weight_decay=1e-4
    ),
}
MOMENTUM = 0.9

_LARGEST_SMALL_IMAGE = 64
# Every 30 of ImageNet's 100 epochs.
_SHARE_BETWEEN_DROPS = 0.3


def recipe_for(name: str | None, size: int, *, augment: bool, **given: object) -> Recipe:
    """The preset that is named, or that suits the size, with the values that are given."""
    usual = "cifar" if size <= _LARGEST_SMALL_IMAGE else "imagenet"
    preset = RECIPES[choices("--recipe", name or usual, list(RECIPES))[0]]
    value = dict(preset) | {key: x for key, x in given.items() if x is not None}
    return Recipe(
        name=preset.name,
        epochs=whole_number("--epochs", value["epochs"], 1, 100_000),
        batch=whole_number("--batch", value["batch"], 2, 2**20),  # BatchNorm needs two
        learning_rate=number("--learning-rate", value["learning_rate"], 0, 1000),
        weight_decay=number("--weight-decay", value["weight_decay"], 0, 1),
        augment=augment,
    )


def learning_rate(recipe: Recipe, done: float) -> float:
    """`done` is the share of all steps that have been taken."""
    if recipe.name == "cifar":
        return recipe.learning_rate * (1 + math.cos(math.pi * done)) / 2
    return recipe.learning_rate * 0.1 ** math.floor(done / _SHARE_BETWEEN_DROPS + 1e-9)
