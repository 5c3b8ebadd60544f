"""What workers do besides timing: check the targets, count the models and export them."""

from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from effprobe.backends import machine
from effprobe.backends.base import session_type
from effprobe.errors import CannotRun
from effprobe.results.records import Cost, Machine
from effprobe.results.target import Target
from effprobe.timing.plan import Load
from effprobe.timing.worker import Supervision


@dataclass(frozen=True)
class Preparation:
    """Loads of one model at one batch and precision, which share a count and an export."""

    loads: tuple[Load, ...]
    seed: int
    free_bytes: int


def describe_machine(_: None, supervision: Supervision) -> Iterator[Machine]:
    yield machine.describe()


def check_target(target: Target, supervision: Supervision) -> Iterator[int | CannotRun]:
    """Yields the free memory of the target's device, or why the target cannot run."""
    try:
        session_type(target.backend).check(target)
    except CannotRun as refusal:
        yield refusal
        return
    if target.on_cuda:
        from effprobe.backends import cuda

        yield cuda.free_bytes(target)
    else:
        yield psutil.virtual_memory().available


def prepare(job: Preparation, supervision: Supervision) -> Iterator[Cost]:
    """Yields the cost. The steps are positions in `job.loads`."""
    from effprobe.backends.tensors import blank_input, module_for
    from effprobe.cost.pytorch.counter import cost_of

    model, target = job.loads[0].model, job.loads[0].target.model_copy(update={"threads": 1})
    cost = cost_of(module_for(model, target, job.seed), blank_input(model, target, "meta"))
    yield cost
    # Trying anyway would invite the system to kill processes, not always ours.
    if cost.largest_operator_bytes > job.free_bytes:
        raise MemoryError(
            f"One operator needs {cost.largest_operator_bytes / 1e9:.1f} GB, "
            f"and {job.free_bytes / 1e9:.1f} GB is free. Use a smaller batch or input."
        )
    for position, load in enumerate(job.loads):
        supervision.step(position)
        session_type(load.target.backend).prepare(model, target, job.seed)
