"""Frees an exported program from the device and the float type that it was exported with."""

import io
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

_CUDA_IN_JSON = re.compile(rb'\{"type": "cuda", "index": (?:[0-9]+|null)\}')


def load_on_cpu(path: Path) -> Any:
    """torch.export.load has no map_location, so a copy of the archive gets other devices."""
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        descriptions = (archive.read(x) for x in archive.namelist() if x.endswith(".json"))
        source = _moved_to_cpu(archive) if any(map(_CUDA_IN_JSON.search, descriptions)) else file
        source.seek(0)
        return torch.export.load(source)  # by name, it insists on the suffix


def cast(module: nn.Module, dtype: torch.dtype) -> None:
    """Call it before the weights are cast: their type is the one that its graphs spell out."""
    weight = next((each for each in module.parameters() if each.is_floating_point()), None)
    stored = torch.float32 if weight is None else weight.dtype

    def changed(value: object) -> object:
        if isinstance(value, Tensor) and value.dtype is stored:
            return value.to(dtype)
        return dtype if value is stored else value

    if stored is not dtype:
        _rewrite(module, changed)


def move(module: nn.Module, device: str) -> None:
    def changed(value: object) -> object:
        if isinstance(value, Tensor):
            return value.to(device)
        return torch.device(device) if isinstance(value, torch.device) else value

    if device != "cpu":
        _rewrite(module, changed)


def _rewrite(module: nn.Module, changed: Any) -> None:
    """Changes the literals and constant tensors in its graphs, which `Module.to` passes over."""
    graphs = [each for each in module.modules() if isinstance(each, torch.fx.GraphModule)]
    for each in graphs:
        for node in each.graph.nodes:
            node.args, node.kwargs = tree_map(changed, (node.args, dict(node.kwargs)))
        for part in each.modules():
            vars(part).update({k: changed(x) for k, x in vars(part).items() if torch.is_tensor(x)})
        each.recompile()


def _moved_to_cpu(archive: zipfile.ZipFile) -> io.BytesIO:
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as moved:
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".json"):
                content = _CUDA_IN_JSON.sub(b'{"type": "cpu", "index": null}', content)
            elif content.startswith(b"PK\x03\x04"):  # pickled tensors, such as its example inputs
                saved = io.BytesIO()
                torch.save(torch.load(io.BytesIO(content), "cpu", weights_only=False), saved)
                content = saved.getvalue()
            moved.writestr(name, content)
    return copy
