"""PyTorch, eagerly, compiled or replayed from a CUDA graph."""

import functools
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from effprobe.backends import cuda
from effprobe.backends.base import Outputs, Runner, Session, inputs_for
from effprobe.backends.tensors import (
    as_outputs,
    live_tensor_bytes,
    memory_format,
    network_for,
    with_channels_last,
    with_transfers,
)
from effprobe.errors import CannotRun
from effprobe.models import exported
from effprobe.models.base import Model
from effprobe.models.network import results_in
from effprobe.results.target import DTYPE_NAMES, Mode, Target

# GNU OpenMP's idle threads were seen to spin for 9 ms.
_OPENMP_SPIN_S = 0.012
_MOST_COMPILATIONS = 4096

# The names that torch.cpu.get_capabilities uses on x86 and on Arm.
_CPU_FEATURES = {
    "fp16": ("avx512_fp16", "amx_fp16", "fp16_arith"),
    "bf16": ("avx512_bf16", "amx_bf16", "bf16"),
}


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype


class TorchSession(Session):
    runs_python = True

    def __init__(self, model: Model, target: Target, seed: int, *, inspect: bool = False) -> None:
        super().__init__(model, target, seed)
        self._target = target
        network, inputs = network_for(model, target, seed), inputs_for(model, target)
        self.module = network.module.to(target.device)
        exported.move(self.module, target.device)
        made = network.tensors(inputs, seed, blank=False, device=target.device)
        # A model may write into its input, and other sessions start from the same values.
        self._inputs = [
            x if spec.values is None else x.clone() for spec, x in zip(inputs, made, strict=True)
        ]
        if target.channels_last:
            self.module._apply(with_channels_last)
            self._inputs = list(map(with_channels_last, self._inputs))
        self._on_host = [x.cpu() for x in self._inputs if target.transfers]
        self._layouts = [_Layout(x.shape, x.stride(), x.dtype) for x in self._inputs]
        self._pack, self._code = functools.partial(network.pack, inputs), network.code
        self.args, self.kwargs = self._pack(self._inputs)
        self._output: object = None
        if target.on_cuda:
            self._activate()
            _start_cudnn(target.device, getattr(torch, DTYPE_NAMES[target.precision]))

    @classmethod
    def check(cls, target: Target) -> None:
        if target.on_cuda:
            cuda.check(target)
            _start_cudnn(target.device, getattr(torch, DTYPE_NAMES[target.precision]))
        elif target.precision in _CPU_FEATURES:
            present = torch.cpu.get_capabilities()
            if not any(present.get(feature) for feature in _CPU_FEATURES[target.precision]):
                raise CannotRun(
                    f"This CPU has no {target.precision} arithmetic, so torch would emulate it. "
                    "Use --precision fp32."
                )

    def runner(self, mode: Mode) -> Runner:
        self._activate()
        forward = functools.partial(
            self._forward, self._compiled() if mode == "compile" else self.module
        )
        if not self._target.on_cuda:
            spin_s = _OPENMP_SPIN_S if self._target.threads > 1 else 0.0
            return Runner(call=forward, activate=self._activate, spin_s=spin_s)
        launch = self._capture(forward) if mode == "graph" else forward
        wait = torch.cuda.current_stream().synchronize

        def call() -> None:
            launch()
            wait()

        if self._target.transfers:
            trip = with_transfers(
                call,
                self._inputs,
                self._on_host,
                lambda: [x.cpu() for x in results_in(self._output)],
            )
            return Runner(call=trip, activate=self._activate)
        return Runner(call=call, launch=launch, wait=wait, activate=self._activate)

    def feed(self, values: Sequence[NDArray[Any]]) -> None:
        if self._target.mode != "graph":  # a replay needs fixed addresses
            # New tensors, since the last call may have kept or changed its own.
            pairs = zip(self._layouts, values, strict=True)
            self._inputs[:] = [self._blank(layout, each.shape) for layout, each in pairs]
            self.args, self.kwargs = self._pack(self._inputs)
        for buffer, each in zip(self._inputs, values, strict=True):
            buffer.copy_(torch.as_tensor(each))
        self._on_host[:] = [x.cpu() for x in self._inputs if self._target.transfers]
        if self._target.on_cuda:
            torch.cuda.synchronize(self._target.device_index)

    def outputs(self) -> Outputs:
        return as_outputs(self._output)

    @classmethod
    def tensor_bytes(cls) -> int:
        return live_tensor_bytes()

    @classmethod
    def start_libraries(cls, target: Target) -> None:
        """Have cuBLAS take its workspace on each stream now, since that is no model's memory."""
        for stream in (torch.cuda.current_stream(), _capture_stream(target.device_index)):
            with torch.cuda.stream(stream):
                x = torch.zeros(8, 8, device=target.device)
                torch.addmm(x[0], x @ x, x)

    def reseed(self, seed: int) -> None:
        torch.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)

    def _blank(self, layout: _Layout, shape: tuple[int, ...]) -> torch.Tensor:
        device = self._target.device
        if layout.shape == shape:
            return torch.empty_strided(shape, layout.strides, dtype=layout.dtype, device=device)
        order = memory_format(len(shape), channels_last=self._target.channels_last)
        return torch.empty(shape, dtype=layout.dtype, device=device, memory_format=order)

    def _compiled(self) -> Callable[..., object]:
        from torch._dynamo import config as dynamo
        from torch._inductor import config as inductor

        # Models of one class share their code. Past the limit, torch would quietly not compile.
        dynamo.recompile_limit = dynamo.accumulated_recompile_limit = _MOST_COMPILATIONS
        dynamo.fail_on_recompile_limit_hit = True
        inductor.compile_threads = 1  # or a pool of compilers starts up beside the timing
        return torch.compile(self.module, dynamic=False)

    def _activate(self) -> None:
        target = self._target
        if self._code:
            self._code.activate()
        if torch.get_num_threads() != target.threads:  # setting it empties oneDNN's kernel cache
            torch.set_num_threads(target.threads)
        if target.on_cuda:
            torch.cuda.set_device(target.device_index)
            torch.backends.cudnn.benchmark = bool(target.cudnn_search)
            # Not `fp32_precision`: setting that breaks a later torch.export.
            torch.backends.cudnn.allow_tf32 = bool(target.tf32)
            torch.backends.cuda.matmul.allow_tf32 = bool(target.tf32)

    def _forward(self, module: Callable[..., object]) -> None:
        self._output = None  # frees the last result, so that this call reuses its memory
        with torch.inference_mode():
            self._output = module(*self.args, **self.kwargs)

    def _capture(self, forward: Callable[[], None]) -> Callable[[], None]:
        forward()  # cuDNN cannot search for an algorithm during capture
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        # torch.cuda.graph would also empty the allocator's cache, under the other variants' feet.
        with torch.cuda.stream(_capture_stream(self._target.device_index)):
            graph.capture_begin()
            forward()
            graph.capture_end()
        captured_output = self._output

        def replay() -> None:
            graph.replay()
            self._output = captured_output

        return replay


@functools.cache
def _start_cudnn(device: str, dtype: torch.dtype) -> None:
    """Its libraries take over a second to load, which is better spent while others load too.

    The shapes are no model's, since torch would remember an algorithm chosen among that noise.
    """
    x = torch.zeros(1, 24, 13, 11, device=device, dtype=dtype)
    for kernel, groups in ((1, 1), (1, 2), (3, 1)):
        torch.conv2d(x, x.new_zeros(24, 24 // groups, kernel, kernel), groups=groups)


@functools.cache
def _capture_stream(device_index: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device_index)
