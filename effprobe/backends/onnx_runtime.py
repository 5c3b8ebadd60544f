"""ONNX Runtime, with inputs and outputs bound on the device."""

import functools
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends import export, onnx_wheels
from effprobe.backends.base import Runner, Session
from effprobe.backends.cache import check_cache
from effprobe.backends.onnx_graphs import rewrite_between, write_convs
from effprobe.backends.onnx_sessions import open_session
from effprobe.errors import CannotRun
from effprobe.models.base import Model
from effprobe.models.inputs import arrays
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
        path = export.graph_path(model, target, seed)
        with tempfile.TemporaryDirectory() as scratch:
            optimized = Path(scratch, "optimized.onnx") if inspect else profile_as
            self._session = open_session(
                path, target, optimized, static=not model.onnx_file, profile=bool(profile_as)
            )
            self.rewrite = rewrite_between(path, optimized) if optimized and inspect else None
        self._binding = self._session.io_binding()
        given = zip(
            self._session.get_inputs(), arrays(model.inputs(target.batch), seed), strict=True
        )
        self._inputs = [self._bind(self._binding.bind_input, *each) for each in given]
        self._varying: list[str] = []
        self._outputs = [self._bind_output(x, model) for x in self._session.get_outputs()]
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
            from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

            try:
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
        if not self._target.on_cuda:
            return Runner(call=call)
        import torch

        if mode == "graph":
            call()  # the first call warms up and captures
        if self._target.transfers:
            from effprobe.backends.tensors import with_transfers

            return Runner(call=with_transfers(call, self._inputs, self._fetched))
        return Runner(
            call=call,
            launch=functools.partial(self._run, _run_options(mode, wait=False)),
            wait=functools.partial(torch.cuda.synchronize, self._target.device_index),
        )

    def feed(self, values: Sequence[NDArray[Any]]) -> None:
        for buffer, each in zip(self._inputs, values, strict=True):
            if not self._target.on_cuda:
                buffer[...] = each
                continue
            import torch

            buffer.copy_(torch.tensor(each))
            torch.cuda.synchronize(self._target.device_index)

    def outputs(self) -> list[NDArray[Any]]:
        fetched = self._fetched()
        if self._target.on_cuda:
            from effprobe.backends.tensors import as_array

            return [x if isinstance(x, np.ndarray) else as_array(x) for x in fetched]
        return [np.array(each) for each in fetched]

    def end_profile(self) -> tuple[Path, int]:
        """The file of events, and the time in nanoseconds from which they count."""
        began_ns = self._session.get_profiling_start_time_ns()
        return Path(self._session.end_profiling()), began_ns

    def _fetched(self) -> list[Any]:
        pairs = zip(self._outputs, self._binding.get_outputs(), strict=True)
        return [
            theirs.numpy() if ours is None else ours.cpu() if self._target.on_cuda else ours
            for ours, theirs in pairs
        ]

    def _run(self, options: Any) -> None:
        """Runners go through here, and so keep alive the buffers that are bound by address."""
        for name in self._varying:  # or the last call's buffer is kept, and may not fit
            self._binding.bind_output(name, *self._place())
        self._session.run_with_iobinding(self._binding, options)

    def _bind_output(self, port: Any, model: Model) -> Any:
        """None where the runtime allocates it: a user's file may state a stale shape, or none."""
        fixed = all(isinstance(size, int) for size in port.shape)
        if not fixed and self._target.mode != "graph":  # a replay needs fixed addresses
            self._varying.append(port.name)
        if model.onnx_file or not fixed:
            self._binding.bind_output(port.name, *self._place())
            return None
        return self._bind(self._binding.bind_output, port, np.empty(port.shape, bool), fill=False)

    def _bind(self, bind: Any, port: Any, values: NDArray[Any], *, fill: bool = True) -> Any:
        code = CODES[port.type.removeprefix("tensor(").removesuffix(")")]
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

    def _place(self) -> tuple[str, int]:
        return "cuda" if self._target.on_cuda else "cpu", self._target.device_index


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
