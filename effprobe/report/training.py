"""A training run as the Python API hands it out."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from effprobe.report import folder, tables
from effprobe.report.manifest import CHECKPOINT
from effprobe.report.presentable import SelfKeeping
from effprobe.report.text import Cell, TextTable, digits, figure, scaled
from effprobe.results.training import Epoch, TrainingRun

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from effprobe.report.drawing import Plot

_EPOCHS = "epochs.csv"
FILE_NAMES = folder.file_names([_EPOCHS], ["curves"])


class Training(SelfKeeping, TrainingRun):
    """What `train` did: the contents of `result.json`, and ways to look at them."""

    TABLE = _EPOCHS

    @property
    def checkpoint(self) -> Path | None:
        return self.folder and self.folder / CHECKPOINT

    def frame(self) -> "pd.DataFrame":
        """One row for each epoch, as in `epochs.csv`."""
        return tables.frame_of(map(dict, self.epochs))

    def show(self, console: Console | None = None) -> None:
        console = console or Console()
        console.print(Text(self._headline(), "bold"))
        for topic, sentences in self._conclusions().items():
            console.print(Text.assemble((f"{topic}: ", "bold cyan"), " ".join(sentences)))
        for notice in self.notices:
            console.print(Text(notice, "yellow"))

    def _headline(self) -> str:
        taught = f", with attention transfer from {self.teacher}" * bool(self.teacher)
        return f"{self.model}: {scaled(self.params)} parameters{taught}"

    def _conclusions(self) -> dict[str, list[str]]:
        share, recipe = self.accuracy / 100, self.recipe
        error = 100 * (share * (1 - share) / self.test_images) ** 0.5
        return {
            "Test accuracy": [
                f"{self.accuracy:.2f}% on {self.test_images:,} images after the last epoch.",
                f"Their number alone gives it a standard error of {error:.2f} points.",
            ],
            "Training": [
                f"{recipe.epochs} epoch{'s' * (recipe.epochs > 1)} of {self.train_images:,} images "
                f"from {self.data}, in {digits(sum(each.train_s for each in self.epochs))} s.",
                f"The {recipe.name} recipe at batch {recipe.batch}, learning rate "
                f"{recipe.learning_rate:g} and weight decay {recipe.weight_decay:g}"
                f"{'' if recipe.augment else ', without augmentation'}.",
            ],
        }

    def _file_names(self) -> list[str]:
        return FILE_NAMES

    def _plots(self) -> dict[str, "Plot"]:
        from effprobe.report import drawing

        return {"curves": drawing.drawn(self._curves)}

    def _curves(self) -> "Figure":
        from matplotlib.ticker import MaxNLocator

        from effprobe.report import drawing

        curves = drawing.new_figure(f"Learning curves on {self.data}", 4.2)
        frame = self.frame().astype(float)
        panels = {
            "loss": {"train_loss": "training", "test_loss": "test"}
            | ({"attention_loss": "attention transfer"} if self.teacher else {}),
            "accuracy in %": {"train_accuracy": "training", "test_accuracy": "test"},
        }
        for axes, (title, lines) in zip(curves.subplots(1, 2), panels.items(), strict=True):
            for number, (column, label) in enumerate(lines.items()):
                style = drawing.series_style(number) | {"markersize": 4 * (len(frame) <= 40)}
                axes.plot(frame["epoch"], frame[column], label=label, **style)
            axes.set(xlabel="epoch", ylabel=title)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            drawing.add_grid(axes)
        drawing.add_legend(curves, *curves.axes[0].get_legend_handles_labels())
        return curves

    def _template(self) -> tuple[str, Mapping[str, object]]:
        return "train", {
            "run": self,
            "title": f"Training on {self.data}",
            "headline": self._headline(),
            "conclusions": self._conclusions(),
            "warnings": self.notices,
            "epochs": TextTable.of("Epochs", [_cells(each) for each in self.epochs]),
            "facts": tables.run_facts(self),
        }

    def __repr__(self) -> str:
        return f"<effprobe.Training of {self.model}, {self.accuracy:.2f}% accurate>"


def epoch_line(epoch: Epoch, epochs: int) -> str:
    return (
        f"Epoch {epoch.epoch} of {epochs}: loss {epoch.train_loss:.3f}, "
        f"test accuracy {epoch.test_accuracy:.2f}%, {epoch.train_s:.0f} s"
    )


def _cells(epoch: Epoch) -> dict[str, Cell]:
    return {
        "Epoch": figure(epoch.epoch, str),
        "Learning rate": figure(epoch.learning_rate, "{:.2g}".format),
        "Training loss": figure(epoch.train_loss, digits),
        "Attention loss": figure(epoch.attention_loss, digits),
        "Training accuracy": figure(epoch.train_accuracy, "{:.2f}%".format),
        "Test loss": figure(epoch.test_loss, digits),
        "Test accuracy": figure(epoch.test_accuracy, "{:.2f}%".format),
        "Time": figure(epoch.train_s, lambda seconds: f"{digits(seconds)} s"),
    }
