"""The options of a vet, from the call and from a TOML file."""

import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict

from effprobe.errors import UsageError
from effprobe.option_files import keywords_from, read_toml, relative_to
from effprobe.options import suggestion


class VetOptions(TypedDict, total=False):
    baseline: object
    original: object
    inputs: object
    classes: int | None
    weights: str | PathLike[str] | None
    trust: bool
    max_latency: str | None
    max_p99: str | None
    min_throughput: str | None
    max_slowdown: str | None
    max_memory: str | None
    max_file_size: str | None
    max_params: str | float | None
    max_flops: str | float | None
    max_memory_access: str | None
    tolerance: str | None
    ignore: str | Sequence[str] | None
    explore: bool
    device: str | None
    backend: str | None
    provider: str | None
    mode: str | None
    precision: str | None
    batch: int | None
    threads: int | None
    channels_last: bool
    tf32: bool
    cudnn_search: bool
    seed: int
    allocator: str
    timeout: str | None
    max_time: str | None


DEFAULTS: dict[str, Any] = dict.fromkeys(VetOptions.__annotations__) | {
    **{"trust": False, "explore": False, "channels_last": False},
    **{"tf32": True, "cudnn_search": True, "seed": 0, "allocator": "pinned"},
}
_PROJECT = "pyproject.toml"


def merged(
    given: Mapping[str, Any], config: str | PathLike[str] | Literal[False] | None
) -> tuple[dict[str, Any], Path | None]:
    """What is given wins over the file. Also returns the file, if it had a say."""
    for name in given.keys() - DEFAULTS.keys():
        raise UsageError(f"vet has no option {name}.{suggestion(name, DEFAULTS)}")
    path = Path(config).expanduser() if config else None if config is False else _nearest_project()
    stored = _stored(path, named=bool(config)) if path else {}
    own = {name: value for name, value in given.items() if value is not None}
    return DEFAULTS | stored | own, path if stored else None


def _nearest_project() -> Path | None:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / _PROJECT).is_file():
            return Path(os.path.relpath(folder / _PROJECT))
        if (folder / ".git").exists():
            break
    return None


def _stored(path: Path, *, named: bool) -> dict[str, Any]:
    table: Any = read_toml(path)
    if path.name == _PROJECT or "tool" in table:
        table = _below(_below(table, "tool"), "effprobe")
        keywords_from(
            {k: x for k, x in table.items() if k.lower() != "vet"}, {}, f"{path}, [tool.effprobe]"
        )
    if {key.lower() for key in table} == {"vet"}:
        table = _below(table, "vet")
    if named and not table:
        raise UsageError(
            f"{path} has no options. Put them at its top, or under [tool.effprobe.vet]."
        )
    return relative_to(path.parent, keywords_from(table, DEFAULTS, str(path)))


def _below(table: Mapping[str, Any], name: str) -> dict[str, Any]:
    found = (x for key, x in table.items() if key.lower() == name and isinstance(x, dict))
    return next(found, {})
