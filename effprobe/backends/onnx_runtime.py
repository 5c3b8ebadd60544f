"""ONNX Runtime, with inputs and outputs bound on the device."""

import ctypes
import functools
import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends import export, onnx_wheels
from effprobe.backends.base import Outputs, Runner, Session, inputs_for
from effprobe.backends.cache import check_cache
from effprobe.backends.onnx_graphs import rewrite_between, write_convs
from effprobe.backends.onnx_sessions import open_session
from effprobe.cost.onnx.counter import size_nodes_of
from effprobe.errors import CannotRun, NoKernel
from effprobe.models.base import Model
from effprobe.models.inputs import Input, arrays
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.onnx_proto import CODES, TYPES
from effprobe.models.stack import Conv
from effprobe.results.target import Mode, Target

_CACHE_LINE = 64


class OrtSession(Session):
    # A first call is mostly cuDNN's heuristics, on the CPU, and none of them depends on a timing.
    runs_in_threads = True

    def __init__(
        self,
        model: Model,
        target: Target,
        seed: int,
        *,
        inspect: bool = False,
        profile_as: Path | None = None,
    ) -> None:
        """With `profile_as`, it profiles its calls, and saves the graph that it runs there."""
        super().__init__(model, target, seed)
        self._target = target
        path, inputs = export.graph_path(model, target, seed), model.inputs(target.batch)
        self._sizes_vary = any(each.varying for each in inputs)
        size_nodes = functools.partial(_size_nodes, path, model, target, seed)
        with tempfile.TemporaryDirectory() as scratch:
            # A provider that compiles the graph leaves none to look at.
            inspect = inspect and not target.provider
            optimized = Path(scratch, "optimized.onnx") if inspect else profile_as
            self._session = open_session(
                path, target, optimized, size_nodes=size_nodes, profile=bool(profile_as)
            )
            self.rewrite = rewrite_between(path, optimized) if optimized and inspect else None
        self._ports, outputs = self._session.get_inputs(), self._session.get_outputs()
        # The exporter's names mean nothing, so its outputs go by position.
        self._names = [x.name if model.onnx_file else str(n) for n, x in enumerate(outputs)]
        self._binding: Any = None
        self._results: list[Any] = []
        if not all(map(_can_be_bound, [*self._ports, *outputs])):
            self.feed(arrays(inputs, seed))
            return
        self._binding = self._session.io_binding()
        given = zip(self._ports, arrays(inputs, seed), strict=True)
        self._inputs = [self._bind(self._binding.bind_input, *each) for each in given]
        self._on_host = [x.cpu() for x in self._inputs if target.transfers]
        self._allocated: list[str] = []
        """The outputs whose buffers the runtime makes."""
        self._varying: list[str] = []
        self._outputs = [self._bind_output(x, model) for x in outputs]
        if target.on_cuda:
            import torch

            torch.cuda.synchronize(target.device_index)  # ONNX Runtime has a stream of its own

    @classmethod
    def check(cls, target: Target) -> None:
        if target.on_cuda:
            from effprobe.backends import cuda

            cuda.check(target)
        onnx_wheels.check(cuda=target.on_cuda)
        check_cache()
        with tempfile.TemporaryDirectory() as scratch:
            probe, optimized = Path(scratch, "probe.onnx"), Path(scratch, "optimized.onnx")
            write_convs(probe, [Conv(8, 8)], (1, 8, 4, 4), target.precision)
            try:
                if target.provider:  # which may compile the graph, and then cannot save it
                    open_session(probe, target)
                    return
                open_session(probe, target, optimized)
                native = "Cast" not in rewrite_between(probe, optimized).operators
            except NoKernel:
                native = False
        if not native:
            raise CannotRun(
                f"ONNX Runtime has no {target.precision} convolution for this device. "
                "Use --precision fp32."
            )

    @classmethod
    def prepare(cls, model: Model, target: Target, seed: int) -> Path | None:
        path = export.ensure_exported(model, target, seed)
        return None if path == model.onnx_file else path

    def runner(self, mode: Mode) -> Runner:
        # Options can cost a call 45 microseconds, so pass none where the session's defaults serve.
        options = None if mode == self._target.mode else _run_options(mode, wait=True)
        call = functools.partial(self._run, options)
        if not self._binding:
            return Runner(call=self._run_unbound)
        if not self._target.on_cuda:
            return Runner(call=call)
        import torch

        if mode == "graph":
            call()  # the first call warms up and captures
        if self._target.transfers:
            from effprobe.backends.tensors import with_transfers

            return Runner(call=with_transfers(call, self._inputs, self._on_host, self._fetched))
        return Runner(
            call=call,
            launch=functools.partial(self._run, _run_options(mode, wait=False)),
            wait=functools.partial(torch.cuda.synchronize, self._target.device_index),
        )

    def feed(self, values: Sequence[NDArray[Any]]) -> None:
        given = zip(self._ports, values, strict=True)
        if not self._binding:
            self._feed = {port.name: each.astype(_numpy_type(port)) for port, each in given}
            return
        for place, (port, each) in enumerate(given):
            buffer = self._inputs[place]
            if tuple(buffer.shape) != each.shape:
                self._inputs[place] = self._bind(self._binding.bind_input, port, each)
                self._varying = self._allocated  # whatever shapes the file states for them
            elif self._target.on_cuda:
                self._upload(port, buffer, each)
            else:
                buffer[...] = each
        if self._target.on_cuda:
            import torch

            self._on_host[:] = [x.cpu() for x in self._inputs if self._target.transfers]
            torch.cuda.synchronize(self._target.device_index)

    def outputs(self) -> Outputs:
        results = self._fetched() if self._binding else self._results
        if self._target.on_cuda and self._binding:
            from effprobe.backends.tensors import as_array

            results = [x if isinstance(x, np.ndarray) else as_array(x) for x in results]
        parts = map(_as_outputs, self._names, results)
        return {name: values for part in parts for name, values in part.items()}

    def end_profile(self) -> tuple[Path, int]:
        """The file of events, and the time in nanoseconds from which they count."""
        began_ns = self._session.get_profiling_start_time_ns()
        return Path(self._session.end_profiling()), began_ns

    def _fetched(self) -> list[Any]:
        pairs = zip(self._outputs, self._binding.get_outputs(), strict=True)
        return [
            _on_host(theirs) if ours is None else ours.cpu() if self._target.on_cuda else ours
            for ours, theirs in pairs
        ]

    def _run_unbound(self) -> None:
        self._results = self._session.run(None, self._feed)

    def _run(self, options: Any) -> None:
        """Runners go through here, and so keep alive the buffers that are bound by address."""
        for name in self._varying:  # or the last call's buffer is kept, and may not fit
            self._binding.bind_output(name, *self._place())
        self._session.run_with_iobinding(self._binding, options)

    def _bind_output(self, port: Any, model: Model) -> Any:
        """None where the runtime allocates it: a user's file may state a stale shape, or none."""
        fixed = all(isinstance(size, int) for size in port.shape) and not self._sizes_vary
        if not fixed and self._target.mode != "graph":  # a replay needs fixed addresses
            self._varying.append(port.name)
        if model.onnx_file or not fixed:
            self._allocated.append(port.name)
            self._binding.bind_output(port.name, *self._place())
            return None
        return self._bind(self._binding.bind_output, port, np.empty(port.shape, bool), fill=False)

    def _bind(self, bind: Any, port: Any, values: NDArray[Any], *, fill: bool = True) -> Any:
        code = _element_type(port)
        buffer: Any
        if self._target.on_cuda:
            import torch

            dtype = getattr(torch, TYPES[code].name)
            buffer = torch.empty(values.shape, dtype=dtype, device=self._target.device)
            address = (buffer.copy_(torch.from_numpy(values)) if fill else buffer).data_ptr()
        else:
            buffer = _aligned_array(values.shape, np.dtype(TYPES[code].name))
            address = buffer.ctypes.data
            if fill:
                buffer[...] = values
        bind(port.name, *self._place(), code, values.shape, address)
        return buffer

    def _upload(self, port: Any, buffer: Any, values: NDArray[Any]) -> None:
        import torch

        buffer.copy_(torch.as_tensor(values))
        torch.cuda.synchronize(self._target.device_index)
        # A node on the CPU gets its copy of an input when that is bound, and not at each call.
        self._binding.bind_input(
            port.name, *self._place(), _element_type(port), values.shape, buffer.data_ptr()
        )

    def _place(self) -> tuple[str, int]:
        return "cuda" if self._target.on_cuda else "cpu", self._target.device_index


def stated_inputs(file: OnnxFile, model: Model, target: Target) -> list[Input]:
    """The model's inputs, under the names and in the types of its graph."""
    pairs = zip(file.inputs, inputs_for(model, target), strict=True)
    return [replace(given, name=own.name, dtype=own.dtype) for own, given in pairs]


def _size_nodes(path: Path, model: Model, target: Target, seed: int) -> list[tuple[str, str, bool]]:
    file = OnnxFile.read(path)
    return size_nodes_of(file, stated_inputs(file, model, target), seed)


def _on_host(value: Any) -> Any:
    """`numpy` takes only NumPy's own types, which bf16 is not."""
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy()
    if value.device_name() != "cpu":
        from torch.utils.dlpack import from_dlpack

        return from_dlpack(value).cpu()
    halves = np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), "u2")
    return (halves.astype("u4") << 16).view("f4").reshape(value.shape())


def _element_type(port: Any) -> int:
    return CODES[port.type.removeprefix("tensor(").removesuffix(")")]


def _numpy_type(port: Any) -> str:
    return TYPES[_element_type(port)].name.replace("string", "str")


def _can_be_bound(port: Any) -> bool:
    return bool(port.type.startswith("tensor(") and port.type != "tensor(string)")


def _as_outputs(name: str, result: Any) -> Outputs:
    if not isinstance(result, list):
        return {} if result is None else {name: np.array(result)}
    if result and isinstance(result[0], dict):  # a score for each class, as ZipMap gives
        return {name: np.array([[row[key] for key in sorted(row)] for row in result])}
    return {f"{name}.{place}": np.array(each) for place, each in enumerate(result)}


def _aligned_array(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Starts on a cache line, as both runtimes' own buffers do. NumPy's start there by chance."""
    size = math.prod(shape) * dtype.itemsize
    spacious = np.empty(size + _CACHE_LINE, np.uint8)
    start = -spacious.ctypes.data % _CACHE_LINE
    return spacious[start : start + size].view(dtype).reshape(shape)


def _run_options(mode: Mode, *, wait: bool) -> Any:
    import onnxruntime

    options = onnxruntime.RunOptions()
    options.add_run_config_entry("gpu_graph_id", "0" if mode == "graph" else "-1")
    if not wait:
        options.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return options
