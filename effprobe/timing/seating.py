"""Decides which models a worker holds in memory at the same time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from effprobe.results.records import Cost
from effprobe.timing.plan import Entry, Heat, Load

# Grouped convs on CUDA took up to 6 times their operands in buffers and workspace.
_BUFFERS_PER_OPERATOR = 7
# The weights themselves, a packed copy, and the file that they came from.
_COPIES_OF_WEIGHTS = 3
_SESSION_BYTES = 64 * 2**20
_SHARE_OF_FREE_MEMORY = 0.7
# Enough to keep a large host's cores busy while CUDA sessions start side by side.
_MOST_CUDA_LOADS = 32

# What one more CUDA worker takes before it loads anything.
_CONTEXT_BYTES = 2**30
_HOST_BYTES_PER_CUDA_WORKER = 4 * 2**30


@dataclass(frozen=True)
class Sitting:
    """Heats whose models are loaded together, and freed together."""

    heats: tuple[Heat, ...]
    careful: bool = False
    """A retry, with as little loaded as can be and one thing at a time, to find who is to blame."""


@dataclass(frozen=True)
class Room:
    """The free memory of each device, and what each load is expected to take of it."""

    free_bytes: Mapping[str, int]
    costs: Mapping[Load, Cost]

    def holds(self, loads: Iterable[Load]) -> bool:
        needed: Counter[str] = Counter()
        for load in loads:
            cost = self.costs[load]
            needed[load.target.device] += (
                _SESSION_BYTES
                + _COPIES_OF_WEIGHTS * cost.weight_bytes
                + _BUFFERS_PER_OPERATOR * cost.largest_operator_bytes
            )
        return all(
            size <= _SHARE_OF_FREE_MEMORY * self.free_bytes[device]
            for device, size in needed.items()
        )

    def shared_by(self, workers: int) -> "Room":
        """One worker's part."""
        contexts = (workers - 1) * _CONTEXT_BYTES
        parts = {device: (free - contexts) // workers for device, free in self.free_bytes.items()}
        return Room(parts, self.costs)


def crew_size(heats: Sequence[Heat], room: Room, cpus: int, free_host_bytes: int) -> int:
    """How many workers may load at once. They still time one at a time.

    On CUDA, loading takes far longer than timing, and most of it is cuDNN's heuristics, which keep
    one core of a process busy. On the CPU, replicates are worth more spread over the whole run.
    """
    pairs = [sitting.heats[0].loads for sitting in seat_carefully(heats)]
    if not all(load.target.on_cuda for pair in pairs for load in pair):
        return 1
    most = min(cpus // 2, free_host_bytes // _HOST_BYTES_PER_CUDA_WORKER)
    fitting = (n for n in (6, 3, 2) if n <= most and all(map(room.shared_by(n).holds, pairs)))
    return next(fitting, 1)


def seat(heats: Sequence[Heat], room: Room) -> list[Sitting]:
    """Split the heats that do not fit, and load together those that gain by it."""
    by_loads: dict[frozenset[Load], list[Heat]] = defaultdict(list)
    for heat in heats:
        for part in _split(heat, room):
            by_loads[part.loads].append(part)
    sittings: list[Sitting] = []
    loaded: frozenset[Load] = frozenset()
    for loads, sharing in by_loads.items():
        if sittings and _starts_faster_together(loaded | loads) and room.holds(loaded | loads):
            sittings[-1] = Sitting((*sittings[-1].heats, *sharing))
            loaded |= loads
        else:
            sittings.append(Sitting(tuple(sharing)))
            loaded = loads
    return sittings


def seat_carefully(heats: Sequence[Heat]) -> list[Sitting]:
    """Each entry alone with its baseline."""
    return [Sitting((pair,), careful=True) for heat in heats for pair in _split(heat, None)]


def _split(heat: Heat, room: Room | None) -> list[Heat]:
    baseline = [entry for entry in heat.entries if entry.number == heat.baseline]
    parts: list[list[Entry]] = [[]]
    for entry in heat.entries[len(baseline) :]:
        loads = {each.load for each in (*baseline, *parts[-1], entry)}
        if parts[-1] and not (room and room.holds(loads)):
            parts.append([])
        parts[-1].append(entry)
    return [Heat(heat.baseline, (*baseline, *part)) for part in parts]


def _starts_faster_together(loads: frozenset[Load]) -> bool:
    return len(loads) <= _MOST_CUDA_LOADS and all(load.target.on_cuda for load in loads)
