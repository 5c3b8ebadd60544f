"""Sends workers through the comparisons, and decides when to stop."""

import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from time import perf_counter, sleep

from effprobe.models.memory import free_bytes
from effprobe.results.statistics import LOOKS
from effprobe.system import usable_cpus
from effprobe.timing.ledger import Ledger
from effprobe.timing.messages import NO_STEP, Lost
from effprobe.timing.plan import Heat, Settings
from effprobe.timing.pool import Pool
from effprobe.timing.replicate import Assignment, time_sitting
from effprobe.timing.seating import Room, Sitting, crew_size, seat, seat_carefully

# A ratio that sits on the margin is never decided, so by default the later looks get only this
# share of the first look's time, or a few seconds if that is more.
_FOLLOW_UP_SHARE = 0.2
_MIN_FOLLOW_UP_S = 3.0

# With several threads, a shared machine was seen to hold one ratio for half a minute, and then one
# 45% higher. Workers that all met the same spell would agree, and the interval would be false.
_THREADED_SPACING_S = 12.0


class Schedule:
    def __init__(
        self,
        pool: Pool,
        ledger: Ledger,
        room: Room,
        settings: Settings,
        on_progress: Callable[[float], None],
    ) -> None:
        self._pool = pool
        self._ledger = ledger
        self._room = room
        self._settings = settings
        self._on_progress = on_progress
        heats = ledger.surviving(ledger.heats)
        self._crew = crew_size(heats, room, usable_cpus(), free_bytes())
        self._began = perf_counter()
        threaded = any(load.target.on_several_cores for heat in heats for load in heat.loads)
        self._spacing_s = _THREADED_SPACING_S if threaded else 0.0
        self._next_start_s = 0.0
        self._workers = 0
        self._timing_s = 0.0
        self._first_look_done = 0.0
        self._allowed_s: float | None = None

    def run(self, on_worker_done: Callable[[], None] = lambda: None) -> None:
        """Take the first look at everything, then later looks at what is undecided."""
        self._look(dict.fromkeys(self._ledger.heats, min(LOOKS)), on_worker_done)
        self._allowed_s = self._time_allowed(self._elapsed_s())
        while owed := self._affordable_looks(self._allowed_s - self._elapsed_s()):
            self._look(owed, on_worker_done)
        self._on_progress(1.0)

    def _affordable_looks(self, spare_s: float) -> dict[Heat, int]:
        """The undecided heats whose next look fits in the time, with the workers that it takes."""
        ledger = self._ledger
        start_up_s = (self._elapsed_s() - self._timing_s) / max(self._workers, 1)
        chosen: dict[Heat, int] = {}
        for heat in sorted(ledger.undecided(), key=self._urgency):
            done = ledger.workers(heat.entries[-1].number)
            owed = next((look - done for look in LOOKS if look > done), 0)
            new_workers = max(owed - max(chosen.values(), default=0), 0)
            price_s = owed * ledger.seconds_per_worker(heat) + new_workers * start_up_s
            if owed and price_s <= spare_s:
                chosen[heat] = owed
                spare_s -= price_s
        return chosen

    def _urgency(self, heat: Heat) -> tuple[bool, int, float]:
        return (
            not any(entry.decisive for entry in heat.entries[1:]),
            self._ledger.workers(heat.entries[-1].number),
            self._ledger.seconds_per_worker(heat),
        )

    def _look(self, owed: Mapping[Heat, int], on_worker_done: Callable[[], None]) -> None:
        """Give each heat the number of fresh workers that it is owed."""
        sent = 0
        while crew := range(sent, min(sent + self._crew, max(owed.values(), default=0))):
            shares = []
            for place in crew:
                heats = self._ledger.surviving(heat for heat in owed if owed[heat] > place)
                sittings = seat(heats, self._room.shared_by(len(crew)))
                random.Random(f"{self._settings.seed} {self._workers}").shuffle(sittings)
                worker = self._workers + place - sent
                shares.append([Assignment(each, worker, self._settings) for each in sittings])
            sleep(max(self._next_start_s - self._elapsed_s(), 0.0))
            self._next_start_s = self._elapsed_s() + self._spacing_s
            self._finish(shares)
            self._workers += len(crew)
            sent += len(crew)
            on_worker_done()

    def _finish(self, shares: list[list[Assignment]]) -> None:
        """Run the shares, and after each failure whatever it left untimed."""
        heats = sum(len(job.sitting.heats) for job in shares[0])
        progress_per_heat = 1 / max(heats * min(LOOKS), 1)
        while shares := [share for share in shares if share]:
            crew, later = shares[: self._crew], shares[self._crew :]
            finished: set[tuple[int, Heat]] = set()
            loss: tuple[Assignment, Lost] | None = None
            for job, outcome in self._pool.run_crew(time_sitting, crew):
                if isinstance(outcome, Lost):
                    loss = (job, outcome)
                    continue
                finished.add((job.worker, outcome.heat))
                spent_s = outcome.load_s / len(crew) + outcome.rounds_s
                self._ledger.record(outcome, spent_s)
                self._timing_s += spent_s
                self._advance(progress_per_heat)
            doubtful = self._blame(*loss, finished) if loss else None
            shares = [self._remainder(share, finished, doubtful) for share in crew + later]

    def _blame(
        self, job: Assignment, lost: Lost, finished: set[tuple[int, Heat]]
    ) -> Sitting | None:
        """Mark the entry that failed, or return the sitting that needs a careful retry."""
        # Whoever asks for memory last is not always the one who took it all.
        unsure = lost.step == NO_STEP or lost.failure.kind == "out of memory"
        if unsure and not job.sitting.careful:
            self._crew = 1
            return job.sitting
        untimed = _untimed(job, finished)
        suspects = [entry.number for heat in untimed for entry in heat.entries]
        if lost.step in suspects:
            suspects = [lost.step]
        # A baseline has other heats that still need it.
        innocent = {heat.baseline for heat in untimed} if len(suspects) > 1 else set()
        self._ledger.failures |= dict.fromkeys(set(suspects) - innocent, lost.failure)
        return None

    def _remainder(
        self, share: list[Assignment], finished: set[tuple[int, Heat]], doubtful: Sitting | None
    ) -> list[Assignment]:
        jobs = []
        for job in share:
            heats = self._ledger.surviving(_untimed(job, finished))
            if job.sitting == doubtful:
                jobs += [replace(job, sitting=each) for each in seat_carefully(heats)]
            elif heats:
                jobs.append(replace(job, sitting=Sitting(tuple(heats), job.sitting.careful)))
        return jobs

    def _advance(self, first_look_share: float) -> None:
        self._first_look_done += first_look_share
        elapsed_s = self._elapsed_s()
        first_look_s = max(elapsed_s / self._first_look_done, self._spacing_s * (min(LOOKS) - 1))
        total_s = self._allowed_s or self._time_allowed(first_look_s)
        self._on_progress(min(elapsed_s / total_s, 0.99))

    def _time_allowed(self, first_look_s: float) -> float:
        if self._settings.max_time_s is None:
            return first_look_s + max(first_look_s * _FOLLOW_UP_SHARE, _MIN_FOLLOW_UP_S)
        return max(first_look_s, self._settings.max_time_s)

    def _elapsed_s(self) -> float:
        return perf_counter() - self._began


def _untimed(job: Assignment, finished: set[tuple[int, Heat]]) -> list[Heat]:
    return [heat for heat in job.sitting.heats if (job.worker, heat) not in finished]
