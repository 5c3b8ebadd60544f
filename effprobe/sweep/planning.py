"""Cuts an entry into the pieces that are remembered, and the missing ones into units of work."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from effprobe.backends.base import takes
from effprobe.backends.cache import digest
from effprobe.backends.targets import Request, contradiction
from effprobe.comparison.entrants import Field
from effprobe.models.reference import OnnxModel
from effprobe.models.user_code import FUNCTION
from effprobe.option_files import FILE_KEYWORDS
from effprobe.options import listed
from effprobe.sweep.entries import Entry
from effprobe.sweep.files import Files
from effprobe.sweep.hardware import Hardware
from effprobe.sweep.units import Member, Unit

# They change no measurement.
_NOT_IN_KEYS = ("name", "accuracy", "timeout")
_SHOWN = ("name", "baseline", "original")
_FOR_EACH_MODEL = ("name", "weights")


@dataclass(frozen=True)
class Plan:
    """An entry on one kind of hardware."""

    entry: Entry
    hardware: Hardware
    names: list[str]
    wholes: list[Unit]
    """One for each target of a comparison, or else one for the entry."""

    @property
    def keys(self) -> list[str]:
        return [member.key for whole in self.wholes for member in whole.members]

    @property
    def can_be_remembered(self) -> bool:
        """A verdict is earned again if code, a model hub or a branch has a part in it."""
        entry = self.entry
        others = map(entry.options.get, ("baseline", "original", "preprocess", "metric"))
        named = [str(each) for each in (*entry.models, *others) if each]
        elsewhere = (FUNCTION.fullmatch(x) or x.startswith(("hf:", "timm:", "git:")) for x in named)
        return entry.verb != "vet" or not any(elsewhere)

    def missing(self, done: Container[str]) -> Iterator[Unit]:
        for whole in self.wholes:
            left, step = (
                [x for x in whole.members if x.key not in done],
                self.entry.together,
            )
            for first in range(0, len(left), step):
                yield replace(whole, members=left[first : first + step])


def plans_for(entry: Entry, kinds: list[Hardware], files: Files) -> list[Plan]:
    field = None
    if entry.verb == "compare":
        names, weights = (entry.options.get(key) for key in _FOR_EACH_MODEL)
        field = Field.of(entry.models, names, weights, Path())
    return [
        Plan(
            entry,
            kind,
            field.names if field else [],
            (field and list(_by_target(entry, field, kind, files)))
            or [_as_one(entry, kind, files)],
        )
        for kind in kinds
    ]


def _as_one(entry: Entry, kind: Hardware, files: Files) -> Unit:
    models = entry.models if entry.verb == "guidelines" else files.fingerprint(entry.models)
    # Its report cannot be given other names afterwards.
    names = [Path(str(x)).name for x in (*entry.models, *map(entry.options.get, _SHOWN))]
    key = digest(kind.key, entry.verb, models, _facts(entry.options, files), names)
    options = {name: x for name, x in entry.options.items() if name != "accuracy"}
    return Unit(entry.name, entry.verb, kind, options, None, [Member(key, "", entry.models)])


def _by_target(entry: Entry, field: Field, kind: Hardware, files: Files) -> Iterator[Unit]:
    """Each model is remembered on each target, so that one more of either costs only itself."""
    request = Request.of(entry.options)
    targets = [target for target in request.targets() if not contradiction(target)]
    left_out = (*request.keywords_for(request.targets()[0]), *_FOR_EACH_MODEL, "accuracy")
    shared = {name: x for name, x in entry.options.items() if name not in left_out}
    models = [
        (Member("", source.name, [model], weights or ""), isinstance(source, OnnxModel))
        for source, model, weights in zip(field.sources, entry.models, field.weights, strict=True)
    ]
    backends = {target.backend for target in targets}
    # Whether a card has TF32 is known only where the unit runs.
    plain = [target.model_copy(update={"tf32": None}) for target in targets]
    for target, shown in zip(targets, plain, strict=True) if len(models) > 1 else ():
        able = [member for member, is_file in models if takes(target.backend, is_file=is_file)]
        # A model that no target takes gets a row that says so.
        unable = [
            x for x, is_file in models if not any(takes(b, is_file=is_file) for b in backends)
        ]
        if not able + unable:
            continue
        options, (baseline, *others) = shared | request.keywords_for(target), able + unable
        facts = (kind.key, _facts(options, files), _identity(baseline, files))
        # The name is in the key only to tell a model from its own repeat.
        seen: set[str] = set()
        members = []
        for each in others or [baseline]:
            key = digest(facts, _identity(each, files))
            members.append(replace(each, key=digest(key, each.name) if key in seen else key))
            seen.add(key)
        yield Unit(entry.name, entry.verb, kind, options, baseline, members, shown.label(plain))


def _identity(member: Member, files: Files) -> object:
    return files.fingerprint([*member.models, member.weights])


def _facts(options: dict[str, Any], files: Files) -> object:
    return sorted(
        (name, files.fingerprint(listed(value)) if name in FILE_KEYWORDS else listed(value))
        for name, value in options.items()
        if name not in _NOT_IN_KEYS
    )
