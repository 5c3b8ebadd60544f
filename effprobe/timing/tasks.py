"""What workers do besides timing: check the targets, and stage, count and export the models."""

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter

from effprobe.backends import machine
from effprobe.backends.base import inputs_for, session_type
from effprobe.backends.onnx_sessions import open_session
from effprobe.data.staging import staged
from effprobe.errors import CannotRun, NoKernel, UsageError, show_traceback_if_verbose
from effprobe.models import memory
from effprobe.models.base import Model
from effprobe.models.subject import Subject
from effprobe.results.counts import Totals
from effprobe.results.records import Cost, Machine
from effprobe.results.storage import write_atomically
from effprobe.results.target import Target
from effprobe.timing.plan import Load
from effprobe.timing.worker import Supervision


@dataclass(frozen=True)
class Preparation:
    """Loads of one model at one batch and precision, which share a count and an export."""

    loads: tuple[Load, ...]
    seed: int
    free_bytes: int


@dataclass(frozen=True)
class Exported:
    position: int
    ms: float


def describe_machine(with_torch: bool, supervision: Supervision) -> Iterator[Machine]:
    yield machine.describe(with_torch=with_torch)


def has_tf32(target: Target, supervision: Supervision) -> Iterator[bool]:
    from effprobe.backends import cuda

    yield cuda.has_tf32(target)


def check_target(target: Target, supervision: Supervision) -> Iterator[int | CannotRun]:
    """Yields the free memory of the target's device, or why the target cannot run."""
    try:
        session_type(target.backend).check(target)
    except CannotRun as refusal:
        show_traceback_if_verbose()
        yield refusal
        return
    if target.on_cuda:
        from effprobe.backends import cuda

        yield cuda.free_bytes(target)
    else:
        yield memory.free_bytes()


def stage(
    job: tuple[Subject, list[int | None], int, bool], supervision: Supervision
) -> Iterator[Subject | UsageError]:
    subject, batches, seed, on_cuda = job
    downloads = getattr(subject.source, "pretrained", False)
    try:
        with supervision.patience() if downloads else contextlib.nullcontext():
            found = staged(subject, batches, seed)
        yield replace(found, needs_gpu=on_cuda and _needs_gpu(found))
    except UsageError as error:
        show_traceback_if_verbose()
        yield UsageError(str(error))  # without its cause, which may not pickle
    gc.collect()


def _needs_gpu(subject: Subject) -> bool:
    try:
        if subject.onnx_file:
            open_session(subject.onnx_file, Target(backend="onnxruntime"))
    except NoKernel:
        return True
    return False


def prepare(job: Preparation, supervision: Supervision) -> Iterator[Cost | Exported]:
    """Yields the cost, and then each export. The steps are positions in `job.loads`."""
    model, target = job.loads[0].model, job.loads[0].target.model_copy(update={"threads": 1})
    cost = cost_of(model, target, job.seed)
    yield cost
    # Trying anyway would invite the system to kill processes, not always ours.
    if cost.largest_operator_bytes > job.free_bytes:
        raise MemoryError(
            f"One operator needs {cost.largest_operator_bytes / 1e9:.1f} GB, "
            f"and {job.free_bytes / 1e9:.1f} GB is free. Use a smaller batch or input."
        )
    for position, load in enumerate(job.loads):
        supervision.step(position)
        began = perf_counter()
        if made := session_type(load.target.backend).prepare(model, target, job.seed):
            took = made.with_name("export_ms")  # kept with it, for the runs that find it cached
            if not took.exists():
                write_atomically(took, f"{1e3 * (perf_counter() - began)}".encode())
            yield Exported(position, float(took.read_bytes()))
    gc.collect()


def cost_of(model: Model, target: Target, seed: int) -> Cost:
    inputs = inputs_for(model, target)
    if model.onnx_file:
        from effprobe.cost.onnx.counter import count as count_onnx
        from effprobe.models.onnx_file import OnnxFile

        tally = count_onnx(OnnxFile.read(model.onnx_file), inputs, seed)
    else:
        from effprobe.backends.tensors import network_for
        from effprobe.cost.pytorch.counter import count

        tally = count(network_for(model, target, seed), inputs, seed)
    operators = tally.operators()
    totals = Totals.of(operators)
    return Cost(
        params=totals.params,
        madds=totals.madds,
        memory_bytes=totals.memory_bytes,
        weight_bytes=totals.params * (2 if target.precision in ("fp16", "bf16") else 4),
        largest_operator_bytes=max(
            (x.activation_bytes + x.weight_bytes for x in operators), default=0
        ),
        operators=totals.calls,
        uncounted=sorted(tally.uncounted),
        # What NumPy does with the values cannot be seen.
        depends_on_values=tally.depends_on_values or "Tensor.numpy" in tally.uncounted,
    )
