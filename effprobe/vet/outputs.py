"""A worker's job: run a model on several inputs and sizes, beside its original if it has one."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from effprobe.backends import export
from effprobe.backends.base import Session, session_type
from effprobe.errors import described
from effprobe.models.base import Model
from effprobe.models.inputs import BATCH, Input, arrays
from effprobe.models.settling import with_batch_named
from effprobe.models.variety import varied
from effprobe.results.privacy import anonymous
from effprobe.results.target import Target
from effprobe.timing import parity
from effprobe.timing.parity import Outputs
from effprobe.timing.plan import Case
from effprobe.timing.worker import Supervision

if TYPE_CHECKING:
    from effprobe.models.network import Network

_SHORTEST_TO_HALVE = 16


@dataclass(frozen=True)
class Tried:
    """One input, or one other size of a dynamic dimension."""

    name: str
    finite: bool = True
    error: float | None = None
    effect: float = 0.0
    """How far the original's outputs lie from those for the first input."""
    problem: str | None = None
    call_ms: float = 0.0


@dataclass(frozen=True)
class Examined:
    inputs: list[Tried]
    sizes: list[Tried]
    file_bytes: int


def examine(job: tuple[Case, Model | None, int], supervision: Supervision) -> Iterator[Examined]:
    case, original, seed = job
    model, target = case.model, case.target
    inputs = model.inputs(target.batch)
    feeds = dict(varied(inputs, seed))
    tried = list(_on_each(model, original, target, seed, feeds, supervision))
    sizes = [
        _at_another_size(case, original, seed, name, axes, supervision)
        for name, axes in _dynamic_axes(model, target, seed).items()
    ]
    yield Examined(tried, sizes, _file_bytes(model, target, seed))


def _on_each(
    model: Model,
    original: Model | None,
    target: Target,
    seed: int,
    feeds: Mapping[str, Outputs],
    supervision: Supervision,
) -> Iterator[Tried]:
    def call(session: Session, on: Target, values: Outputs) -> Outputs:
        supervision.step(0)
        return next(parity.call_with(session, "eager" if on.mode == "graph" else on.mode, [values]))

    expected: dict[str, Outputs] = {}
    if original:
        plain = parity.original_target(original, target)
        reference = session_type(plain.backend)(original, plain, seed)
        for name, values in feeds.items():
            # What the original cannot take is no valid input, the first apart.
            with contextlib.suppress(*[Exception] * bool(expected)):
                if _finite(outputs := call(reference, plain, values)) or not expected:
                    expected[name] = outputs
        del reference
    session = session_type(target.backend)(model, target, seed)
    for number, name in enumerate(expected or feeds):
        began = perf_counter()
        try:
            found = call(session, target, feeds[name])
        except Exception as error:
            if not number:
                raise
            if original:
                yield Tried(name, problem=anonymous(described(error)))
            continue
        tried = Tried(name, _finite(found), call_ms=1e3 * (perf_counter() - began))
        if original:
            first = next(iter(expected.values()))
            tried = replace(
                tried,
                error=parity.relative_error(found, expected[name]),
                effect=parity.relative_error(expected[name], first),
            )
        yield tried


def _finite(outputs: Outputs) -> bool:
    return all(np.isfinite(each).all() for each in outputs if each.dtype.kind in "fc")


def _dynamic_axes(model: Model, target: Target, seed: int) -> dict[str, list[tuple[int, int]]]:
    """For each symbolic size, the inputs and axes that have it. Our own exports have none."""
    stated: list[Input] = []
    if model.onnx_file:
        from effprobe.models.onnx_file import OnnxFile

        stated = OnnxFile.read(model.onnx_file).inputs
    elif target.backend == "torch":
        stated = [each for each in model.network(seed).stated if each.fixed]
    found: dict[str, list[tuple[int, int]]] = {}
    for position, each in enumerate(map(with_batch_named, stated)):
        for axis, size in enumerate(each.shape or ()):
            if isinstance(size, str):
                found.setdefault(size, []).append((position, axis))
    return found


def _at_another_size(
    case: Case,
    original: Model | None,
    seed: int,
    name: str,
    axes: list[tuple[int, int]],
    supervision: Supervision,
) -> Tried:
    """Models rightly have a longest or a shortest size, so one other size that works is enough."""
    model, target = case.model, case.target.model_copy(update={"mode": "eager"})
    inputs = model.inputs(target.batch)
    now = inputs[axes[0][0]].sizes[axes[0][1]]
    sizes = (
        [now + 1] if name == BATCH else [now // 2] * (now >= _SHORTEST_TO_HALVE) + [2 * now or 1]
    )
    graph = export.graph_path(model, target, seed) if model.onnx_file else None
    if graph and target.precision == "int8":  # which that graph is already
        target = target.model_copy(update={"precision": "fp32"})
    for size in sizes:
        resized = [
            _resized(x, [a for n, a in axes if n == place], size) for place, x in enumerate(inputs)
        ]
        ours, title = _Resized(model, resized, graph), f"{name} {size}"
        theirs = original and _Resized(original, resized, original.onnx_file)
        feeds = {title: arrays(resized, seed)}
        for reference in dict.fromkeys([theirs, None]):  # the original's sizes may be fixed
            try:
                (tried,) = _on_each(ours, reference, target, seed, feeds, supervision)
            except Exception as error:
                problem = anonymous(described(error))
            else:
                return tried
    return Tried(title, problem=problem)


def _resized(spec: Input, axes: list[int], size: int) -> Input:
    values = spec.values
    for axis in axes if values is not None else ():
        values = np.take(values, range(size), axis, mode="wrap")
    shape = tuple(size if axis in axes else old for axis, old in enumerate(spec.sizes))
    return replace(spec, shape=shape, values=values)


@dataclass(frozen=True, eq=False)
class _Resized:
    model: Model
    resized: list[Input]
    onnx_file: Path | None

    scratch = None

    def network(self, seed: int) -> "Network":
        return self.model.network(seed)

    def inputs(self, batch: int) -> list[Input]:
        return self.resized

    def fingerprint(self) -> str:
        return self.model.fingerprint()


def _file_bytes(model: Model, target: Target, seed: int) -> int:
    """The graph with its weights, or else the weights in the target's precision."""
    if target.backend == "onnxruntime":
        from effprobe.models.onnx_file import OnnxFile

        files = OnnxFile.read(export.graph_path(model, target, seed)).files
        return sum(each.stat().st_size for each in files)
    from effprobe.backends.tensors import network_for, saved_bytes

    return saved_bytes(network_for(model, target, seed).module)
