"""Times each operator that a PyTorch model calls, under the names that the counter gives them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter_ns
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from effprobe.backends.pytorch import TorchSession
from effprobe.cost.pytorch.footprints import Footprint
from effprobe.cost.pytorch.inventory import Inventory, follow_exported_graphs, storages_of
from effprobe.cost.pytorch.operators import KNOWN, tensors_in
from effprobe.cost.pytorch.runners import RealRunner
from effprobe.cost.pytorch.tracer import Tracer
from effprobe.errors import CannotRun
from effprobe.layers.clock import NO_OPERATORS, GpuTrace, LayerClock, layer_of, summed, timed
from effprobe.layers.kernels import kernel_times_ms, stray_kernels
from effprobe.models.base import Model
from effprobe.models.inputs import arrays
from effprobe.results.counts import ConvShape
from effprobe.results.profile import Layer
from effprobe.results.target import Target
from effprobe.workloads.forward import runner_for

_VIEWS = "views"
_MARK = "effprobe operator"
# TorchScript changes its graph after the first two.
_SETTLING_CALLS = 3


class TorchClock(LayerClock):
    def __init__(self, model: Model, target: Target, seed: int, scratch: Path) -> None:
        session = TorchSession(model, target, seed)
        self.plain = runner_for(model, session, target, seed, target.mode)
        eager = runner_for(model, session, target, seed, "eager")
        first = arrays(model.inputs(target.batch), seed)
        for _ in range(_SETTLING_CALLS):
            eager.call()
            session.feed(first)
        self._functions, self._layers = _listed(session, eager.call)
        self._calls_ns: list[list[int]] = []
        # On CUDA, the trace must hold nothing but whole calls of the listed operators.
        keeps_to_first = target.on_cuda

        def prepare(position: int) -> None:
            if keeps_to_first:
                session.feed(first)
            elif eager.prepare:
                eager.prepare(position)

        def call() -> None:
            nonlocal keeps_to_first
            with (_Marker if target.on_cuda else _Stopwatch)() as watch:
                eager.call()
            if watch.functions == self._functions:
                self._calls_ns.append(watch.times_ns)
            elif keeps_to_first:
                raise CannotRun(
                    "The model calls other operators each time, so it has no fixed layers."
                )
            else:  # its operators depend on the sample, and only the first one's are listed
                keeps_to_first = True

        self.profiled = replace(
            eager, call=call, launch=None, prepare=None if target.on_cuda else prepare
        )

    def layers(self, trace: GpuTrace) -> list[Layer]:
        count, stray = len(self._layers), 0.0
        if trace is None:
            calls = [[ns / 1e6 for ns in call] for call in self._calls_ns]
        else:
            marks = (x for x in trace["traceEvents"] if x.get("cat") == "user_annotation")
            spans = sorted((x["ts"], x["ts"] + x["dur"]) for x in marks if x["name"] == _MARK)
            times, stray = kernel_times_ms(spans, trace)
            calls = [times[first : first + count] for first in range(0, len(times), count)]
        # A module's views are too small to be worth a row each.
        parts: dict[object, tuple[Layer, list[Sequence[float]]]] = {}
        for place, (layer, ms) in enumerate(
            zip(self._layers, zip(*calls, strict=True), strict=True)
        ):
            parts.setdefault(layer.name if layer.op == _VIEWS else place, (layer, []))[1].append(ms)
        moved = {place: number for number, place in enumerate(parts)} | {-1: -1}
        layers = [
            timed(layer, summed(times)).model_copy(
                update={"reads": [moved[n] for n in layer.reads]}
            )
            for layer, times in parts.values()
        ]
        return [*layers, stray_kernels(stray / len(calls))] if stray else layers


def _listed(session: TorchSession, call: Callable[[], object]) -> tuple[list[int], list[Layer]]:
    """Each operator that the model itself calls, and its layer."""
    inventory = Inventory(session.module)
    follow_exported_graphs(inventory)
    inputs = tensors_in([*session.args, *session.kwargs.values()])
    with _Lister(inventory, RealRunner(), inputs) as lister:
        call()
    if inventory.exported:  # back to the graph's own code, which is what gets deployed
        vars(session.module).pop("forward", None)
    operators = lister.tally.operators()
    layers = [
        layer_of(parts, KNOWN[call.function].name, [x.op for x in parts]).model_copy(
            update={"conv": call.conv, "reads": call.reads}
        )
        if (parts := operators[call.rows])
        else Layer(name=call.module, op=_VIEWS, kind="data movement")
        for call in lister.calls
    ]
    if not layers:
        raise CannotRun(NO_OPERATORS)
    return [call.function for call in lister.calls], layers


class _Call(NamedTuple):
    function: int
    module: str
    rows: slice
    conv: ConvShape | None
    reads: list[int]


class _Lister(Tracer):
    def __init__(self, inventory: Inventory, runner: RealRunner, inputs: list[Tensor]) -> None:
        super().__init__(inventory, runner, inputs)
        self.calls: list[_Call] = []
        self._inside = False
        self._conv: ConvShape | None = None
        self._writers = dict.fromkeys(storages_of(inputs), -1)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        outermost, self._inside = not self._inside, True
        first = len(self.tally.rows)
        try:
            result = super().__torch_dispatch__(func, types, args, kwargs)
        finally:  # the model may catch it and go on
            self._inside = not outermost
        if outermost:
            taken = storages_of(tensors_in([*args, *(kwargs or {}).values()]))
            reads = dict.fromkeys(self._writers[x] for x in taken if x in self._writers)
            if len(self.tally.rows) > first:  # a view writes nothing
                self._writers |= dict.fromkeys(storages_of(tensors_in([result])), len(self.calls))
            rows, module = slice(first, len(self.tally.rows)), self._inventory.running()
            self.calls.append(_Call(id(func), module, rows, self._conv, list(reads)))
            self._conv = None
        return result

    def _book(self, op: Any, inputs: Any, found: Footprint, *more: Any) -> None:
        self._conv = found.work.conv or self._conv
        super()._book(op, inputs, found, *more)


class _Stopwatch(TorchDispatchMode):
    """Does as little as it can between operators, so as to leave the caches alone."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.functions: list[int] = []
        self.times_ns: list[int] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return Tracer._should_skip_dynamo()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run, kwargs = KNOWN[id(func)].func if id(func) in KNOWN else func, kwargs or {}
        began = perf_counter_ns()
        result = run(*args, **kwargs)
        self.times_ns.append(perf_counter_ns() - began)
        self.functions.append(id(func))
        return result


class _Marker(_Stopwatch):
    """Shows torch's profiler when each operator launches its kernels."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch.profiler.record_function(_MARK):
            return super().__torch_dispatch__(func, types, args, kwargs)
