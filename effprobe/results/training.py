"""The format of a training run's `result.json`."""

from typing import Literal

from pydantic import Field

from effprobe.results.records import Provenance
from effprobe.results.target import Record


class Recipe(Record):
    name: Literal["cifar", "imagenet"]
    """It decides the schedule and the augmentation."""
    epochs: int
    batch: int
    """Over all processes."""
    learning_rate: float
    weight_decay: float
    augment: bool = True


class Epoch(Record):
    """Accuracies are in percent. The training figures are means over the epoch's batches."""

    epoch: int
    learning_rate: float
    train_loss: float
    attention_loss: float | None
    train_accuracy: float
    test_loss: float | None
    test_accuracy: float
    train_s: float


class TrainingRun(Provenance):
    model: str
    params: int
    teacher: str | None
    data: str
    train_images: int
    test_images: int
    recipe: Recipe
    epochs: list[Epoch] = Field(min_length=1)

    @property
    def accuracy(self) -> float:
        """On the test images after the last epoch, in percent."""
        return self.epochs[-1].test_accuracy
