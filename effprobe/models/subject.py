"""A user's model with its inputs, in the form that the timing engine takes."""

import contextlib
import functools
import hashlib
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effprobe.errors import UsageError
from effprobe.models.inputs import Input
from effprobe.models.reference import OnnxModel, TorchModel
from effprobe.models.settling import Settled

if TYPE_CHECKING:
    from effprobe.data.dataset import Dataset, DataSource
    from effprobe.models.network import Network


@dataclass(frozen=True)
class Subject:
    """Staging fills in the fields from `settled` on."""

    name: str
    size: int
    """Which of the run's input sizes it takes. With the name, this tells it from the others."""
    source: TorchModel | OnnxModel = field(compare=False)
    given: object = field(compare=False)
    folder: Path = field(compare=False)
    """Lasts for the run."""
    data: "DataSource | None" = field(default=None, compare=False)
    as_written: bool = field(default=False, compare=False)
    """It must match a file, so its fresh BatchNorms get no statistics."""
    settled: dict[int | None, Settled | str] = field(default_factory=dict, compare=False)
    """By the batch that was asked for: its inputs, or why it cannot have them."""
    dataset: "Dataset | None" = field(default=None, compare=False)
    statistics: dict[str, Any] = field(default_factory=dict, compare=False)
    stored_precision: str | None = field(default=None, compare=False)
    """That of a model which is quantized already, or that runs in half precision as it is."""
    keeps_precision: bool = field(default=True, compare=False)
    """No precision was asked for, so a module in half precision runs as it is."""
    needs_gpu: bool = field(default=False, compare=False)
    """It is a file for which the CPU lacks a kernel."""
    drawn_by_code: bool = field(default=False, compare=False)
    """Its factory gives other weights for another seed."""
    kept_weights: Path | None = field(default=None, compare=False)
    """Where no seed repeats the factory's weights: those that every worker uses."""

    @property
    def onnx_file(self) -> Path | None:
        return self.source.path if isinstance(self.source, OnnxModel) else None

    @property
    def scratch(self) -> Path | None:
        """The user's code, files and hub configurations can change unseen between runs."""
        return None if self._recipe() else self.folder

    @property
    def random_weights(self) -> bool:
        return self.drawn_by_code or bool(getattr(self.source, "recipe", None))

    @property
    def weights(self) -> str:
        """Where they come from, as reports say it."""
        if self.random_weights:
            return "random weights"
        if isinstance(self.source, OnnxModel):
            return "its own weights"
        if self.source.weights:
            return f"the weights in {self.source.weights.name}"
        return "pretrained weights" if self.source.pretrained else "its own weights"

    def network(self, seed: int) -> "Network":
        from effprobe.models.calibration import set_statistics

        network = self.built(seed).fed(self.given, None)[0]
        set_statistics(network.module, self.statistics)
        return network

    def built(self, seed: int) -> "Network":
        """Before it has its inputs and its BatchNorms' statistics."""
        import torch

        from effprobe.models.calibration import vary_constant_weights

        assert isinstance(self.source, TorchModel)
        network = self.source.build(seed)
        if any(each.is_meta for each in network.module.parameters()):
            raise UsageError(f"{self.name} is on the meta device. Timing needs real weights.")
        with contextlib.suppress(NotImplementedError):  # an exported program has no modes
            network.module.eval()
        if self.source.recipe:
            vary_constant_weights(network.module, seed)
        if self.kept_weights:
            network.module.load_state_dict(torch.load(self.kept_weights, weights_only=True))
        if network.code:  # its `forward` may import more
            network.code.activate()
        return network

    def inputs(self, batch: int) -> list[Input]:
        fitting = (x for x in self.settled.values() if isinstance(x, Settled) and x.batch == batch)
        return next(fitting).inputs

    def inputs_at_any_batch(self) -> list[Input]:
        return next((x.inputs for x in self.settled.values() if isinstance(x, Settled)), [])

    def fingerprint(self) -> str:
        if recipe := self._recipe():
            library = getattr(self.source, "library", None)
            return f"{recipe} {library and version(library)} {own_code()}"
        return f"{self.name} {self.size}"

    def _recipe(self) -> str | None:
        source = self.source
        stable = isinstance(source, TorchModel) and source.library != "transformers"
        if getattr(getattr(source, "architecture", None), "blocks", None):
            return None  # there are too many to keep, and they export in a moment
        described = all(x.values is None for x in self.inputs_at_any_batch())
        return getattr(source, "recipe", None) if stable and described else None


@functools.cache
def own_code() -> str:
    """All that builds a model or makes up its inputs."""
    package = Path(__file__).parents[1]
    files = [*sorted((package / "models").rglob("*.py")), package / "data/generated.py"]
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()
