"""int8 through ONNX Runtime's own quantizer, in the way that its makers advise for each network."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnxruntime import quantization

from effprobe.errors import CannotRun
from effprobe.models.inputs import Input
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.variety import varied


def quantize(source: Path, destination: Path, inputs: list[Input], seed: int) -> None:
    """Statically as QDQ if most layers are convolutions, and dynamically if not."""
    file = OnnxFile.read(source)
    if file.precision:
        raise CannotRun(f"The file is in {file.precision} already. Time it without --precision.")
    if file.mostly_convs:
        quantization.quantize_static(
            source,
            destination,
            _Examples(file, inputs, seed),
            per_channel=True,
            reduce_range=True,  # or sums saturate on CPUs without VNNI
            activation_type=quantization.QuantType.QUInt8,
            use_external_data_format=True,
        )
    else:
        # Dynamically quantized convolutions are slower than float ones.
        layers = ["MatMul", "Attention", "LSTM"]
        quantization.quantize_dynamic(source, destination, layers, use_external_data_format=True)
    if OnnxFile.read(destination).precision != "int8":
        raise CannotRun("ONNX Runtime's quantizer found nothing in this model to quantize.")


class _Examples:
    def __init__(self, file: OnnxFile, inputs: list[Input], seed: int) -> None:
        self._feeds: Iterator[dict[str | None, Any]] = (
            {
                stated.name: values.astype(stated.dtype)
                for stated, values in zip(file.inputs, feed, strict=True)
            }
            for feed in varied(inputs, seed + 1).values()
        )

    def get_next(self) -> dict[str | None, Any] | None:
        return next(self._feeds, None)
