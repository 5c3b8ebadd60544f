"""A worker's job: what page faults cost a model, under the allocator that the worker has."""

import mmap
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from time import perf_counter

from effprobe.backends.base import session_type
from effprobe.system import page_faults
from effprobe.timing.plan import Case
from effprobe.timing.worker import Supervision
from effprobe.workloads.forward import runner_for

# glibc moves its thresholds during the first calls.
_WARM_CALLS, _COUNTED_CALLS = 3, 5
# Under the size of a huge page.
_PROBE_BYTES, _PROBES = 2**20, 20


@dataclass(frozen=True)
class Faults:
    per_call: float
    ms: float


def count_faults(job: tuple[Case, int], supervision: Supervision) -> Iterator[Faults]:
    case, seed = job
    model, target = case.model, case.target
    session = session_type(target.backend)(model, target, seed)
    runner = runner_for(model, session, target, seed, target.mode)
    counts = []
    for position in range(_WARM_CALLS + _COUNTED_CALLS):
        supervision.step(0)
        if runner.prepare:
            runner.prepare(position)
        before = page_faults() or 0
        runner.call()
        counts.append((page_faults() or 0) - before)
    per_call = median(counts[_WARM_CALLS:])
    yield Faults(per_call, per_call and per_call * median(_fault_ms() for _ in range(_PROBES)))


def _fault_ms() -> float:
    """To map a page, touch it and give it back."""
    pages, began = _PROBE_BYTES // mmap.PAGESIZE, perf_counter()
    with mmap.mmap(-1, _PROBE_BYTES, access=mmap.ACCESS_COPY) as memory:
        memory[:: mmap.PAGESIZE] = bytes(pages)
    return 1e3 * (perf_counter() - began) / pages
