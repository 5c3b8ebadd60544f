"""What to time, and for how long."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self, cast, get_args

from effprobe.models.base import Model
from effprobe.options import MAX_SEED, choices, seconds, whole_number
from effprobe.results.records import Replicate
from effprobe.results.target import Mode, Target
from effprobe.system import Allocator

_COMPILE_TIMEOUT_S = 900.0


@dataclass(frozen=True)
class Case:
    """One model on one target."""

    model: Model
    target: Target
    decisive: bool = False
    """An answer rests on it. It has first call on spare time, and is undecided until it is also
    clear whether its FLOPs explain its ratio."""
    is_open: Callable[[Sequence[Replicate]], bool] | None = None
    """Says whether it needs more workers, in place of its ratio's verdict."""


Comparison = Sequence[Case]
"""Cases timed in the same rounds. The first is the baseline."""


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    allocator: Allocator = "pinned"
    timeout_s: float = 120.0
    """The longest that one load or one visit may take."""
    max_time_s: float | None = None
    """Undecided cases get more workers until the timing has taken this long."""
    calls: int = 0
    """The fewest timed calls that a case gets, however long they take."""
    whole_models: bool = False
    """Visits are longer, so that there are calls enough for a p90. No rewrites are recorded."""

    @classmethod
    def parse(cls, *, seed: object, allocator: object, timeout: object, max_time: object) -> Self:
        (known,) = choices("--allocator", str(allocator), get_args(Allocator))
        return cls(
            seed=whole_number("--seed", seed, 0, MAX_SEED),
            allocator=cast(Allocator, known),
            timeout_s=cls.timeout_s if timeout is None else seconds("--timeout", timeout),
            max_time_s=None if max_time is None else seconds("--max-time", max_time),
        )

    def for_compiling(self) -> Self:
        usual = self.timeout_s == Settings.timeout_s
        return replace(self, timeout_s=_COMPILE_TIMEOUT_S) if usual else self

    def as_options(self) -> dict[str, object]:
        """What differs from the defaults, under the command line's names."""
        return {
            "seed": self.seed or None,
            "allocator": None if self.allocator == Settings.allocator else self.allocator,
            "timeout": None if self.timeout_s == Settings.timeout_s else f"{self.timeout_s:g}s",
            "max_time": self.max_time_s and f"{self.max_time_s:g}s",
        }


@dataclass(frozen=True)
class Load:
    """A session in a worker. Eager cases share a graph one; a model against itself has two."""

    model: Model
    target: Target
    copy: int = 0


@dataclass(frozen=True)
class Entry:
    """A case with a number that is unique in the run."""

    number: int
    load: Load
    mode: Mode
    decisive: bool


@dataclass(frozen=True)
class Heat:
    """The entries of one comparison that share rounds, with its baseline unless that failed."""

    baseline: int
    entries: tuple[Entry, ...]

    @property
    def loads(self) -> frozenset[Load]:
        return frozenset(entry.load for entry in self.entries)


def number_entries(comparisons: Sequence[Comparison]) -> list[Heat]:
    """One heat with all the entries of each comparison."""
    asked = {(case.model, case.target) for comparison in comparisons for case in comparison}
    heats = []
    first = 0
    for comparison in comparisons:
        entries = []
        copies: dict[tuple[Model, Target], int] = {}
        for number, case in enumerate(comparison, start=first):
            key = (case.model, case.target)
            copies[key] = copies.get(key, -1) + 1
            replayed = case.target.model_copy(update={"mode": "graph"})
            target = replayed if (case.model, replayed) in asked else case.target
            load = Load(case.model, target, copies[key])
            entries.append(Entry(number, load, case.target.mode, case.decisive))
        heats.append(Heat(first, tuple(entries)))
        first += len(entries)
    return heats
