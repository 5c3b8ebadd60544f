"""A worker's job: run a model on several inputs and sizes, beside its original if it has one."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from effprobe.backends import export
from effprobe.backends.base import Session, session_type
from effprobe.errors import described
from effprobe.models.base import Model
from effprobe.models.inputs import BATCH, Input, arrays
from effprobe.models.onnx_file import OnnxFile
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

Item = TypeVar("Item")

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
    shapes: Sequence[tuple[int, ...]] = ()


class _Dynamic(NamedTuple):
    name: str
    symbols: set[str]
    """What the file calls it."""
    axes: list[tuple[int, int]]
    """Each an input's position and an axis."""


@dataclass(frozen=True)
class Examined:
    inputs: list[Tried]
    sizes: list[Tried]
    file_bytes: int


def examine(job: tuple[Case, Model | None, int], supervision: Supervision) -> Iterator[Examined]:
    case, original, seed = job
    model, target = case.model, case.target
    inputs = model.inputs(target.batch)
    feeds = varied(inputs, seed)
    tried = list(_on_each(model, original, target, seed, feeds, supervision))
    sizes = [
        _at_another_size(case, original, seed, each, supervision)
        for each in _dynamic_sizes(model, target, seed)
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
        their_inputs, our_inputs = (_names(x.inputs(target.batch)) for x in (original, model))
        their_outputs, our_outputs = (_names(_stated_outputs(x)) for x in (original, model))
        for number, (name, values) in enumerate(feeds.items()):
            # What the original cannot take is no valid input. The first had to be one.
            with contextlib.suppress(*[Exception] * bool(number)):
                outputs = call(reference, plain, by_name(values, our_inputs, their_inputs))
                if _finite(outputs):
                    expected[name] = by_name(outputs, their_outputs, our_outputs)
        del reference
    session = session_type(target.backend)(model, target, seed)
    for number, (name, values) in enumerate(feeds.items()):
        if original and number and name not in expected:
            continue
        began = perf_counter()
        try:
            found = call(session, target, values)
        except Exception as error:
            if not number:
                raise
            if original:
                yield Tried(name, problem=anonymous(described(error)))
            continue
        call_ms, shapes = 1e3 * (perf_counter() - began), [each.shape for each in found]
        tried = Tried(name, _finite(found), call_ms=call_ms, shapes=shapes)
        if name in expected:
            tried = replace(
                tried,
                error=parity.relative_error(found, expected[name]),
                effect=parity.relative_error(expected[name], next(iter(expected.values()))),
            )
        yield tried


def by_name(items: Sequence[Item], names: Sequence[object], wanted: Sequence[object]) -> list[Item]:
    """In the wanted order if both sides have the same names, and otherwise as they are."""
    if len(set(names)) == len(items) and set(names) == set(wanted):
        return [items[names.index(name)] for name in wanted]
    return list(items)


def _names(ports: Sequence[Input]) -> list[str | None]:
    return [each.name for each in ports]


def _stated_outputs(model: Model) -> list[Input]:
    return OnnxFile.read(model.onnx_file).outputs if model.onnx_file else []


def _finite(outputs: Outputs) -> bool:
    return all(np.isfinite(each).all() for each in outputs if each.dtype.kind in "fc")


def _dynamic_sizes(model: Model, target: Target, seed: int) -> list[_Dynamic]:
    """Our own exports have none."""
    stated: list[Input] = []
    if model.onnx_file:
        stated = OnnxFile.read(model.onnx_file).inputs
    elif target.backend == "torch":
        stated = [each for each in model.network(seed).stated if each.fixed]
    found: dict[str, _Dynamic] = {}
    for position, each in enumerate(stated):
        sizes = zip(each.shape or (), with_batch_named(each).shape or (), strict=True)
        for axis, (symbol, name) in enumerate(sizes):
            if isinstance(name, str):
                own = found.setdefault(name, _Dynamic(name, set(), []))
                own.symbols.add(symbol)
                own.axes.append((position, axis))
    return list(found.values())


def _at_another_size(
    case: Case, original: Model | None, seed: int, dynamic: _Dynamic, supervision: Supervision
) -> Tried:
    """Models rightly have a longest or a shortest size, so one other size that works is enough."""
    model, target = case.model, case.target.model_copy(update={"mode": "eager"})
    inputs, name, axes = model.inputs(target.batch), dynamic.name, dynamic.axes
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
        theirs = None
        if original:
            in_order = by_name(resized, _names(inputs), _names(original.inputs(target.batch)))
            theirs = _Resized(original, in_order, original.onnx_file)
        feeds = {title: arrays(resized, seed)}
        for reference in dict.fromkeys([theirs, None]):  # the original's sizes may be fixed
            try:
                (tried,) = _on_each(ours, reference, target, seed, feeds, supervision)
            except Exception as error:
                problem = anonymous(described(error))
            else:
                return replace(tried, problem=_misshapen(model, tried, dynamic, size))
    return Tried(title, problem=problem)


def _misshapen(model: Model, tried: Tried, dynamic: _Dynamic, size: int) -> str | None:
    for stated, shape in zip(_stated_outputs(model), tried.shapes, strict=False):
        pairs = zip(stated.shape or (), shape, strict=False)
        if any(symbol in dynamic.symbols and found != size for symbol, found in pairs):
            return f"its output {stated.spelling} comes out as {'x'.join(map(str, shape))}."
    return None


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
        files = OnnxFile.read(export.graph_path(model, target, seed)).files
        return sum(each.stat().st_size for each in files)
    from effprobe.backends.tensors import network_for, saved_bytes

    return saved_bytes(network_for(model, target, seed).module)
