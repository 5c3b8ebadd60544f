"""int8 through ONNX Runtime's own quantizer, in the way that its makers advise for each network."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx.version_converter import convert_version
from onnxruntime import quantization

from effprobe.backends.export import PER_CHANNEL_OPSET
from effprobe.data.samples import Samples
from effprobe.errors import CannotRun
from effprobe.models.onnx_file import OnnxFile

_MAX_CALIBRATION_CALLS = 128


def quantize(source: Path, destination: Path, samples: Samples) -> None:
    """Statically as QDQ if most layers are convolutions, and dynamically if not."""
    file = OnnxFile.read(source)
    if file.precision:
        raise CannotRun(f"The file is in {file.precision} already. Time it without --precision.")
    # The quantizer writes and removes files beside its source, so it gets a copy.
    with tempfile.TemporaryDirectory() as scratch:
        file.copy_to(copy := Path(scratch, source.name))
        _quantize(file, copy, destination, samples)
    if OnnxFile.read(destination).precision != "int8":
        raise CannotRun("ONNX Runtime's quantizer found nothing in this model to quantize.")


def _quantize(file: OnnxFile, source: Path, destination: Path, samples: Samples) -> None:
    if file.mostly_convs:
        _raise_opset(file, source)
        quantization.quantize_static(
            source,
            destination,
            _Examples(file, samples),
            per_channel=True,
            reduce_range=True,  # or sums saturate on CPUs without VNNI
            activation_type=quantization.QuantType.QUInt8,
            use_external_data_format=True,
        )
    else:
        # Dynamically quantized convolutions are slower than float ones.
        layers = ["MatMul", "Attention", "LSTM"]
        quantization.quantize_dynamic(
            source,
            destination,
            layers,
            use_external_data_format=True,
            extra_options={"EnableSubgraph": True},
        )


def _raise_opset(file: OnnxFile, copy: Path) -> None:
    """The quantizer gives each channel a scale without seeing to the opset that this takes."""
    if file.opset < PER_CHANNEL_OPSET:
        model = onnx.load(copy, "protobuf", load_external_data=False)
        copy.write_bytes(convert_version(model, PER_CHANNEL_OPSET).SerializeToString())


class _Examples:
    def __init__(self, file: OnnxFile, samples: Samples) -> None:
        if samples.real:  # these are a fair choice, even from a file that is sorted by class
            calls = (samples.for_call(position) for position in range(3 * len(samples)))
        else:
            calls = (batch.arrays for batch in samples.batches())
        self._feeds: Iterator[dict[str | None, Any]] = (
            {
                x.name: values.astype(str if x.is_text else x.dtype)
                for x, values in zip(file.inputs, call, strict=True)
            }
            for call in itertools.islice(calls, _MAX_CALIBRATION_CALLS)
        )

    def get_next(self) -> dict[str | None, Any] | None:
        return next(self._feeds, None)
