"""What to time, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass

from effprobe.models.base import Model
from effprobe.results.target import Mode, Target
from effprobe.timing.system import Allocator


@dataclass(frozen=True)
class Case:
    """One model on one target. Spare time goes to undecided `decisive` cases first."""

    model: Model
    target: Target
    decisive: bool = False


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
    rounds_s: float | None = None
    """How long a worker stays with one comparison. None leaves it to the target."""


@dataclass(frozen=True)
class Load:
    """A session in a worker. Modes share one; a model timed against itself has two."""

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
    heats = []
    first = 0
    for comparison in comparisons:
        entries = []
        copies: dict[tuple[Model, Target], int] = {}
        for number, case in enumerate(comparison, start=first):
            key = (case.model, case.target)
            copies[key] = copies.get(key, -1) + 1
            target = case.target.model_copy(update={"mode": "eager"})
            load = Load(case.model, target, copies[key])
            entries.append(Entry(number, load, case.target.mode, case.decisive))
        heats.append(Heat(first, tuple(entries)))
        first += len(entries)
    return heats
