"""Reads a sweep file into entries, each of which becomes one report."""

import glob
import inspect
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from effprobe.errors import UsageError
from effprobe.models.builtin import catalog
from effprobe.option_files import file_in, keywords_from, read_toml, relative_to
from effprobe.options import listed, whole_number
from effprobe.report.loading import load
from effprobe.report.search import Search
from effprobe.report.sweep import ENTRY_NAME, PARTS
from effprobe.verbs.compare import compare
from effprobe.verbs.guidelines import guidelines
from effprobe.verbs.profile import profile
from effprobe.verbs.vet import vet
from effprobe.vet import asking, budgets

MOST_ENTRIES = 1000

VERBS: dict[str, Any] = {
    "compare": compare,
    "profile": profile,
    "guidelines": guidelines,
    "vet": vet,
}

_NOT_IN_A_SWEEP = ("out", "overwrite", "progress")
_MODELS = {"models": None, "candidates": None, "top": None}
_OWN_KEYS = {
    "compare": _MODELS | {"together": None},
    "profile": _MODELS,
    "guidelines": {"guidelines": None},
    "vet": _MODELS,
}
_TOGETHER = 10


@dataclass(frozen=True)
class Entry:
    name: str
    place: str
    """Where it is in the file, for messages."""
    verb: str
    models: list[str]
    """For guidelines, their names."""
    options: dict[str, Any]
    each_hardware: bool
    together: int
    """How many models are timed with their baseline, and saved, at a time."""


def read_sweep(path: Path) -> list[Entry]:
    document = read_toml(path)
    tables = {key: x for key, x in document.items() if _is_table(x)}
    every_key = {name: x for verb in VERBS for name, x in _known(verb).items()}
    shared = keywords_from(
        {k: x for k, x in document.items() if k not in tables}, every_key, str(path)
    )
    written = [found for key, table in tables.items() for found in _tables(key, table, path)]
    written = written or list(_implied(shared, path))
    if len(written) > MOST_ENTRIES:
        raise _too_many(path)
    for key in shared.keys() - {name for verb, _, _, _ in written for name in _known(verb)}:
        raise UsageError(f"{path}: {key.replace('_', '-')} applies to none of the entries.")
    entries: list[Entry] = []
    for verb, name, place, table in written:
        known = _known(verb)
        own = {k: x for k, x in shared.items() if k in known} | keywords_from(table, known, place)
        entries += _entries(verb, name, place, own, path.absolute().parent)
        if len(entries) > MOST_ENTRIES:
            raise _too_many(path)
    for name, count in Counter(entry.name.casefold() for entry in entries).items():
        if count > 1:
            raise UsageError(
                f"{path}: two entries are called {name}. Each needs a folder of its own."
            )
    return entries


def _too_many(path: Path) -> UsageError:
    return UsageError(f"{path} has over {MOST_ENTRIES:,} entries, which is the limit. Split it.")


def _known(verb: str) -> dict[str, object]:
    parameters = inspect.signature(VERBS[verb]).parameters.values()
    named = {x.name: x.default for x in parameters if x.kind is x.KEYWORD_ONLY}
    own = asking.DEFAULTS if verb == "vet" else named
    allowed = {name: x for name, x in own.items() if name not in _NOT_IN_A_SWEEP}
    return allowed | _OWN_KEYS[verb] | {"each_hardware": False}


def _is_table(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_is_table, value)))


def _tables(key: str, value: Any, path: Path) -> Iterator[tuple[str, str, str, Mapping[str, Any]]]:
    """`[compare.NAME]`, `[compare]` or `[[compare]]`: the verb, a name, the place and the keys."""
    keywords_from({key: ""}, dict.fromkeys(VERBS), str(path))
    verb = key.lower()
    if isinstance(value, list):
        for number, table in enumerate(value, start=1):
            place = f"{path}, [[{key}]] number {number}"
            if not isinstance(table, dict):
                raise UsageError(f"{place} is no table.")
            yield verb, f"{verb}-{number}", place, table
        return
    shared = {name: x for name, x in value.items() if not isinstance(x, dict)}
    if len(shared) == len(value):
        yield verb, verb, f"{path}, [{key}]", value
    for name in (name for name in value if name not in shared):
        place = f"{path}, [{key}.{name}]"
        if not re.fullmatch(ENTRY_NAME, name) or name.lower() == PARTS:
            raise UsageError(f"{place}: name it with letters, digits, - and _, and not {PARTS}.")
        yield verb, name, place, shared | value[name]


def _implied(
    shared: Mapping[str, Any], path: Path
) -> Iterator[tuple[str, str, str, Mapping[str, Any]]]:
    """A file with no tables is one comparison, or a vet if it has a budget, and its guidelines."""
    verb = "vet" if shared.keys() & budgets.OPTIONS.keys() else "compare"
    if not shared.keys() & {"models", "candidates", "guidelines"}:
        raise UsageError(
            f"{path} has nothing to run. Give models, or a table such as [compare.NAME]."
        )
    if shared.keys() & {"models", "candidates"}:
        yield verb, verb, str(path), {}
    if "guidelines" in shared:
        yield "guidelines", "guidelines", str(path), {}


def _entries(verb: str, name: str, place: str, own: dict[str, Any], folder: Path) -> list[Entry]:
    each_hardware = own.pop("each_hardware", False)
    together = whole_number(f"{place}: together", own.pop("together", _TOGETHER), 1, 1000)
    if verb == "guidelines":
        names = [str(each) for each in listed(own.pop("guidelines", None))]
        return [Entry(name, place, verb, names, own, each_hardware, together)]
    patterns = [str(each) for each in listed(own.pop("models", None))]
    models = [found for pattern in patterns for found in _matching(pattern, folder, place)]
    models += _candidates(own, folder, place, with_teacher=verb == "compare" and not models)
    if not models:
        raise UsageError(f"{place}: models is missing.")
    own = relative_to(folder, own)
    if verb != "vet":
        return [Entry(name, place, verb, models, own, each_hardware, together)]
    names = [name] if len(models) == 1 else [f"{name}-{n}" for n in range(1, len(models) + 1)]
    own["config"] = False  # the sweep says it all, wherever it runs
    pairs = zip(names, models, strict=True)
    return [Entry(x, place, verb, [model], own, each_hardware, together) for x, model in pairs]


def _matching(model: str, folder: Path, place: str) -> list[str]:
    before, file, after = file_in(model, folder)
    if file or "*" not in model:
        return [f"{before}{file}{after}" if file else model]
    pattern = str(Path(model.replace("\\", "/")).expanduser())
    if not (found := sorted(glob.glob(pattern, root_dir=folder, recursive=True))):  # noqa: PTH207
        raise UsageError(f"{place}: in models, no file matches {model}.")
    return [str(folder / each) for each in found]


def _candidates(own: dict[str, Any], folder: Path, place: str, *, with_teacher: bool) -> list[str]:
    """Those of a search, best first. They bring their classes and their size."""
    given, top = own.pop("candidates", None), own.pop("top", None)
    if given is None:
        if top is not None:
            raise UsageError(f"{place}: top goes with candidates.")
        return []
    path = folder / Path(str(given).replace("\\", "/")).expanduser()
    try:
        search = load(path.parent if path.suffix == ".csv" else path)
    except UsageError as error:
        raise UsageError(f"{place}: candidates: {error}") from None
    if not isinstance(search, Search):
        raise UsageError(f"{place}: candidates takes the folder of a blockswap result.")
    if not catalog.find(search.backbone):  # or a result could name code to run
        raise UsageError(f"{place}: candidates: {path} names no built-in backbone.")
    own.setdefault("classes", search.classes)
    own.setdefault("inputs", f"1x3x{search.size}x{search.size}")
    count = None if top is None else whole_number(f"{place}: top", top, 1, 10**6)
    return [
        search.model_of(x) for x in [*[search.teacher] * with_teacher, *search.candidates[:count]]
    ]
