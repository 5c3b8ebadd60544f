"""Sends workers through the comparisons, and decides when to stop."""

import random
from collections.abc import Callable, Sequence
from time import perf_counter

from effprobe.results.statistics import LOOKS
from effprobe.timing.ledger import Ledger
from effprobe.timing.messages import NO_STEP, Lost
from effprobe.timing.plan import Heat, Settings
from effprobe.timing.pool import Pool
from effprobe.timing.replicate import Assignment, time_sitting
from effprobe.timing.seating import Room, Sitting, seat, seat_carefully

# A ratio that sits on the margin is never decided, so by default the later looks get only this
# share of the first look's time, or a few seconds if that is more.
_FOLLOW_UP_SHARE = 0.25
_MIN_FOLLOW_UP_S = 3.0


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
        self._rng = random.Random(settings.seed)
        self._began = perf_counter()
        self._workers = 0
        self._timing_s = 0.0
        self._first_look_done = 0.0
        self._allowed_s: float | None = None

    def run(self) -> None:
        """Take the first look at everything, then later looks at what is undecided."""
        heats = self._ledger.heats
        for _ in range(min(LOOKS)):
            self._send_worker(heats)
        self._allowed_s = self._time_allowed(self._elapsed_s())
        while owed := self._affordable_looks(self._allowed_s - self._elapsed_s()):
            for done in range(max(owed.values())):
                self._send_worker([heat for heat, workers in owed.items() if workers > done])
        self._on_progress(1.0)

    def _affordable_looks(self, spare_s: float) -> dict[Heat, int]:
        """The undecided heats whose next look fits in the time, with the workers that it takes."""
        ledger = self._ledger
        start_up_s = (self._elapsed_s() - self._timing_s) / self._workers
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

    def _send_worker(self, heats: Sequence[Heat]) -> None:
        """Add one replicate to each heat."""
        sittings = seat(self._ledger.surviving(heats), self._room)
        self._rng.shuffle(sittings)
        progress_per_heat = 1 / max(sum(len(s.heats) for s in sittings) * min(LOOKS), 1)
        while sittings:
            sittings = self._attempt(sittings, progress_per_heat)
        self._workers += 1

    def _attempt(self, sittings: list[Sitting], progress_per_heat: float) -> list[Sitting]:
        """Returns what a failure left untimed."""
        jobs = [Assignment(sitting, self._workers, self._settings) for sitting in sittings]
        finished: set[Heat] = set()
        retries: list[Sitting] = []
        for job, outcome in self._pool.run(time_sitting, jobs):
            if isinstance(outcome, Lost):
                left = [heat for heat in job.sitting.heats if heat not in finished]
                retries += self._recover(left, outcome, was_careful=job.sitting.careful)
            else:
                finished.add(outcome.heat)
                self._ledger.record(outcome)
                self._timing_s += outcome.spent_s
                self._advance(progress_per_heat)
        alive = (Sitting(tuple(self._ledger.surviving(s.heats)), s.careful) for s in retries)
        return [sitting for sitting in alive if sitting.heats]

    def _recover(self, left: list[Heat], lost: Lost, *, was_careful: bool) -> list[Sitting]:
        # Whoever asks for memory last is not always the one who took it all.
        unsure = lost.step == NO_STEP or lost.failure.kind == "out of memory"
        if unsure and not was_careful:
            return seat_carefully(left)
        suspects = [entry.number for heat in left for entry in heat.entries]
        for number in [lost.step] if lost.step in suspects else suspects:
            self._ledger.failures[number] = lost.failure
        return [Sitting(tuple(left), was_careful)]

    def _advance(self, first_look_share: float) -> None:
        self._first_look_done += first_look_share
        elapsed_s = self._elapsed_s()
        total_s = self._allowed_s or self._time_allowed(elapsed_s / self._first_look_done)
        self._on_progress(min(elapsed_s / total_s, 0.99))

    def _time_allowed(self, first_look_s: float) -> float:
        if self._settings.max_time_s is None:
            return first_look_s + max(first_look_s * _FOLLOW_UP_SHARE, _MIN_FOLLOW_UP_S)
        return max(first_look_s, self._settings.max_time_s)

    def _elapsed_s(self) -> float:
        return perf_counter() - self._began
