"""Whole models that PyTorch saved. Loading any of them can run code."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_unflatten

from effprobe.errors import UsageError, described
from effprobe.models import exported
from effprobe.models.files import FileKind
from effprobe.models.inputs import Input
from effprobe.models.network import Network
from effprobe.models.weights import safely_loaded


def from_file(path: Path, kind: FileKind, *, trust: bool) -> Network:
    if kind is FileKind.SAFETENSORS or (
        kind is FileKind.PICKLE and safely_loaded(path) is not None
    ):
        raise _no_architecture(path)
    if not trust:
        raise UsageError(
            f"{path} is {kind.value}, and loading it can run code. "
            "Add --trust if you trust the file, or use an ONNX export."
        )
    try:
        if kind is FileKind.EXPORTED:
            return exported_network(exported.load_on_cpu(path))
        with path.open("rb") as file:
            if kind is FileKind.TORCHSCRIPT:
                return Network(torch.jit.load(file, map_location="cpu"))
            loaded = torch.load(file, map_location="cpu", weights_only=False)
    except Exception as error:
        raise UsageError(
            f"Cannot load {path}: {described(error)} Install what it needs, or save it again."
        ) from error
    candidates = loaded.values() if isinstance(loaded, dict) else [loaded]
    for candidate in candidates:
        if isinstance(candidate, nn.Module):
            from effprobe.models.sources.live import stating_inputs

            return stating_inputs(candidate)
    raise _no_architecture(path)


def exported_network(program: Any) -> Network:
    placeholders = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    leaves = []
    for spec in program.graph_signature.input_specs:
        if spec.kind.name != "USER_INPUT":
            continue
        example = placeholders[spec.arg.name].meta["val"]
        if isinstance(example, Tensor):
            shape = tuple(size if type(size) is int else str(size) for size in example.shape)
            dtype = str(example.dtype).removeprefix("torch.")
            example = Input(spec.arg.name, shape, dtype, fixed=True)
        leaves.append(example)
    return Network(program.module(), tree_unflatten(leaves, program.call_spec.in_spec))


def _no_architecture(path: Path) -> UsageError:
    return UsageError(
        f"{path} holds weights but no architecture. Name the model and add the file, as in: "
        f"model.py:factory --weights {path}"
    )
