"""Models as ONNX files, exported once and cached."""

import functools
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from effprobe.backends import onnx_wheels
from effprobe.backends.base import inputs_for, own_precision
from effprobe.backends.cache import cache_folder, digest, file_digest
from effprobe.data.choosing import samples_of
from effprobe.errors import ExportFailed, described, show_traceback_if_verbose
from effprobe.models.base import Model
from effprobe.results.target import Precision, Target

PER_CHANNEL_OPSET = 13

_GRAPH = "model.onnx"
_TRACED = "traced"
_CHECKSUM = "checksum"


def opset_for(precision: Precision) -> int:
    """Conv takes bf16 only from 22 on, for which ONNX Runtime lacks other kernels."""
    return 22 if precision == "bf16" else 20


def graph_path(model: Model, target: Target, seed: int) -> Path:
    """Where the graph is. An export's folder is named by a hash of all that affects it."""
    if model.onnx_file and target.precision != "int8":
        return model.onnx_file
    facts = (model.fingerprint(), model.inputs(target.batch), target.precision, seed)
    key = digest(facts, _toolchain())
    return (model.scratch or cache_folder()) / "onnx" / key / _GRAPH


def ensure_exported(model: Model, target: Target, seed: int) -> Path:
    """Export the model, and quantize it for int8, unless a whole copy is there already."""
    path = graph_path(model, target, seed)
    entry = path.parent
    if path == model.onnx_file or _is_whole(entry):
        return path
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix="partial-") as scratch:
        fresh = Path(scratch, "entry")
        fresh.mkdir()
        if target.precision == "int8":
            from effprobe.backends.quantizing import quantize

            exact = ensure_exported(model, target.model_copy(update={"precision": "fp32"}), seed)
            quantize(exact, fresh / _GRAPH, samples_of(model, target.batch, seed + 1))
        else:
            _export(model, target, seed, fresh / _GRAPH)
        (fresh / _CHECKSUM).write_bytes(_checksum(fresh))
        if not _is_whole(entry):  # another run may have been quicker
            shutil.rmtree(entry, ignore_errors=True)
            fresh.rename(entry)
    return path


def _export(model: Model, target: Target, seed: int, path: Path) -> None:
    import torch

    from effprobe.backends import expert_export, residual_export
    from effprobe.backends.tensors import network_for
    from effprobe.models.network import Flat

    network, inputs = network_for(model, target, seed), inputs_for(model, target)
    if isinstance(network.module, torch.jit.ScriptModule):
        raise ExportFailed(
            "torch's exporter takes no TorchScript. Give the module or an ONNX file."
        )
    tensors, opset = (
        tuple(network.tensors(inputs, seed, blank=False)),
        opset_for(own_precision(model) or target.precision),
    )
    varying = tuple(dict.fromkeys(x.varying, torch.export.Dim.DYNAMIC) or None for x in inputs)
    if residual_export.takes(network.module) and not any(varying):
        residual_export.write(network.module, tensors[0], opset, path)
        return
    try:
        program: Any = torch.onnx.export(
            Flat(network, inputs),
            tensors,
            opset_version=opset,
            dynamic_shapes=(varying,) if any(varying) else None,
            custom_translation_table=expert_export.translations(),
            verbose=False,
        )
    except torch.onnx.errors.OnnxExporterError as error:
        show_traceback_if_verbose()
        _trace(model, target, seed, path, described(error.__cause__ or error))
        return
    program.save(path)  # in two files, past 2 GB


def _trace(model: Model, target: Target, seed: int, path: Path, first_cause: str) -> None:
    from effprobe.backends import tracing_export
    from effprobe.backends.tensors import network_for

    # Built afresh, since the first try may have left tensors without values in it.
    network, inputs = network_for(model, target, seed), inputs_for(model, target)
    tensors = network.tensors(inputs, seed, blank=False)
    try:
        tracing_export.write(
            network, inputs, tensors, opset_for(own_precision(model) or target.precision), path
        )
    except Exception as error:
        cause = str(error) if isinstance(error, ExportFailed) else first_cause
        raise ExportFailed(f"It does not export to ONNX: {cause} Use --backend torch.") from error
    path.with_name(_TRACED).touch()


def was_traced(path: Path) -> bool:
    return path.with_name(_TRACED).exists()


@functools.cache
def _toolchain() -> tuple[str, ...]:
    versions = (version(package) for package in ("torch", "onnx", "onnxscript", "onnx-ir"))
    folder = Path(__file__).parent
    code = [*sorted(folder.glob("*export.py")), folder / "quantizing.py"]
    return (*versions, str(onnx_wheels.installed()), *(x.read_text(encoding="utf-8") for x in code))


def _checksum(entry: Path) -> bytes:
    return "".join(map(file_digest, sorted(entry.glob(f"{_GRAPH}*")))).encode()


def _is_whole(entry: Path) -> bool:
    recorded = entry / _CHECKSUM
    exists = recorded.exists() and (entry / _GRAPH).exists()
    return exists and recorded.read_bytes() == _checksum(entry)
