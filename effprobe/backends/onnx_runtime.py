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
from effprobe.backends.onnx_graphs import ELEMENT_TYPES, rewrite_between, write_one_conv
from effprobe.errors import CannotRun
from effprobe.models.base import Model, input_pattern
from effprobe.results.target import DTYPE_NAMES, Mode, Target

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_CACHE_LINE = 64


class OrtSession(Session):
    # A first call is mostly cuDNN's heuristics, on the CPU, and none of them depends on a timing.
    runs_in_threads = True

    def __init__(self, model: Model, target: Target, seed: int, *, inspect: bool = False) -> None:
        super().__init__(model, target, seed)
        self._target = target
        path = export.graph_path(model, target, seed)
        if inspect:
            self._open_and_inspect(path)
        else:
            self._session = open_session(path, target)
        self._binding = self._session.io_binding()
        if target.on_cuda:
            self._bind_on_cuda(model, seed)
        else:
            self._bind_on_cpu(model, seed)

    @classmethod
    def check(cls, target: Target) -> None:
        if target.on_cuda:
            from effprobe.backends import cuda

            cuda.check(target)
        onnx_wheels.check(cuda=target.on_cuda)
        export.check_cache()
        with tempfile.TemporaryDirectory() as scratch:
            probe, optimized = Path(scratch, "probe.onnx"), Path(scratch, "optimized.onnx")
            write_one_conv(probe, target.precision)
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
    def prepare(cls, model: Model, target: Target, seed: int) -> None:
        export.ensure_exported(model, target, seed)

    def runner(self, mode: Mode) -> Runner:
        # Options can cost a call 45 microseconds, so pass none where the session's defaults serve.
        options = None if mode == self._target.mode else _run_options(mode, wait=True)
        call = functools.partial(self._run, options)
        if not self._target.on_cuda:
            return Runner(call=call)
        import torch

        if mode == "graph":
            call()  # the first call warms up and captures
        return Runner(
            call=call,
            launch=functools.partial(self._run, _run_options(mode, wait=False)),
            wait=functools.partial(torch.cuda.synchronize, self._target.device_index),
        )

    def output(self) -> NDArray[np.float32]:
        output = self._output.float().cpu().numpy() if self._target.on_cuda else self._output
        return np.array(output, dtype=np.float32)

    def _run(self, options: Any) -> None:
        """Runners go through here, and so keep alive the buffers that are bound by address."""
        self._session.run_with_iobinding(self._binding, options)

    def _open_and_inspect(self, path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            optimized = Path(scratch, "optimized.onnx")
            self._session = open_session(path, self._target, optimized)
            self.rewrite = rewrite_between(path, optimized)

    def _bind_on_cpu(self, model: Model, seed: int) -> None:
        dtype = np.dtype(DTYPE_NAMES[self._target.precision])
        shape = model.input_shape(self._target.batch)
        self._input: Any = _aligned_array(shape, dtype)
        self._input[...] = np.resize(input_pattern(seed), shape)
        self._output: Any = _aligned_array(self._session.get_outputs()[0].shape, dtype)
        self._bind("cpu", self._input.ctypes.data, self._output.ctypes.data)

    def _bind_on_cuda(self, model: Model, seed: int) -> None:
        import torch

        from effprobe.backends.tensors import filled_input

        self._input = filled_input(model, self._target, seed)
        self._output = self._input.new_empty(self._session.get_outputs()[0].shape)
        torch.cuda.synchronize(self._target.device_index)  # ONNX Runtime has a stream of its own
        self._bind("cuda", self._input.data_ptr(), self._output.data_ptr())

    def _bind(self, device: str, input_address: int, output_address: int) -> None:
        place = (device, self._target.device_index, ELEMENT_TYPES[self._target.precision])
        (source,), (result,) = self._session.get_inputs(), self._session.get_outputs()
        self._binding.bind_input(source.name, *place, source.shape, input_address)
        self._binding.bind_output(result.name, *place, result.shape, output_address)


def open_session(path: Path, target: Target, save_optimized_as: Path | None = None) -> Any:
    """A session whose every node runs on the target's device."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = target.threads
    options.log_severity_level = 3
    # Otherwise an idle session spins for tens of milliseconds, and slows the next variant.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if save_optimized_as is not None:
        options.optimized_model_filepath = str(save_optimized_as)
    if not target.on_cuda:
        return onnxruntime.InferenceSession(path, options, providers=[_CPU], enable_fallback=0)
    _load_cuda_libraries()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    providers = [(_CUDA, cuda_options(target))]
    session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=0)
    _refuse_fall_back(session)
    return session


def cuda_options(target: Target) -> dict[str, str]:
    return {
        "device_id": str(target.device_index),
        "use_tf32": "1" if target.tf32 else "0",
        "cudnn_conv_algo_search": "EXHAUSTIVE" if target.cudnn_search else "HEURISTIC",
        "enable_cuda_graph": "1" if target.mode == "graph" else "0",
        # The default doubles the arena each time it grows.
        "arena_extend_strategy": "kSameAsRequested",
    }


def _refuse_fall_back(session: Any) -> None:
    # Even with fall-back disabled, a CUDA provider that fails to load leaves only a log line.
    if session.get_providers()[0] != _CUDA:
        raise CannotRun(
            "ONNX Runtime could not start its CUDA provider and fell back to the CPU. Install the "
            'CUDA and cuDNN that it was built for: pip install "onnxruntime-gpu[cuda,cudnn]"'
        )
    on_cpu = {
        node.op_type
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != _CUDA
        for node in part.get_nodes()
    }
    if on_cpu:
        raise CannotRun(
            f"ONNX Runtime would run {', '.join(sorted(on_cpu))} on the CPU. "
            "Use another --precision, or --backend torch."
        )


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


@functools.cache
def _load_cuda_libraries() -> None:
    import onnxruntime

    onnxruntime.preload_dlls()
