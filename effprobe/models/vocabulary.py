"""Finds the embedding table that each integer input looks up, so that made-up ids can span it."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from effprobe.models.inputs import Input

if TYPE_CHECKING:
    from effprobe.models.network import Network
    from effprobe.models.onnx_file import OnnxFile

# They hand the values of their first input on, or for a table, its rows.
_PASSING = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "DequantizeLinear"}
# The positions of the ids and of the table among an operator's inputs.
_LOOKUPS = {
    "Gather": (1, 0),
    "GatherBlockQuantized": (1, 0),
    "EmbedLayerNormalization": (0, 2),
    "QEmbedLayerNormalization": (0, 2),
}


def onnx_vocabularies(file: "OnnxFile") -> dict[int, int]:
    """By the input's position."""
    rows = {each.name: each.dims[0] for each in file.model.graph.initializer if each.dims}
    positions = {each.name: place for place, each in enumerate(file.inputs) if each.integral}
    found: dict[int, int] = {}
    for node in file.nodes() if positions else ():
        if node.op_type in _PASSING and node.input[0] in positions:
            positions[node.output[0]] = positions[node.input[0]]
        elif node.op_type in ("Cast", "Identity", "DequantizeLinear") and node.input[0] in rows:
            rows[node.output[0]] = rows[node.input[0]]
        elif node.op_type in _LOOKUPS and not any(x.name == "axis" and x.i for x in node.attribute):
            ids, table = (node.input[place] for place in _LOOKUPS[node.op_type])
            if ids in positions and table in rows:
                found[positions[ids]] = min(rows[table], found.get(positions[ids], rows[table]))
    return found


def torch_vocabularies(network: "Network", inputs: Sequence[Input], seed: int) -> dict[int, int]:
    """By the input's position, from one call."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    if not any(each.integral and each.vocabulary is None for each in inputs):
        return {}
    tensors = network.tensors(list(inputs), seed, blank=False)
    positions = {x.untyped_storage().data_ptr(): place for place, x in enumerate(tensors)}
    found: dict[int, int] = {}

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            if func.__name__.lstrip("_").startswith("embedding"):
                table, ids = args[:2]
                if (place := positions.get(ids.untyped_storage().data_ptr())) is not None:
                    found[place] = min(len(table), found.get(place, len(table)))
            return func(*args, **(kwargs or {}))

    args, kwargs = network.pack(list(inputs), tensors)
    # If it fails, counting will say what is wrong with the input.
    with contextlib.suppress(Exception), torch.no_grad(), Watcher():  # type: ignore[no-untyped-call]
        network.module(*args, **kwargs)
    return found
