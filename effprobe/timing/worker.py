"""The inside of a worker process."""

import errno
import multiprocessing
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from effprobe.errors import (
    CannotRun,
    EffprobeError,
    ExportFailed,
    LeftOnCpu,
    described,
    shortened,
    show_traceback_if_verbose,
)
from effprobe.results.privacy import anonymous
from effprobe.results.records import Failure, FailureKind
from effprobe.timing.messages import NO_STEP, Signal

STEP, HEARTBEAT = 0, 1

_CAUSES: dict[type, Any] = {ExportFailed: "export", LeftOnCpu: "placement"}
_BEAT_S = 0.5
_OUT_OF_MEMORY_PHRASES = ("out of memory", "allocate memory", "bad_alloc", "alloc_failed")


class Supervision:
    """A task's line to the supervisor."""

    def __init__(self, pipe: Any, state: Any) -> None:
        self._pipe = pipe
        self._state = state

    def step(self, number: int) -> None:
        """Say what is being worked on, and that the worker is alive."""
        # Shared memory, because a message would wake the supervisor during a timing.
        self._state[STEP] = number
        self._state[HEARTBEAT] += 1

    @contextmanager
    def alone(self) -> Iterator[None]:
        """While this block runs, every other worker of the job stands still."""
        self._wait_after(Signal.WANTS_TURN)
        yield
        self._wait_after(Signal.TURN_DONE)

    @contextmanager
    def patience(self) -> Iterator[None]:
        """This block never counts as a hang. Downloads have timeouts of their own."""
        finished = threading.Event()

        def beat() -> None:
            while not finished.wait(_BEAT_S):
                self._state[HEARTBEAT] += 1

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def _wait_after(self, signal: Signal) -> None:
        self.step(NO_STEP)
        self._pipe.send(signal)
        self._pipe.recv()


def work(task_bytes: bytes, items: list[bytes], pipe: Any, state: Any) -> None:
    threading.Thread(target=_die_with_supervisor, daemon=True).start()
    supervision = Supervision(pipe, state)
    try:
        task = pickle.loads(task_bytes)
        for item in items:
            supervision.step(NO_STEP)
            for result in task(pickle.loads(item), supervision):
                pipe.send(pickle.dumps(result))
            pipe.send(Signal.ITEM_DONE)
    except Exception as error:
        show_traceback_if_verbose()
        pipe.send(_failure(error))


def _die_with_supervisor() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os._exit(1)


def _failure(error: Exception) -> Failure:
    text = str(error)
    starved = isinstance(error, MemoryError) or any(
        phrase in f"{type(error).__name__}: {text}".lower() for phrase in _OUT_OF_MEMORY_PHRASES
    )
    detail = anonymous(shortened(text) if isinstance(error, EffprobeError) else described(error))
    if isinstance(error, EffprobeError) and not starved:
        kind: FailureKind = "cannot run" if isinstance(error, CannotRun) else "wrong input"
        return Failure(kind=kind, detail=detail, cause=_CAUSES.get(type(error)))
    if starved:
        return Failure(kind="out of memory", detail=detail)
    step = "Make room, or set TMPDIR." if _is_disk_full(error) else "--verbose shows the traceback."
    return Failure(kind="failed", detail=f"{detail} {step}")


def _is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
