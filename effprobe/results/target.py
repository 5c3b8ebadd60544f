"""Where and how a model runs."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

Mode = Literal["eager", "graph", "compile"]
Precision = Literal["fp32", "fp16", "bf16", "int8"]

# Quantizing starts from fp32, and leaves the inputs so.
DTYPE_NAMES: dict[Precision, str] = {
    "fp32": "float32",
    "fp16": "float16",
    "bf16": "bfloat16",
    "int8": "float32",
}


class Record(BaseModel):
    """An immutable value that can be saved as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Target(Record):
    """Everything besides the model that decides a latency.

    `tf32` and `cudnn_search` are None off CUDA, where they mean nothing.
    """

    backend: str = "torch"
    device: str = "cpu"
    mode: Mode = "eager"
    precision: Precision = "fp32"
    batch: int = 1
    threads: int = 1
    channels_last: bool = False
    tf32: bool | None = None
    cudnn_search: bool | None = None
    provider: str | None = None
    """An execution provider of ONNX Runtime, in place of the device's own."""
    transfers: bool = False
    """A call includes copying the inputs to the GPU, and the outputs back."""

    @property
    def on_cuda(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def on_several_cores(self) -> bool:
        return self.threads > 1 and not self.on_cuda

    @property
    def device_index(self) -> int:
        return int(self.device.partition(":")[2] or 0)

    def words(self) -> list[str]:
        return [
            " ".join(
                filter(None, [self.backend, self.provider, "channels-last" * self.channels_last])
            ),
            self.device + " with transfers" * self.transfers,
            self.mode,
            "fp32 with TF32" if self.tf32 and self.precision == "fp32" else self.precision,
            f"batch {self.batch}",
            f"{self.threads} thread{'s' if self.threads > 1 else ''}",
        ]

    def label(self, among: Sequence["Target"]) -> str:
        """The backend, and whatever else tells this target from the others."""
        backend, *rest = self.words()
        shared = shared_words(among)
        return " ".join([backend, *(word for word in rest if word not in shared)])


def shared_words(targets: Sequence[Target]) -> list[str]:
    """What all the targets have in common, the backend apart."""
    columns = zip(*(target.words()[1:] for target in targets), strict=True)
    return [column[0] for column in columns if len(set(column)) == 1]
