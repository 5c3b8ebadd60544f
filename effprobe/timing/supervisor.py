"""The process that starts workers and watches them.

It imports the runtimes but runs nothing, so it is safe to fork, which the user's own process is
not. Jobs arrive on standard input. Each is answered on standard output with pairs of an item's
index and a pickled result or a `Lost`, and then None.
"""

import contextlib
import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import time
from collections.abc import Generator
from multiprocessing.connection import wait
from typing import Any, Literal

from effprobe.results.records import Failure
from effprobe.system import start_method
from effprobe.timing.messages import NO_STEP, Job, Lost, Signal
from effprobe.timing.worker import HEARTBEAT, STEP, work

_CONTEXT: Any = multiprocessing.get_context(start_method())
_POLL_S = 0.5


class _Worker:
    """A process that works through some of a job's items, until the first that fails."""

    def __init__(self, job: Job, indices: list[int]) -> None:
        self.indices = list(indices)
        self.status: Literal["running", "wants turn", "had turn"] = "running"
        self._timeout_s = job.timeout_s
        self._state = _CONTEXT.RawArray("q", [NO_STEP, 0])
        self.pipe, worker_end = _CONTEXT.Pipe()
        items = [job.items[index] for index in indices]
        self._process = _CONTEXT.Process(
            target=work, args=(job.task, items, worker_end, self._state)
        )
        self._process.start()
        worker_end.close()
        self._last_beat, self._last_beat_at = 0, time.monotonic()

    def poll(self) -> bytes | Failure | None:
        """The next result for the current item, or what went wrong with it."""
        if not self.pipe.poll():
            return self._hang() if self.status == "running" else None
        try:
            message: bytes | Failure | Signal = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            return _death(self._process.exitcode)
        if not isinstance(message, Signal):
            return message
        if message is Signal.ITEM_DONE:
            self.indices.pop(0)
        else:
            self.status = "wants turn" if message is Signal.WANTS_TURN else "had turn"
        return None

    def resume(self) -> None:
        self.status, self._last_beat_at = "running", time.monotonic()
        with contextlib.suppress(BrokenPipeError):  # the next poll finds it dead
            self.pipe.send(None)

    def stop(self) -> int:
        """Returns the last step announced."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        return int(self._state[STEP])

    def _hang(self) -> Failure | None:
        now = time.monotonic()
        if self._state[HEARTBEAT] != self._last_beat:
            self._last_beat, self._last_beat_at = self._state[HEARTBEAT], now
        if now - self._last_beat_at <= self._timeout_s:
            return None
        detail = f"No progress in {self._timeout_s:g} s. If it is only slow, raise --timeout."
        return Failure(kind="timed out", detail=detail)


def _run(job: Job, user_pid: int) -> Generator[tuple[int, bytes | Lost], None, None]:
    workers = [_Worker(job, share) for share in job.shares if share]
    try:
        while workers:
            wait([worker.pipe for worker in workers], _POLL_S)
            if os.getppid() != user_pid:
                sys.exit()
            for worker in list(workers):
                index, message = worker.indices[0], worker.poll()
                if isinstance(message, bytes):
                    yield index, message
                elif message is not None:
                    # Even after a mere exception: it may have spoilt the CUDA context.
                    workers.remove(worker)
                    yield index, Lost(worker.stop(), message)
                    if not job.keep_going:
                        return
                    if rest := worker.indices[1:]:
                        workers.append(_Worker(job, rest))
                elif not worker.indices:
                    workers.remove(worker)
                    worker.stop()
            _give_turns(workers)
    finally:
        for worker in workers:
            worker.stop()


def _give_turns(workers: list[_Worker]) -> None:
    """Once all stand still, one has its turn. After the last turn, all go on."""
    if all(worker.status != "running" for worker in workers):
        waiting = [worker for worker in workers if worker.status == "wants turn"]
        for worker in waiting[:1] or workers:
            worker.resume()


def _death(exit_code: int) -> Failure:
    if exit_code >= 0:
        return Failure(kind="crashed", detail=f"The worker exited with code {exit_code}.")
    if -exit_code == getattr(signal, "SIGKILL", None):
        detail = "The worker was killed, which is what the system does when memory runs out."
        return Failure(kind="out of memory", detail=detail)
    return Failure(kind="crashed", detail=f"The worker died: {signal.strsignal(-exit_code)}.")


def serve(preload: list[str]) -> None:
    user_pid = os.getppid()
    events = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # runtimes print to standard output
    for module in preload:
        importlib.import_module(module)
    gc.freeze()  # or each worker's collections would copy every page of these imports
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            with contextlib.closing(_run(pickle.load(sys.stdin.buffer), user_pid)) as run:
                for event in run:
                    pickle.dump(event, events)
                    events.flush()
            pickle.dump(None, events)
            events.flush()


if __name__ == "__main__":
    serve(sys.argv[1:])
