"""A user's model with its inputs, in the form that the timing engine takes."""

import contextlib
import functools
import hashlib
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from effprobe.errors import UsageError
from effprobe.models.inputs import Input, given_inputs
from effprobe.models.reference import OnnxModel, TorchModel
from effprobe.models.settling import Settled, settle

if TYPE_CHECKING:
    from effprobe.models.network import Network

# BatchNorm after global pooling needs several examples.
_CALIBRATION_BATCH = 4


@dataclass(frozen=True)
class Subject:
    name: str
    size: int
    """Which of the run's input sizes it takes. With the name, this tells it from the others."""
    source: TorchModel | OnnxModel = field(compare=False)
    given: object = field(compare=False)
    folder: Path = field(compare=False)
    """Lasts for the run."""
    settled: dict[int | None, Settled | str] = field(default_factory=dict, compare=False)
    """By the batch that was asked for: its inputs, or why it cannot have them."""
    statistics: dict[str, Any] = field(default_factory=dict, compare=False)
    stored_precision: str | None = field(default=None, compare=False)
    """That of a model which is quantized already, or of an ONNX file that is not in fp32."""

    @property
    def onnx_file(self) -> Path | None:
        return self.source.path if isinstance(self.source, OnnxModel) else None

    @property
    def scratch(self) -> Path | None:
        """The user's code, files and hub configurations can change unseen between runs."""
        return None if self._recipe() else self.folder

    def network(self, seed: int) -> "Network":
        from effprobe.models.calibration import set_statistics

        network = self._built(seed).fed(self.given, None)[0]
        set_statistics(network.module, self.statistics)
        return network

    def inputs(self, batch: int) -> list[Input]:
        fitting = (x for x in self.settled.values() if isinstance(x, Settled) and x.batch == batch)
        return next(fitting).inputs

    def fingerprint(self) -> str:
        if recipe := self._recipe():
            library = getattr(self.source, "library", None)
            return f"{recipe} {library and version(library)} {own_code()}"
        return f"{self.name} {self.size}"

    def staged(self, batches: list[int | None], seed: int) -> "Subject":
        """With its inputs settled and its BatchNorms calibrated. It builds the model."""
        if self.onnx_file:
            from effprobe.models.onnx_file import OnnxFile

            file = OnnxFile.read(self.onnx_file)
            at = functools.partial(settle, file.inputs, given_inputs(self.given))
            return replace(self, settled=_at_each(batches, at), stored_precision=file.precision)
        from effprobe.models.calibration import measure_statistics

        built = self._built(seed)
        settled = _at_each(batches, lambda batch: built.fed(self.given, batch)[1])
        statistics = {}
        with contextlib.suppress(Exception):  # then timing says what is wrong with the input
            network, several = built.fed(self.given, _CALIBRATION_BATCH)
            statistics = measure_statistics(network, several.inputs, seed)
        quantized = any(".quantized." in type(x).__module__ for x in built.module.modules())
        precision = "int8" if quantized else None
        return replace(self, settled=settled, statistics=statistics, stored_precision=precision)

    def _built(self, seed: int) -> "Network":
        from effprobe.models.calibration import vary_constant_weights

        assert isinstance(self.source, TorchModel)
        network = self.source.build(seed)
        if any(each.is_meta for each in network.module.parameters()):
            raise UsageError(f"{self.name} is on the meta device. Timing needs real weights.")
        with contextlib.suppress(NotImplementedError):  # an exported program has no modes
            network.module.eval()
        if self.source.recipe:
            vary_constant_weights(network.module, seed)
        return network

    def _recipe(self) -> str | None:
        source = self.source
        stable = isinstance(source, TorchModel) and source.library != "transformers"
        if getattr(getattr(source, "architecture", None), "blocks", None):
            return None  # there are too many to keep, and they export in a moment
        described = all(x.values is None for x in self.inputs_at_any_batch())
        return getattr(source, "recipe", None) if stable and described else None

    def inputs_at_any_batch(self) -> list[Input]:
        return next((x.inputs for x in self.settled.values() if isinstance(x, Settled)), [])


def _at_each(batches: list[int | None], settle_at: Any) -> dict[int | None, Settled | str]:
    settle_at(None)  # what is wrong at every batch is the user's to mend
    found: dict[int | None, Settled | str] = {}
    for batch in batches:
        try:
            found[batch] = settle_at(batch)
        except UsageError as error:
            found[batch] = str(error)
    return found


@functools.cache
def own_code() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in files)).hexdigest()
