"""Checks a converted model's outputs against those of the model as it was written."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Session, session_type
from effprobe.models.base import Model
from effprobe.models.inputs import Input, arrays
from effprobe.results.target import Mode, Target

Outputs = Sequence[NDArray[Any]]

# Stands for outputs that cannot be set side by side, or are not finite. JSON has no infinity.
UNRELATED = 1e9
_OTHER_SEED = 2**32


def check(model: Model, target: Target, seed: int, outputs: Outputs) -> dict[str, float | bool]:
    """The error, and for scale how far another input moves the original's outputs."""
    # Masked scores are minus infinity on purpose.
    finite = all((each < np.inf).all() for each in outputs if each.dtype.kind == "f")
    original = original_target(model, target)
    if target == original:
        return {"finite": finite}
    inputs = model.inputs(target.batch)
    feeds = [arrays(inputs, seed), arrays(_without_own_floats(inputs), _OTHER_SEED)]
    session = session_type(original.backend)(model, original, seed)
    expected, other = call_with(session, "eager", feeds)
    return {
        "finite": finite,
        "output_error": relative_error(outputs, expected),
        "input_effect": relative_error(other, expected),
    }


def relative_error(found: Outputs, expected: Outputs) -> float:
    """The largest, over the outputs, of the norm of the difference over that of the original."""
    if [each.shape for each in found] != [each.shape for each in expected]:
        return UNRELATED
    errors = []
    for ours, theirs in zip(found, expected, strict=True):
        reference = theirs.astype(np.result_type(theirs, np.float64))
        # Masked scores are infinite on both sides, and say nothing of the scale.
        both = np.isfinite(reference) | (ours != theirs)
        gap, scale = (
            float(np.linalg.norm(x)) for x in (ours[both] - reference[both], reference[both])
        )
        errors.append(gap / scale if scale else gap and UNRELATED)
    return max((x if math.isfinite(x) else UNRELATED for x in errors), default=0.0)


def _without_own_floats(inputs: list[Input]) -> list[Input]:
    """The user's own integers stay, since only they are known to be valid."""
    return [x if x.integral else replace(x, values=None) for x in inputs]


def call_with(session: Session, mode: Mode, feeds: Iterable[Outputs]) -> Iterator[Outputs]:
    runner = session.runner(mode)
    runner.activate()
    for values in feeds:
        session.feed(values)
        runner.call()
        yield [each.copy() for each in session.outputs()]


def original_target(model: Model, target: Target) -> Target:
    """Where the model runs as it was written."""
    backend = "onnxruntime" if model.onnx_file else "torch"
    return Target(backend=backend, batch=target.batch, threads=target.threads)
