"""The entry to timing: check the targets, prepare the models, and measure them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import psutil

from effprobe.backends.base import BACKENDS
from effprobe.backends.machine import usable_cpus
from effprobe.errors import CannotRun
from effprobe.results.records import Machine, Measurement
from effprobe.results.target import Target
from effprobe.timing import tasks
from effprobe.timing.ledger import Ledger
from effprobe.timing.messages import NO_STEP, Lost
from effprobe.timing.plan import Comparison, Load, Settings
from effprobe.timing.pool import Pool
from effprobe.timing.schedule import Schedule
from effprobe.timing.seating import Room
from effprobe.timing.system import available_allocator

Progress = Callable[[str, float], None]
"""Hears the name of a phase, and the share of it that is done."""

# Room for the exporter's imports and a few copies of a network.
_BYTES_PER_EXPORTER = 2 * 2**30


@dataclass(frozen=True)
class Timings:
    """A measurement for each case. If the run was stopped, they hold what was finished."""

    comparisons: list[list[Measurement]]
    stopped_by: KeyboardInterrupt | CannotRun | None = None


class Engine:
    """Use as a context manager: leaving it ends every process that it started."""

    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        self.settings = replace(settings, allocator=available_allocator(settings.allocator))
        self._progress = progress or (lambda phase, share: None)
        self._free_bytes: dict[str, int] = {}
        self._refusals: dict[Target, str | None] = {}
        preload = ["effprobe.timing.replicate", *(path.split(":")[0] for path in BACKENDS.values())]
        self._pool = Pool(preload, self.settings.allocator, settings.timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def machine(self) -> Machine:
        ((_, found),) = self._pool.run(tasks.describe_machine, [None])
        if isinstance(found, Lost):
            raise CannotRun(f"Could not describe this machine. {found.failure.detail}")
        return found

    def refusals(self, targets: Sequence[Target]) -> dict[Target, str]:
        """The targets that cannot really run here, each with the cause and the remedy."""
        kinds = {target: _kind(target) for target in targets}
        unchecked = [kind for kind in dict.fromkeys(kinds.values()) if kind not in self._refusals]
        for kind, outcome in self._pool.run(tasks.check_target, unchecked):
            if isinstance(outcome, int):
                self._refusals[kind] = None
                self._free_bytes.setdefault(kind.device, outcome)
            elif isinstance(outcome, Lost):
                self._refusals[kind] = f"{kind.backend} does not start. {outcome.failure.detail}"
            else:
                self._refusals[kind] = str(outcome)
        return {target: why for target, kind in kinds.items() if (why := self._refusals[kind])}

    def measure(self, comparisons: Sequence[Comparison]) -> Timings:
        if refused := self.refusals([case.target for each in comparisons for case in each]):
            raise CannotRun(next(iter(refused.values())))
        ledger = Ledger(comparisons)
        self._prepare(ledger)
        room = Room(self._free_bytes, ledger.costs)
        try:
            self._progress("Timing", 0.0)
            Schedule(
                self._pool, ledger, room, self.settings, lambda done: self._progress("Timing", done)
            ).run()
        except (KeyboardInterrupt, CannotRun) as cause:
            return Timings(ledger.measurements(), stopped_by=cause)
        return Timings(ledger.measurements())

    def _prepare(self, ledger: Ledger) -> None:
        """Count and export on every core, before anything is timed."""
        sharing: dict[object, list[Load]] = defaultdict(list)
        for load in dict.fromkeys(entry.load for heat in ledger.heats for entry in heat.entries):
            target = load.target
            sharing[load.model, target.device, target.batch, target.precision].append(load)
        jobs = [
            tasks.Preparation(
                tuple(loads), self.settings.seed, self._free_bytes[loads[0].target.device]
            )
            for loads in sharing.values()
        ]
        memory_allows = psutil.virtual_memory().available // _BYTES_PER_EXPORTER
        processes = max(min(usable_cpus(), memory_allows), 1)
        self._progress("Preparing", 0.0)
        outcomes = self._pool.run(tasks.prepare, jobs, processes)
        for done, (job, outcome) in enumerate(outcomes):
            if not isinstance(outcome, Lost):
                ledger.costs |= dict.fromkeys(job.loads, outcome)
            elif outcome.step == NO_STEP:
                ledger.fail(job.loads, outcome.failure)
            else:
                backend = job.loads[outcome.step].target.backend
                ledger.fail((x for x in job.loads if x.target.backend == backend), outcome.failure)
            self._progress("Preparing", min(done / len(jobs), 1.0))
        self._progress("Preparing", 1.0)


def _kind(target: Target) -> Target:
    """The part of a target that decides whether it can run."""
    return Target(backend=target.backend, device=target.device, precision=target.precision)
