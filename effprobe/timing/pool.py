"""Runs tasks in disposable worker processes, from any script or notebook."""

import contextlib
import itertools
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import cloudpickle
import psutil

from effprobe.errors import CannotRun, is_verbose
from effprobe.results.privacy import anonymous
from effprobe.scratch import scratch_folder
from effprobe.system import Allocator, allocator_environment
from effprobe.timing.messages import Job, Lost
from effprobe.timing.worker import Supervision

Item = TypeVar("Item")
Output = TypeVar("Output")

Task = Callable[[Item, Supervision], Iterator[Output]]


class Pool:
    def __init__(self, preload: Sequence[str], allocator: Allocator, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._is_unread = False
        self._cleanup = contextlib.ExitStack()
        scratch = self._cleanup.enter_context(scratch_folder())
        self._log = scratch / "log"
        environment = {
            **os.environ,
            **allocator_environment(allocator),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TMPDIR": str(scratch),  # a killed worker cannot tidy up
            "NUMPY_MADVISE_HUGEPAGE": "0",  # or whoever reuses an array's memory gets faster pages
            "ORT_DISABLE_TELEMETRY": "1",  # its uploader would run beside the timing
        }
        with self._log.open("wb") as log:
            self._supervisor = psutil.Popen(
                [sys.executable, "-P", "-m", "effprobe.timing.supervisor", *preload],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if is_verbose() else log,
                env=environment,
                start_new_session=True,  # Ctrl-C is for this process to handle
            )

    def close(self) -> None:
        workers = []
        with contextlib.suppress(psutil.NoSuchProcess):
            self._supervisor.suspend()  # so that it starts no new worker meanwhile
            workers = self._supervisor.children(recursive=True)
        for process in [*workers, self._supervisor]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        with contextlib.suppress(BrokenPipeError):
            self._supervisor.__exit__(None, None, None)
        self._cleanup.close()

    def run(
        self, task: Task[Item, Output], items: Sequence[Item], processes: int = 1
    ) -> Iterator[tuple[Item, Output | Lost]]:
        """What the task yields for each item, in fresh workers. A lost item stops no other."""
        shares = [items[first::processes] for first in range(processes)]
        return self._submit(task, shares, keep_going=True)

    def run_crew(
        self, task: Task[Item, Output], shares: Sequence[Sequence[Item]]
    ) -> Iterator[tuple[Item, Output | Lost]]:
        """Each share in a fresh worker of its own, all at once. The first loss stops them all."""
        return self._submit(task, shares, keep_going=False)

    def _submit(
        self, task: Task[Item, Output], shares: Sequence[Sequence[Item]], *, keep_going: bool
    ) -> Iterator[tuple[Item, Output | Lost]]:
        items = [item for share in shares for item in share]
        numbers = itertools.count()
        job = Job(
            task=cloudpickle.dumps(task),
            items=[cloudpickle.dumps(item) for item in items],
            shares=[[next(numbers) for _ in share] for share in shares],
            keep_going=keep_going,
            timeout_s=self._timeout_s,
        )
        jobs, events = self._supervisor.stdin, self._supervisor.stdout
        assert jobs and events
        try:
            # A caller that raised has left the rest of its job in the pipe.
            while self._is_unread and pickle.load(events):
                pass
            pickle.dump(job, jobs)
            jobs.flush()
            self._is_unread = True
            while event := pickle.load(events):
                index, message = event
                yield items[index], message if isinstance(message, Lost) else pickle.loads(message)
            self._is_unread = False
        except (EOFError, BrokenPipeError):
            log = self._log.read_text(encoding="utf-8", errors="replace")
            errors = [x for x in log.splitlines() if re.match(r"[\w.]+(Error|Exception)\b", x)]
            cause = anonymous(errors[-1]) if errors else "The disk or the memory may be full"
            raise CannotRun(
                f"The process that runs the workers stopped. {cause}. --verbose shows its log."
            ) from None
