"""One worker's visit to one sitting: load the models, time each heat, and free them."""

import gc
import math
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from statistics import median
from time import perf_counter

from effprobe.backends.base import Session, session_type
from effprobe.results.records import Replicate, Rewrite
from effprobe.results.statistics import LOOKS
from effprobe.system import usable_cpus
from effprobe.timing.messages import NO_STEP
from effprobe.timing.plan import Heat, Load, Settings
from effprobe.timing.rounds import BLOCK_OF_SAMPLES, MIN_ROUNDS, Pace, Times, time_in_rounds
from effprobe.timing.seating import Sitting
from effprobe.timing.worker import Supervision
from effprobe.workloads.forward import runner_for

# No multiple of 3, so that each worker meets other samples, and together they meet all alike.
_BLOCKS_BETWEEN_WORKERS = 61


@dataclass(frozen=True)
class Assignment:
    sitting: Sitting
    worker: int
    settings: Settings


@dataclass(frozen=True)
class TimedHeat:
    """Replicates and rewrites by entry number, and its share of the time to load its sitting."""

    heat: Heat
    replicates: dict[int, Replicate]
    rewrites: dict[int, Rewrite]
    load_s: float
    rounds_s: float


def time_sitting(job: Assignment, supervision: Supervision) -> Iterator[TimedHeat]:
    yield from _load_and_time(job, supervision)
    gc.collect()
    if any(load.target.on_cuda for heat in job.sitting.heats for load in heat.loads):
        from effprobe.backends import cuda

        cuda.release_memory()


def _load_and_time(job: Assignment, supervision: Supervision) -> Iterator[TimedHeat]:
    heats, step = job.sitting.heats, supervision.step
    rng = random.Random(f"{job.settings.seed} {job.worker} {heats[0].entries[-1].number}")
    blocks = 1 + job.settings.seed + job.worker * _BLOCKS_BETWEEN_WORKERS
    first_position = blocks * BLOCK_OF_SAMPLES
    began = perf_counter()
    sessions = _load(job, rng, step)
    load_s = (perf_counter() - began) / len(heats)
    # Torch's first calls belong in here too: cuDNN's search is itself a timing.
    with supervision.alone():
        for heat in rng.sample(heats, len(heats)):
            began = perf_counter()
            runners = {}
            for entry in heat.entries:
                step(entry.number)
                load = entry.load
                runners[entry.number] = runner_for(
                    load.model, sessions[load], load.target, job.settings.seed, entry.mode
                )
            times = time_in_rounds(runners, _pace(heat, job.settings), rng, step, first_position)
            baseline = times.get(heat.baseline)
            yield TimedHeat(
                heat,
                {number: replicate_of(job.worker, own, baseline) for number, own in times.items()},
                {e.number: found for e in heat.entries if (found := sessions[e.load].rewrite)},
                load_s,
                perf_counter() - began,
            )


def _pace(heat: Heat, settings: Settings) -> Pace:
    """A GPU is ours alone, and steady. Cores are shared, and several are rarely all free."""
    targets = [load.target for load in heat.loads]
    if all(target.on_cuda for target in targets):
        pace = Pace(rounds_s=0.03, refill_ms=0.5)
    else:
        pace = Pace(
            rounds_s=0.3 if any(target.on_several_cores for target in targets) else 0.12,
            refill_ms=5.0,
            retake_page_faults=settings.allocator == "pinned",
        )
    if not settings.whole_models:
        return pace
    least_calls = math.ceil(settings.calls / (min(LOOKS) * MIN_ROUNDS))
    return replace(pace, rounds_s=max(pace.rounds_s, 0.3), least_calls=least_calls, wanted_calls=3)


def _load(job: Assignment, rng: random.Random, step: Callable[[int], None]) -> dict[Load, Session]:
    entries = [entry for heat in job.sitting.heats for entry in heat.entries]
    if not job.sitting.careful:
        rng.shuffle(entries)  # where a model lands in memory changes its speed
    sessions: dict[Load, Session] = {}
    for entry in entries:
        if entry.load not in sessions:
            step(entry.number)
            model, target = entry.load.model, entry.load.target
            sessions[entry.load] = session_type(target.backend)(
                model,
                target,
                job.settings.seed,
                inspect=job.worker == 0 and not job.settings.whole_models,
            )
    if not job.sitting.careful:
        _start_side_by_side(
            [s for load, s in sessions.items() if load.target.on_cuda and s.runs_in_threads], step
        )
    return sessions


def _start_side_by_side(sessions: Sequence[Session], step: Callable[[int], None]) -> None:
    step(NO_STEP)
    with ThreadPoolExecutor(usable_cpus()) as threads:
        for _ in threads.map(lambda session: session.runner("eager").call(), sessions):
            step(NO_STEP)


def replicate_of(worker: int, times: Times, baseline: Times | None) -> Replicate:
    calls = sum(map(len, times.rounds_ms))
    return Replicate(
        worker=worker,
        rounds_ms=times.rounds_ms,
        baseline_ms=[median(visit) for visit in baseline.rounds_ms] if baseline else None,
        page_faults_per_call=None if times.page_faults is None else times.page_faults / calls,
        launch_share=times.launch_share,
    )
