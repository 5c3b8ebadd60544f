"""A worker's jobs for a vet: all that shows when a model is run, besides its speed."""

import contextlib
import functools
import tracemalloc
from collections.abc import Iterator
from dataclasses import dataclass

from effprobe.backends import export
from effprobe.checks.comparing import Check
from effprobe.checks.jobs import AnswersJob, Checked, checked
from effprobe.data.choosing import samples_of
from effprobe.models.files import FileKind, kind_of
from effprobe.models.identity import onnx_weights_digest, torch_weights_digest
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.subject import Subject
from effprobe.results.target import Target
from effprobe.timing.worker import Supervision
from effprobe.vet.decoding import with_filled_cache
from effprobe.vet.dynamic import OtherSize, other_sizes

_CALLS_IN_A_SPAN = 3
# Below this, it is Python's own bookkeeping, or a list of a few numbers.
_LEAST_LEAK_BYTES = 10_000


@dataclass(frozen=True)
class VetJob(AnswersJob):
    tolerance: float | None = None
    """For the outputs at other sizes."""
    has_budgets: bool = False


@dataclass(frozen=True)
class Examined:
    checked: Checked
    sizes: list[OtherSize]
    kept_bytes: int
    """What each call adds to the model's memory."""
    file_bytes: int


def examine(job: VetJob, supervision: Supervision) -> Iterator[float | Examined]:
    check = job.loaded(supervision)
    found = yield from checked(job, check)
    kept_bytes = 0
    if job.has_budgets and check.model.session.runs_python and job.subject.scratch:
        with contextlib.suppress(Exception):  # the gate on crashes tells of that
            kept_bytes = _kept_bytes(check, job.seed)
    # What differs at the usual size is for the gate on parity to tell.
    agrees = all(x.status != "fail" for own in found.answers.agreements[:1] for x in own.measures)
    sizes = other_sizes(check, job.tolerance if agrees else None, job.seed)
    sizes += with_filled_cache(check, job.tolerance, job.seed) if agrees else []
    yield Examined(found, sizes, kept_bytes, _file_bytes(job.subject, job.target, job.seed))


def weights_digests(job: tuple[list[Subject], int], supervision: Supervision) -> Iterator[str]:
    subjects, seed = job
    for subject in subjects:
        supervision.step(0)
        if subject.onnx_file:
            yield onnx_weights_digest(OnnxFile.read(subject.onnx_file))
        else:
            yield torch_weights_digest(subject.built(seed).module)


def _kept_bytes(check: Check, seed: int) -> int:
    """A cache or a leak grows in each of two spans of calls. Every span ends on the same input."""
    model = check.model
    samples = samples_of(check.subject, model.target.batch, seed)
    positions = iter(range(1, 3 * _CALLS_IN_A_SPAN))
    call = functools.partial(model.call, reseed=False)
    tensors, others = [], []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(_CALLS_IN_A_SPAN - 1):
            call(samples.for_call(next(positions)))
        call(samples.for_call(0))
        tensors.append(model.session.tensor_bytes())
        others.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    in_tensors, in_others = (
        min(x[1] - x[0], x[2] - x[1]) // _CALLS_IN_A_SPAN for x in (tensors, others)
    )
    return max(in_tensors, in_others if in_others >= _LEAST_LEAK_BYTES else 0)


def _file_bytes(subject: Subject, target: Target, seed: int) -> int:
    """The graph with its weights, or else the weights in the target's precision."""
    if target.backend == "onnxruntime":
        files = OnnxFile.read(export.graph_path(subject, target, seed)).files
        return sum(each.stat().st_size for each in files)
    file = getattr(subject.source, "file", None)
    if file and target.precision == "fp32" and kind_of(file) is not FileKind.PICKLE:
        return int(file.stat().st_size)  # a frozen program holds its weights as constants
    from effprobe.backends.tensors import network_for, saved_bytes

    return saved_bytes(network_for(subject, target, seed).module)
