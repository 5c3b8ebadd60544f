"""A unit of work: one call of a verb, on whichever machine gets it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from effprobe.errors import EffprobeError, show_traceback_if_verbose
from effprobe.option_files import FILE_KEYWORDS
from effprobe.results.privacy import anonymous
from effprobe.sweep.entries import VERBS
from effprobe.sweep.hardware import Hardware
from effprobe.sweep.parts import Part


@dataclass(frozen=True)
class Member:
    """What is remembered under one key: a model beside its baseline, or a whole entry."""

    key: str
    name: str
    models: list[str]
    weights: str = ""


@dataclass(frozen=True)
class Failed:
    keys: list[str]
    detail: str


@dataclass(frozen=True)
class Unit:
    entry: str
    verb: str
    hardware: Hardware
    options: dict[str, Any]
    baseline: Member | None
    members: list[Member]
    target: str = ""

    @property
    def keys(self) -> list[str]:
        return [member.key for member in self.members]

    @property
    def is_baseline_alone(self) -> bool:
        """No other model can use the target, so the baseline is the member too."""
        return bool(self.baseline and self.members[0].name == self.baseline.name)

    def __str__(self) -> str:
        count = len(self.members)
        what = f"{count} model{'s' * (count > 1)} on {self.target}" if self.baseline else self.verb
        return f"{self.entry}: {what}"

    def with_files(self, moved: Callable[[str], str]) -> "Unit":
        """With each text that may name a file changed."""

        def value(given: Any) -> Any:
            return [*map(value, given)] if isinstance(given, list) else moved(str(given))

        def member(own: Member) -> Member:
            models = own.models if self.verb == "guidelines" else value(own.models)
            return replace(own, models=models, weights=value(own.weights))

        return replace(
            self,
            options={k: value(x) if k in FILE_KEYWORDS else x for k, x in self.options.items()},
            baseline=self.baseline and member(self.baseline),
            members=[member(each) for each in self.members],
        )


def perform(unit: Unit, *, progress: bool, node: str | None = None) -> Iterator[Part | Failed]:
    """If some models stop the others, they are timed one by one."""
    cast = unit.members
    if unit.baseline and not unit.is_baseline_alone:
        cast = [unit.baseline, *cast]
    own = (
        {"name": [x.name for x in cast], "weights": [x.weights for x in cast]}
        if unit.baseline
        else {}
    )
    try:
        models = (model for each in cast for model in each.models)
        result = VERBS[unit.verb](*models, **unit.options, **own, progress=progress)
    except EffprobeError as error:
        show_traceback_if_verbose()
        if len(unit.members) == 1:
            yield Failed(unit.keys, anonymous(str(error)))
        for member in unit.members if len(unit.members) > 1 else ():
            yield from perform(replace(unit, members=[member]), progress=progress, node=node)
        return
    fallen = (
        x for x in result.rows if unit.baseline and x.failure and x.name == unit.baseline.name
    )
    if row := next(fallen, None):  # the others' ratios would be to another model
        yield Failed(unit.keys, f"The baseline could not be timed: {row.failure.detail}")
    else:
        yield Part(names={x.key: x.name for x in unit.members}, node=node, result=result)
