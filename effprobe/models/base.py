"""What the timing engine needs of a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from effprobe.data.dataset import Dataset
    from effprobe.models.inputs import Input
    from effprobe.models.network import Network


class Model(Protocol):
    """A hashable, picklable description of a network. Only workers build it."""

    @property
    def onnx_file(self) -> Path | None:
        """The file that it is, if it is no PyTorch model."""

    @property
    def scratch(self) -> Path | None:
        """Where its exports go, if `fingerprint` cannot tell when they are out of date."""

    @property
    def dataset(self) -> "Dataset | None":
        """The user's samples, if there are any."""

    def network(self, seed: int) -> "Network":
        """A new module on the CPU, in eval mode, with weights that follow from the seed."""

    def inputs(self, batch: int) -> list["Input"]: ...

    def fingerprint(self) -> str:
        """Text that changes whenever `network` would build something else from the same seed."""
