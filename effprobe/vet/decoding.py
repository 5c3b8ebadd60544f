"""Tries a decoder's second step, since a call with an empty cache never reads the cache."""

from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.checks.answering import Answerer
from effprobe.checks.comparing import Check
from effprobe.checks.tensors import distance
from effprobe.data.choosing import samples_of
from effprobe.data.samples import Arrays, Batch
from effprobe.errors import described
from effprobe.models.caches import CACHE_SWITCH, is_cache
from effprobe.models.inputs import Input
from effprobe.results.agreement import EXACT
from effprobe.results.privacy import anonymous
from effprobe.vet.dynamic import OtherSize

_TITLE = "a filled cache"
_SAMPLES = 5
# How much further from the original the second step may be than the first.
_SLACK = 3


def with_filled_cache(check: Check, tolerance: float | None, seed: int) -> list[OtherSize]:
    """Empty if there is no cache, or no reference that shows what the step should give."""
    model, batch = check.model, check.model.target.batch
    inputs = check.subject.inputs(batch)
    if not check.others or not any(is_cache(x) and 0 in x.sizes for x in inputs):
        return []
    other, samples = check.others[0], samples_of(check.subject, batch, seed)
    first_errors, second_errors = [], []
    for position in range(1, _SAMPLES + 1):
        arrays = samples.for_call(position)
        try:
            whole, expected = _expected(check, other, arrays, position, seed)
        except Exception:  # the original cannot take that step, so nothing is owed
            continue
        try:
            first_errors.append(_error(_last_token(model, arrays), whole))
            second_errors.append(_error(_second_step(model, inputs, arrays), expected))
        except Exception as error:
            return [OtherSize(_TITLE, anonymous(described(error)))]
    if not second_errors or other.random:
        return []
    if median(second_errors) > max(tolerance or EXACT, _SLACK * median(first_errors)):
        return [OtherSize(_TITLE, "its outputs for the next token differ from the original's.")]
    return [OtherSize(_TITLE)]


def _expected(
    check: Check, other: Answerer, arrays: Arrays, position: int, seed: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The reference's last token from one call, and from two if it has a cache too."""
    inputs = other.model.inputs(other.target.batch)
    if any(map(is_cache, inputs)):
        own = check.in_order_of(other)(Batch(arrays, 1, [])).arrays
        return _last_token(other, own), _second_step(other, inputs, own)
    if not other.model.dataset or other.target.batch != check.model.target.batch:
        raise LookupError("it takes other inputs")
    whole = _last_token(other, samples_of(other.model, other.target.batch, seed).for_call(position))
    return whole, whole


def _second_step(answerer: Answerer, inputs: list[Input], arrays: Arrays) -> NDArray[Any]:
    """All tokens but the last fill the cache, which is the last of the outputs."""
    pairs = list(zip(inputs, arrays, strict=True))
    tokens = next(x.shape[1] for spec, x in pairs if not is_cache(spec) and x.ndim > 1)

    def is_by_token(spec: Input, values: NDArray[Any]) -> bool:
        return not is_cache(spec) and values.shape[1:2] == (tokens,)

    earlier = answerer.call([x[:, :-1] if is_by_token(spec, x) else x for spec, x in pairs])
    filled = iter(list(earlier.values())[-sum(map(is_cache, inputs)) :])
    step = []
    for spec, values in pairs:
        if is_cache(spec):
            step.append(next(filled))
        elif spec.name == CACHE_SWITCH:
            step.append(np.ones_like(values))
        else:
            is_cut = is_by_token(spec, values) and spec.role != "mask"
            step.append(values[:, -1:] if is_cut else values)
    return _last_token(answerer, step)


def _last_token(answerer: Answerer, arrays: Arrays) -> NDArray[Any]:
    return np.asarray(next(iter(answerer.call(arrays).values()))[:, -1], np.float64)


def _error(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
    """Scores over a vocabulary can share a large offset, which would hide a difference."""
    if not np.isfinite(ours[np.isfinite(theirs)]).all():
        return np.inf
    centred = ({"": x - np.median(x, axis=-1, keepdims=True)} for x in (ours, theirs))
    return distance(*centred)
