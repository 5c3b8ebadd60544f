"""Runs a model on its samples, and cuts each call's outputs into the answers of single samples."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Outputs, is_finite, session_type
from effprobe.checks.tensors import distance
from effprobe.data.samples import Arrays, Batch, Sample
from effprobe.errors import described, show_traceback_if_verbose
from effprobe.models.base import Model
from effprobe.results.privacy import anonymous
from effprobe.results.target import Target
from effprobe.timing.worker import Supervision

Item = TypeVar("Item")

# Past this, more calls have nothing to add.
_CLEAR_EFFECT = 1.0
# Less than this is what several threads do to the order of a sum.
_LEAST_NOISE = 1e-4
_ROW_OF_A_LIST = re.compile(r"([0-9]+)\.([^\W\d].*)")
_OVER_POSITIONS = re.compile(r"start|end", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    sample: Sample
    outputs: Outputs
    """Without the batch axis, and without padding."""
    problem: str | None = None
    """What the call raised."""

    @property
    def finite(self) -> bool:
        return all(map(is_finite, self.outputs.values()))


class Answerer:
    """A loaded model, and what its calls have shown so far."""

    def __init__(self, model: Model, target: Target, seed: int, supervision: Supervision) -> None:
        # A replay gives the same values, but takes only one shape.
        self.target = (
            target.model_copy(update={"mode": "eager"}) if target.mode == "graph" else target
        )
        self.model, self._seed, self._supervision = model, seed, supervision
        supervision.step(0)
        self.session = session_type(target.backend)(model, self.target, seed)
        self._runner = self.session.runner(self.target.mode)
        self.output_names: list[str] = []
        """For an export: what the model that it was made from calls its outputs."""
        self.input_effect = 0.0
        """How far other inputs have moved the outputs from the first ones."""
        self.shapes_vary = False
        self.random = False
        self.quickest_ms = float("inf")
        self.first: Outputs | None = None

    def call(self, arrays: Arrays, *, reseed: bool = True) -> Outputs:
        self._supervision.step(0)
        self._runner.activate()
        if reseed:
            self.session.reseed(self._seed)
        self.session.feed(arrays)
        began = perf_counter()
        self._runner.call()
        self.quickest_ms = min(self.quickest_ms, 1e3 * (perf_counter() - began))
        outputs = self.session.outputs()
        if len(self.output_names) >= len(outputs) > 0:
            return dict(zip(self.output_names, outputs.values(), strict=False))
        return outputs

    def answers(self, batches: Iterable[Batch]) -> Iterator[Answer]:
        for batch in batches:
            try:
                outputs = self.call(batch.arrays)
                self._observe(batch, outputs)
            except Exception as error:
                show_traceback_if_verbose()
                problem = anonymous(described(error))
                yield from (Answer(sample, {}, problem) for sample in batch.samples)
                continue
            for row, sample in enumerate(batch.samples):
                own = _row_of(outputs, row, batch.rows)
                is_signal = bool(batch.arrays) and batch.arrays[0].dtype.kind == "f"
                yield Answer(
                    sample, {name: _unpadded(name, x, sample, is_signal) for name, x in own.items()}
                )

    def _observe(self, batch: Batch, outputs: Outputs) -> None:
        if self.first is None:
            self.first = outputs
            self.random = distance(self.call(batch.arrays, reseed=False), outputs) > _LEAST_NOISE
            return
        shapes = ([x.shape for x in each.values()] for each in (outputs, self.first))
        self.shapes_vary |= next(shapes) != next(shapes)
        if self.input_effect < _CLEAR_EFFECT:
            self.input_effect = max(self.input_effect, distance(outputs, self.first))


def by_name(items: Sequence[Item], names: Sequence[object], wanted: Sequence[object]) -> list[Item]:
    """In the wanted order if both sides have the same names, and otherwise as they are."""
    if len(set(names)) == len(items) and set(names) == set(wanted):
        return [items[names.index(name)] for name in wanted]
    return list(items)


def paired_names(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Outputs of one name belong together, and the others go by their order."""
    rest = [x for x in ours if x not in theirs], [x for x in theirs if x not in ours]
    pairs = {name: name for name in ours if name in theirs} | dict(zip(*rest, strict=False))
    return {name: pairs[name] for name in ours if name in pairs}


def _row_of(outputs: Outputs, row: int, rows: int) -> Outputs:
    """An output with no batch axis belongs to every row. A list of dicts has one for each."""
    listed = [_ROW_OF_A_LIST.fullmatch(name) for name in outputs]
    if all(listed) and {int(x[1]) for x in listed if x} == set(range(rows)):
        return {x[2]: outputs[x[0]] for x in listed if x and int(x[1]) == row}
    return {
        name: np.asarray(values[row]) if values.shape[:1] == (rows,) else values
        for name, values in outputs.items()
    }


def _unpadded(name: str, values: NDArray[Any], sample: Sample, is_signal: bool) -> NDArray[Any]:
    mask = sample.mask
    by_step = values.ndim > 1 or values.dtype.kind != "f" or _OVER_POSITIONS.search(name)
    if mask is None or not values.ndim or not by_step:
        return values
    steps = len(values)
    # A model of sound gives one frame for several steps of its input.
    if steps == len(mask) or (is_signal and 1 < steps < len(mask)):
        return np.asarray(values[mask[np.arange(steps) * len(mask) // steps]])
    return values
