"""The entry to timing: check the targets, prepare the models, and measure them."""

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Self

from effprobe.backends.base import BACKENDS
from effprobe.errors import CannotRun, UsageError
from effprobe.models.base import Model
from effprobe.models.memory import free_bytes
from effprobe.models.subject import Subject
from effprobe.pacing import Pacer
from effprobe.results.comparison import Inspection
from effprobe.results.privacy import anonymous
from effprobe.results.records import Cost, Failure, Machine, Measurement
from effprobe.results.target import Target
from effprobe.system import has_glibc, usable_cpus
from effprobe.timing import inspection, tasks
from effprobe.timing.ledger import Ledger
from effprobe.timing.messages import NO_STEP, Lost
from effprobe.timing.plan import Case, Comparison, Load, Settings
from effprobe.timing.pool import Item, Output, Pool, Task
from effprobe.timing.schedule import Schedule
from effprobe.timing.seating import Room

Progress = Callable[[str, float], None]
"""Hears the name of a phase, and the share of it that is done."""

Timings = list[list[Measurement]]
"""For each comparison, a measurement for each case."""

# Room for the exporter's imports and a few copies of a network.
_BYTES_PER_EXPORTER = 2 * 2**30


@dataclass
class Prepared:
    cost: Cost | None = None
    export_ms: float | None = None
    failure: Failure | None = None


class Engine:
    """Use as a context manager: leaving it ends every process that it started."""

    def __init__(
        self,
        settings: Settings,
        progress: Progress | None = None,
        backends: Iterable[str] = tuple(BACKENDS),
        libraries: Iterable[str] = (),
    ) -> None:
        """The backends and libraries are imported once, for all workers."""
        self.settings = settings if has_glibc() else replace(settings, allocator="system")
        self.progress = progress or (lambda phase, share: None)
        self.notices: list[str] = []
        """What a reader of its timings should know."""
        self.on_finished_work: Callable[[], None] = lambda: None
        """Called at moments when nothing is being timed, and there is more to lose than before."""
        self._free_bytes: dict[str, int] = {}
        self._has_tf32: dict[str, bool] = {}
        self._refusals: dict[Target, str | None] = {}
        self._prepared: dict[tuple[Model, Target], Prepared] = {}
        self._with_torch = "torch" in backends
        preload = [
            *("effprobe.timing.replicate", "effprobe.timing.tasks", "effprobe.timing.inspection"),
            *(BACKENDS[name].split(":")[0] for name in backends),
            *filter(find_spec, libraries),
        ]
        self._pool = Pool(preload, self.settings.allocator, settings.timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def machine(self) -> Machine:
        ((_, found),) = self._pool.run(tasks.describe_machine, [self._with_torch])
        if isinstance(found, Lost):
            raise CannotRun(f"Could not describe this machine. {found.failure.detail}")
        return found

    def as_run(self, targets: Sequence[Target]) -> list[Target]:
        """TF32 is asked for by default, but a card from before Ampere computes without it."""
        unknown = {x.device: x for x in targets if x.tf32 and x.device not in self._has_tf32}
        for target, found in self._pool.run(tasks.has_tf32, list(unknown.values())):
            self._has_tf32[target.device] = found is not False  # a missing card is refused later
        return [
            x.model_copy(update={"tf32": self._has_tf32[x.device]}) if x.tf32 else x
            for x in targets
        ]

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
                self._refusals[kind] = anonymous(str(outcome))
        return {target: why for target, kind in kinds.items() if (why := self._refusals[kind])}

    def measure(
        self,
        comparisons: Sequence[Comparison],
        settings: Settings | None = None,
        on_timings: Callable[[Timings], None] | None = None,
    ) -> Timings:
        """Other settings may change the pace, but not the workers' allocator or timeout.

        `on_timings` hears what is known now and then between workers, and however the timing ends.
        """
        if refused := self.refusals([case.target for each in comparisons for case in each]):
            raise CannotRun(next(iter(refused.values())))
        ledger = Ledger(comparisons)
        loads = [entry.load for heat in ledger.heats for entry in heat.entries]
        for load, prepared in zip(loads, self.prepare(loads), strict=True):
            if prepared.cost:
                ledger.costs[load] = prepared.cost
            if prepared.failure:
                ledger.fail([load], prepared.failure)
        room = Room(self._free_bytes, ledger.costs)
        pacer = Pacer()

        def on_worker_done() -> None:
            if on_timings and pacer.is_due():
                with pacer.timed():
                    on_timings(ledger.measurements())
                    self.on_finished_work()

        on_progress = functools.partial(self.progress, "Timing")
        try:
            on_progress(0.0)
            Schedule(self._pool, ledger, room, settings or self.settings, on_progress).run(
                on_worker_done
            )
        finally:
            timings = ledger.measurements()
            if on_timings:
                on_timings(timings)
        return timings

    def stage(
        self, subjects: Sequence[Subject], batches: list[int | None], *, on_cuda: bool = False
    ) -> list[Subject | Failure]:
        """Build each of the user's models once. Raises what is wrong with a model or its inputs."""
        jobs = [(subject, batches, self.settings.seed, on_cuda) for subject in subjects]
        staged: dict[Subject, Subject | Failure] = {}
        refused: Counter[str] = Counter()
        sizes = Counter(subject.name for subject in subjects)
        for (subject, *_), outcome in self._pool.run(tasks.stage, jobs, _side_by_side()):
            if isinstance(outcome, UsageError):
                refused[subject.name] += 1
                if refused[subject.name] == sizes[subject.name]:  # one size that misfits is a row
                    named = len(sizes) == 1 or subject.name in str(outcome)
                    raise outcome if named else UsageError(f"{subject.name}: {outcome}")
                staged[subject] = Failure(kind="cannot run", detail=anonymous(str(outcome)))
            else:
                staged[subject] = outcome.failure if isinstance(outcome, Lost) else outcome
            self.progress("Building", len(staged) / len(jobs))
        return [staged[subject] for subject in subjects]

    def prepare(self, cases: Sequence[Case | Load]) -> list[Prepared]:
        """Count and export on every core, before anything is timed."""
        sharing: dict[object, list[Load]] = defaultdict(list)
        for model, target in dict.fromkeys((case.model, case.target) for case in cases):
            if (model, target) not in self._prepared:
                self._prepared[model, target] = Prepared()
                sharing[model, target.device, target.batch, target.precision].append(
                    Load(model, target)
                )
        jobs = [
            tasks.Preparation(
                tuple(loads), self.settings.seed, self._free_bytes[loads[0].target.device]
            )
            for loads in sharing.values()
        ]
        counted: set[Model] = set()
        while jobs:
            jobs = list(self._prepare(jobs, counted, models=len({x.model for x in cases})))
        return [self._prepared[case.model, case.target] for case in cases]

    def _prepare(
        self, jobs: list[tasks.Preparation], counted: set[Model], *, models: int
    ) -> Iterator[tasks.Preparation]:
        """Yields what is left of each job in which one backend failed before another's turn."""
        for job, outcome in self._pool.run(tasks.prepare, jobs, _side_by_side()):
            own = [self._prepared[load.model, load.target] for load in job.loads]
            if isinstance(outcome, Cost):
                for prepared in own:
                    prepared.cost = outcome
                counted.add(job.loads[0].model)
                self.progress("Preparing", len(counted) / models)
            elif isinstance(outcome, Lost):
                at_fault = job.loads if outcome.step == NO_STEP else [job.loads[outcome.step]]
                failed = {load.target.backend for load in at_fault}
                for load, prepared in zip(job.loads, own, strict=True):
                    if load.target.backend in failed:
                        prepared.failure = outcome.failure
                later = job.loads[max(outcome.step, 0) :]
                if rest := tuple(load for load in later if load.target.backend not in failed):
                    yield replace(job, loads=rest)
            else:
                own[outcome.position].export_ms = outcome.ms

    def inspect(self, cases: Sequence[Case]) -> list[Inspection | Failure]:
        """Load and run each prepared case in a worker of its own, one at a time."""
        found: list[Inspection | Failure] = []
        for case in cases:
            self.progress("Checking", len(found) / len(cases))
            outcome = self.run(inspection.inspect, (case, self.settings.seed))[-1]
            found.append(outcome.failure if isinstance(outcome, Lost) else outcome)
        return found

    def run(self, task: Task[Item, Output], item: Item) -> list[Output | Lost]:
        """All that a task yields in a worker that has the machine to itself."""
        return list(self.outcomes(task, item))

    def outcomes(self, task: Task[Item, Output], item: Item) -> Iterator[Output | Lost]:
        """The same, as it comes."""
        return (outcome for _, outcome in self._pool.run(task, [item]))

    def stream(self, task: Task[Item, Output], item: Item) -> Iterator[Output]:
        """The same, but a failure is raised."""
        for outcome in self.outcomes(task, item):
            if isinstance(outcome, Lost):
                raise CannotRun(outcome.failure.detail)
            yield outcome


def _side_by_side() -> int:
    return max(min(usable_cpus(), free_bytes() // _BYTES_PER_EXPORTER), 1)


def _kind(target: Target) -> Target:
    """The part of a target that decides whether it can run."""
    return Target(**target.model_dump(include={"backend", "device", "precision", "provider"}))
