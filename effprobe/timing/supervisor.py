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
import threading
import time
from collections.abc import Generator
from multiprocessing.connection import wait
from typing import Any

from effprobe.errors import EffprobeError
from effprobe.results.privacy import without_folders
from effprobe.results.records import Failure
from effprobe.timing.messages import NO_STEP, Job, Lost
from effprobe.timing.system import START_METHOD

_CONTEXT: Any = multiprocessing.get_context(START_METHOD)
_POLL_S = 0.5
_LONGEST_DETAIL = 300
_OUT_OF_MEMORY_PHRASES = ("out of memory", "allocate memory", "bad_alloc", "alloc_failed")

# Shared memory, because a message at each step would wake this process during a timing.
_STEP, _HEARTBEAT = 0, 1

Event = tuple[int, bytes | Lost]


class _Worker:
    """A process that works through some of a job's items, until the first that fails."""

    def __init__(self, job: Job, indices: list[int]) -> None:
        self.indices = indices
        self._timeout_s = job.timeout_s
        self._state = _CONTEXT.RawArray("q", [NO_STEP, 0])
        self.pipe, worker_end = _CONTEXT.Pipe(duplex=False)
        items = [job.items[index] for index in indices]
        self._process = _CONTEXT.Process(
            target=_work, args=(job.task, items, worker_end, self._state)
        )
        self._process.start()
        worker_end.close()
        self._last_beat, self._last_beat_at = 0, time.monotonic()

    def poll(self) -> bytes | Failure | None:
        """The next result for the current item, or what went wrong with it."""
        if not self.pipe.poll():
            return self._hang()
        try:
            message: bytes | Failure | None = self.pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            return _death(self._process.exitcode)
        if message is None:
            self.indices.pop(0)
        return message

    def stop(self) -> int:
        """Returns the last step announced."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        return int(self._state[_STEP])

    def _hang(self) -> Failure | None:
        now = time.monotonic()
        if self._state[_HEARTBEAT] != self._last_beat:
            self._last_beat, self._last_beat_at = self._state[_HEARTBEAT], now
        if now - self._last_beat_at <= self._timeout_s:
            return None
        detail = f"No progress in {self._timeout_s:g} s. If it is only slow, raise --timeout."
        return Failure(kind="timed out", detail=detail)


def _run(job: Job, user_pid: int) -> Generator[Event, None, None]:
    indices = list(range(len(job.items)))
    shares = [indices[first :: job.processes] for first in range(job.processes)]
    workers = [_Worker(job, share) for share in shares if share]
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
                    if rest := worker.indices[1:]:
                        workers.append(_Worker(job, rest))
                elif not worker.indices:
                    workers.remove(worker)
                    worker.stop()
    finally:
        for worker in workers:
            worker.stop()


def _work(task_bytes: bytes, items: list[bytes], pipe: Any, state: Any) -> None:
    def step(number: int) -> None:
        state[_STEP] = number
        state[_HEARTBEAT] += 1

    threading.Thread(target=_die_with_supervisor, daemon=True).start()
    try:
        task = pickle.loads(task_bytes)
        for item in items:
            step(NO_STEP)
            for result in task(pickle.loads(item), step):
                pipe.send(pickle.dumps(result))
            pipe.send(None)
    except Exception as error:
        pipe.send(_failure(error))


def _die_with_supervisor() -> None:
    _CONTEXT.parent_process().join()
    os._exit(1)


def _failure(error: Exception) -> Failure:
    text = str(error) if isinstance(error, EffprobeError) else f"{type(error).__name__}: {error}"
    starved = isinstance(error, MemoryError) or any(
        phrase in text.lower() for phrase in _OUT_OF_MEMORY_PHRASES
    )
    detail = " ".join(without_folders(text).split())[:_LONGEST_DETAIL]
    return Failure(kind="out of memory" if starved else "failed", detail=detail)


def _death(exit_code: int) -> Failure:
    if exit_code >= 0:
        return Failure(kind="crashed", detail=f"The worker exited with code {exit_code}.")
    if -exit_code == signal.SIGKILL:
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
