"""Tries each symbolic size of a model at another value."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Outputs, is_finite
from effprobe.checks.answering import Answerer, paired_names
from effprobe.checks.comparing import Check
from effprobe.checks.tensors import distance
from effprobe.data.dataset import DatasetSamples
from effprobe.data.generated import Generated
from effprobe.data.samples import Arrays, Batch
from effprobe.errors import described, show_traceback_if_verbose
from effprobe.models.caches import is_cache
from effprobe.models.inputs import BATCH, Input, arrays
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.settling import with_batch_named
from effprobe.models.subject import Subject
from effprobe.results.agreement import EXACT
from effprobe.results.privacy import anonymous

_SHORTEST_TO_HALVE = 16
# Dynamic quantization depends on the rest of the batch, but not by this much.
_GROSS_ERROR = 0.5


@dataclass(frozen=True)
class OtherSize:
    name: str
    problem: str | None = None


class _Symbol(NamedTuple):
    name: str
    spellings: set[str]
    """What the file calls it."""
    axes: list[tuple[int, int]]
    """Each an input's position and an axis."""


def other_sizes(check: Check, tolerance: float | None, seed: int) -> list[OtherSize]:
    """With a tolerance, the outputs must also be those of the first reference."""
    inputs = check.subject.inputs(check.model.target.batch)
    return [
        _at_another_size(check, inputs, symbol, tolerance, seed)
        for symbol in _symbols(check.subject, check.model.target.backend, seed)
        if not any(axis in inputs[place].varying for place, axis in symbol.axes)  # as samples do
    ]


def _symbols(subject: Subject, backend: str, seed: int) -> list[_Symbol]:
    """Our own exports have none that the samples do not try."""
    stated: list[Input] = []
    if subject.onnx_file:
        stated = OnnxFile.read(subject.onnx_file).inputs
    elif backend == "torch" and getattr(subject.source, "file", None):
        stated = [each for each in subject.network(seed).stated if each.fixed]
    found: dict[str, _Symbol] = {}
    for position, each in enumerate(stated):
        sizes = zip(each.shape or (), with_batch_named(each).shape or (), strict=True)
        for axis, (spelling, name) in enumerate(sizes):
            if isinstance(name, str):
                own = found.setdefault(name, _Symbol(name, set(), []))
                own.spellings.add(spelling)
                own.axes.append((position, axis))
    # Sizes that follow from each other, as in "past + sequence", cannot change one at a time.
    tied = any("+" in name for name in found) or any(map(is_cache, stated))
    return [symbol for symbol in found.values() if symbol.name == BATCH or not tied]


def _at_another_size(
    check: Check, inputs: list[Input], symbol: _Symbol, tolerance: float | None, seed: int
) -> OtherSize:
    """Models rightly have a longest or a shortest size, so one other size that works is enough."""
    place, axis = symbol.axes[0]
    now = inputs[place].sizes[axis]
    if symbol.name == BATCH:
        sizes = [now + 1]
    else:
        sizes = [now // 2, 2 * now] if now >= _SHORTEST_TO_HALVE else [2 * now or 1]
    usual = arrays(inputs, seed)
    others = Generated(inputs, 1, seed).for_call(1)
    for size in sizes:
        title, values = f"{symbol.name} {size}", _resized(inputs, usual, others, symbol, size)
        try:
            outputs = check.model.call(values)
        except Exception as error:
            show_traceback_if_verbose()
            problem = anonymous(described(error))
            continue
        if not all(map(is_finite, outputs.values())):
            return OtherSize(title, "its outputs are not finite.")
        if misshapen := _misshapen(check.subject, outputs, symbol, size):
            return OtherSize(title, misshapen)
        if tolerance and _gap(check, values, outputs, symbol, size) > tolerance:
            return OtherSize(title, "its outputs differ from the original's.")
        if symbol.name == BATCH and _lost_its_mask(check, tolerance):
            return OtherSize(title, "padding changes a sample's outputs, but not the original's.")
        return OtherSize(title)
    return OtherSize(title, problem)


def _lost_its_mask(check: Check, tolerance: float | None) -> bool:
    """At batch 1, samples have no padding, so a mask that an export has lost would not show."""
    dataset, inputs = check.subject.dataset, check.subject.inputs_at_any_batch()
    has_mask = any(each.role == "mask" and each.varying for each in inputs)
    if not (dataset and dataset.batchable and has_mask and check.others):
        return False
    ours, theirs = (_effect_of_padding(each) for each in (check.model, check.others[0]))
    return theirs <= EXACT and math.inf > ours > (tolerance or _GROSS_ERROR)


def _effect_of_padding(answerer: Answerer) -> float:
    """On the shortest sample, when it shares a batch with the longest."""
    dataset = answerer.model.dataset
    assert dataset
    by_size = sorted(dataset.timed, key=dataset.timed.__getitem__)
    alone, padded = (
        next(answerer.answers([DatasetSamples(dataset, len(indices)).batch_of(indices)]))
        for indices in (by_size[:1], [by_size[0], by_size[-1]])
    )
    if alone.problem or padded.problem:
        return math.inf
    floats = [name for name, values in alone.outputs.items() if values.dtype.kind == "f"]
    return distance(*({name: x.outputs[name] for name in floats} for x in (padded, alone)))


def _resized(
    inputs: list[Input], usual: Arrays, others: Arrays, symbol: _Symbol, size: int
) -> Arrays:
    """Made-up values go on with other ones, and real ones are repeated."""
    resized = list(usual)
    for place, axis in symbol.axes:
        values = resized[place]
        if values.shape == others[place].shape:
            values = np.concatenate([values, others[place]], axis)
        if values.shape[axis]:
            resized[place] = np.take(values, range(size), axis, mode="wrap")
        else:
            shape = (*values.shape[:axis], size, *values.shape[axis + 1 :])
            resized[place] = np.zeros(shape, values.dtype)
    if symbol.name != BATCH and (0, 1) in symbol.axes:
        for place in (n for n, each in enumerate(inputs) if each.role == "length"):
            resized[place] = np.full_like(resized[place], size)
    return resized


def _gap(check: Check, values: Arrays, outputs: Outputs, symbol: _Symbol, size: int) -> float:
    """From the reference's outputs. One that takes no other batch gets the first rows alone."""
    other = check.others[0]
    if other.random:
        return 0.0
    fewer = [_first_rows(x, place, symbol, size - 1) for place, x in enumerate(values)]
    for attempt in (values, fewer) if symbol.name == BATCH else (values,):
        try:
            expected = other.call(check.in_order_of(other)(Batch(attempt, 1, [])).arrays)
        except Exception:
            continue
        theirs = {
            name: expected[own]
            for name, own in paired_names(list(outputs), list(expected)).items()
            if _is_comparable(outputs[name], expected[own], size, whole=attempt is values)
        }
        return distance({name: outputs[name] for name in theirs}, theirs)
    return 0.0


def _is_comparable(ours: Any, theirs: Any, size: int, *, whole: bool) -> bool:
    """Labels flip at a tie, and an output with no batch axis has no first rows."""
    return bool(
        ours.dtype.kind == theirs.dtype.kind == "f" and (whole or ours.shape[:1] == (size,))
    )


def _first_rows(values: NDArray[Any], place: int, symbol: _Symbol, rows: int) -> NDArray[Any]:
    for axis in (axis for own, axis in symbol.axes if own == place):
        values = np.take(values, range(rows), axis)
    return values


def _misshapen(subject: Subject, outputs: Outputs, symbol: _Symbol, size: int) -> str | None:
    for stated in OnnxFile.read(subject.onnx_file).outputs if subject.onnx_file else ():
        shape = outputs[stated.name].shape if stated.name in outputs else ()
        pairs = zip(stated.shape or (), shape, strict=False)
        if any(spelling in symbol.spellings and found != size for spelling, found in pairs):
            return f"its output {stated.spelling} comes out as {'x'.join(map(str, shape))}."
    return None
