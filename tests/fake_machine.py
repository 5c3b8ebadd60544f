"""A clock that only moves when a pretend model runs, and a pool that runs tasks in this process."""

import contextlib
import random
from dataclasses import dataclass

from effprobe.backends.base import Runner
from effprobe.results import statistics
from effprobe.results.records import Cost, Measurement, Replicate
from effprobe.results.target import Target
from effprobe.timing import replicate, rounds, schedule
from effprobe.timing.engine import Engine
from effprobe.timing.ledger import Ledger
from effprobe.timing.messages import NO_STEP, Lost
from effprobe.timing.plan import Case, Settings
from effprobe.timing.seating import Room
from effprobe.timing.worker import _failure

GB = 10**9


@dataclass(frozen=True)
class Pretend:
    ms: float
    worker_noise: float = 0.0
    """How much its speed differs from one process to the next."""
    madds: int = 1000
    weight_bytes: int = 0
    secret_bytes: int = 0
    """Memory that it takes although no count shows it."""
    fails_from_load: int | None = None

    def cost(self):
        return Cost(
            params=1,
            madds=self.madds,
            memory_bytes=1,
            weight_bytes=self.weight_bytes,
            largest_operator_bytes=0,
            operators=1,
            uncounted=[],
        )


class FakeMachine:
    def __init__(self, monkeypatch, *, seed=0, slowdown=lambda now_ms: 1.0, free_bytes=100 * GB):
        self.now_ms = 0.0
        self.rng = random.Random(seed)
        self.slowdown = slowdown
        self.free_bytes = free_bytes
        self.loads = []
        self.resident = []
        self.most_resident = 0
        self.step_number = NO_STEP
        monkeypatch.setattr(rounds, "perf_counter_ns", lambda: round(self.now_ms * 1e6))
        for module in (rounds, schedule):
            monkeypatch.setattr(module, "sleep", self.sleep)
        monkeypatch.setattr(rounds, "page_faults", lambda: 0)
        monkeypatch.setattr(replicate, "session_type", lambda backend: self._session)
        monkeypatch.setattr(replicate.gc, "collect", self.resident.clear)
        monkeypatch.setattr(schedule, "usable_cpus", lambda: 16)
        for module in (replicate, schedule):
            monkeypatch.setattr(module, "perf_counter", lambda: self.now_ms / 1e3)

    def sleep(self, seconds):
        self.now_ms += seconds * 1e3

    def spend(self, ms):
        self.now_ms += ms * self.slowdown(self.now_ms)

    def measure(self, *comparisons, decisive=False, threads=1, **settings):
        target = Target(threads=threads)
        ledger = Ledger([[Case(m, target, decisive) for m in models] for models in comparisons])
        ledger.costs = {load: load.model.cost() for heat in ledger.heats for load in heat.loads}
        room = Room({"cpu": self.free_bytes}, ledger.costs)
        self.progress = []
        schedule.Schedule(self, ledger, room, Settings(**settings), self.progress.append).run()
        return ledger.measurements()

    def run_crew(self, task, shares):
        for job in (job for share in shares for job in share):
            try:
                for outcome in task(job, self):
                    yield job, outcome
            except Exception as error:
                self.resident.clear()
                yield job, Lost(self.step_number, _failure(error))
                return

    def step(self, number):
        self.step_number = number

    def alone(self):
        return contextlib.nullcontext()

    def _session(self, model, target, seed, *, inspect):
        if model.fails_from_load is not None and self.loads.count(model) >= model.fails_from_load:
            raise RuntimeError("broken")
        self.loads.append(model)
        self.resident.append(model)
        self.most_resident = max(self.most_resident, len(self.resident))
        if sum(each.secret_bytes for each in self.resident) > self.free_bytes:
            raise MemoryError
        ms = model.ms * self.rng.lognormvariate(0, model.worker_noise)
        return _Session(Runner(call=lambda: self.spend(ms)))


@dataclass
class _Session:
    only_runner: Runner
    rewrite = None

    def runner(self, mode):
        return self.only_runner


def use_stored_times(monkeypatch):
    """Models are built, counted and checked for real, but a call takes what its counts say."""

    def measure(engine, comparisons, settings=None, on_timings=None):
        timings = []
        for cases in comparisons:
            engine.refusals([case.target for case in cases])
            costs = [each.cost for each in engine.prepare(cases)]
            times = [cost.madds / 2e7 + cost.operators / 1e3 for cost in costs]
            timings.append(
                [
                    _stored(x, ms, n and times[0])
                    for n, (x, ms) in enumerate(zip(costs, times, strict=True))
                ]
            )
        if on_timings:
            on_timings(timings)
        return timings

    monkeypatch.setattr(Engine, "measure", measure)


def _stored(cost, ms, baseline_ms):
    replicates = [
        Replicate(
            worker=worker,
            rounds_ms=[[ms * (1 + (worker - 2.5) / 1000)] * 100],
            baseline_ms=[baseline_ms] if baseline_ms else None,
        )
        for worker in range(6)
    ]
    return Measurement(
        cost=cost,
        latency_ms=statistics.latency_ms(replicates),
        ratio=statistics.ratio(replicates),
        workers=6,
        replicates=replicates,
    )
