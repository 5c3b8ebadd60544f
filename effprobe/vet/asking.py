"""The options of a vet, from the call and from a TOML file."""

import os
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypedDict

from effprobe.errors import UsageError
from effprobe.models import git
from effprobe.models.builtin import catalog
from effprobe.models.files import FileKind, file_named, kind_of
from effprobe.models.user_code import FUNCTION
from effprobe.option_files import keywords_from, read_toml, relative_to
from effprobe.options import listed, suggestion


class VetOptions(TypedDict, total=False):
    baseline: object
    original: object
    inputs: object
    classes: int | None
    weights: str | PathLike[str] | None
    trust: bool
    data: str | PathLike[str] | None
    preprocess: str | PathLike[str] | None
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
    min_agreement: str | None
    max_drop: str | None
    metric: str | None
    output_kind: str | Sequence[str] | None
    show_samples: bool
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
    **{"trust": False, "explore": False, "show_samples": False, "channels_last": False},
    **{"tf32": True, "cudnn_search": True, "seed": 0, "allocator": "pinned"},
}
_PROJECT = "pyproject.toml"
_HEADING = ["tool", "effprobe", "vet"]
_MAY_NAME_CODE = ("baseline", "original", "weights", "preprocess", "metric")
_FILES_WITH_CODE = (FileKind.PICKLE, FileKind.EXPORTED, FileKind.TORCHSCRIPT)


def merged(
    model: object, given: Mapping[str, Any], config: str | PathLike[str] | Literal[False] | None
) -> tuple[dict[str, Any], Path | None]:
    """What is given wins over the file. Also returns the file, if it had a say."""
    for name in given.keys() - DEFAULTS.keys():
        raise UsageError(f"vet has no option {name}.{suggestion(name, DEFAULTS)}")
    path = Path(config).expanduser() if config else None if config is False else _nearest_project()
    stored = _stored(path, named=bool(config)) if path else {}
    own = {name: value for name, value in given.items() if value is not None}
    if path and not config:
        stored = {name: x for name, x in stored.items() if name not in (*own, "trust")}
        _refuse_code(stored, path, model, trusted=bool(own.get("trust")))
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
    if path.name == _PROJECT or "tool" in map(str.lower, table):
        _refuse_stray_options(table, [], path)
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


def _refuse_stray_options(table: Mapping[str, Any], heading: list[str], path: Path) -> None:
    """Under a mistyped heading, they would be taken for another tool's."""
    place = f"under [{'.'.join(heading)}]" if heading else "at the top"
    words = [word.strip().lower() for word in heading]
    if words == _HEADING[:2] and heading == [word.strip() for word in heading]:
        return
    like_our_name = any(suggestion(word, ["effprobe"], cutoff=0.75) for word in words)
    is_ours = like_our_name and "vet" in words
    may_be_ours = like_our_name or "vet" in words or not heading
    for key, value in table.items():
        if isinstance(value, dict):
            if len(heading) < len(_HEADING):
                _refuse_stray_options(value, [*heading, key], path)
        elif is_ours or (may_be_ours and _is_option(key)):
            raise UsageError(f"{path} has {key} {place}. Put it under [tool.effprobe.vet].")


def _is_option(key: str) -> bool:
    return key.strip().lower().replace("-", "_") in {*DEFAULTS, "input"}


def _refuse_code(options: Mapping[str, Any], path: Path, model: object, *, trusted: bool) -> None:
    """Nobody named this file, so nothing that it names may run."""
    for name in _MAY_NAME_CODE:
        for text in (str(each).strip() for each in listed(options.get(name))):
            # A commit stands for the model as it is there.
            named = str(model) if text.lower().startswith(git.PREFIX) else text
            if _can_run_code(named.strip(), trusted=trusted):
                raise UsageError(
                    f"{path} names code to run, in {name}. If you trust it, add --config {path}."
                )


def _can_run_code(text: str, *, trusted: bool) -> bool:
    """The user's --trust is for what they named themselves."""
    zoo = text.partition(":")[0].lower()
    if file := file_named(text):
        return trusted and kind_of(file) in _FILES_WITH_CODE
    if zoo == "hf" or os.path.isdir(text):  # noqa: PTH112
        return trusted
    is_known = zoo in ("timm", "torchvision") or catalog.find(text)
    return bool(FUNCTION.fullmatch(text)) and not is_known


def _below(table: Mapping[str, Any], name: str) -> dict[str, Any]:
    found = [x for key, x in table.items() if key.lower() == name]
    if len(found) > 1 or not all(isinstance(each, dict) for each in found):
        raise UsageError(f"A TOML file needs one table called {name}, as in [tool.effprobe.vet].")
    return next(iter(found), {})
