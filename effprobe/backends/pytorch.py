"""PyTorch, eagerly or replayed from a CUDA graph."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from effprobe.backends import cuda
from effprobe.backends.base import Runner, Session
from effprobe.backends.tensors import filled_input, module_for
from effprobe.errors import CannotRun
from effprobe.models.base import Model
from effprobe.results.target import Mode, Target

# GNU OpenMP's idle threads were seen to spin for 9 ms.
_OPENMP_SPIN_S = 0.012

# The names that torch.cpu.get_capabilities uses on x86 and on Arm.
_CPU_FEATURES = {
    "fp16": ("avx512_fp16", "amx_fp16", "fp16_arith"),
    "bf16": ("avx512_bf16", "amx_bf16", "bf16"),
}


class TorchSession(Session):
    def __init__(self, model: Model, target: Target, seed: int, *, inspect: bool = False) -> None:
        super().__init__(model, target, seed)
        self._target = target
        self._module = module_for(model, target, seed).to(target.device)
        self._input = filled_input(model, target, seed)
        if target.channels_last:
            self._module.to(memory_format=torch.channels_last)
            self._input = self._input.contiguous(memory_format=torch.channels_last)
        self._output = torch.empty(0)
        if target.on_cuda:
            self._activate()
            _start_cudnn(target.device, self._input.dtype)

    @classmethod
    def check(cls, target: Target) -> None:
        if target.on_cuda:
            cuda.check(target)
        elif target.precision in _CPU_FEATURES:
            present = torch.cpu.get_capabilities()
            if not any(present.get(feature) for feature in _CPU_FEATURES[target.precision]):
                raise CannotRun(
                    f"This CPU has no {target.precision} arithmetic, so torch would emulate it. "
                    "Use --precision fp32."
                )

    def runner(self, mode: Mode) -> Runner:
        self._activate()
        if not self._target.on_cuda:
            spin_s = _OPENMP_SPIN_S if self._target.threads > 1 else 0.0
            return Runner(call=self._forward, activate=self._activate, spin_s=spin_s)
        launch = self._capture() if mode == "graph" else self._forward
        wait = torch.cuda.current_stream().synchronize

        def call() -> None:
            launch()
            wait()

        return Runner(call=call, launch=launch, wait=wait, activate=self._activate)

    def output(self) -> NDArray[np.float32]:
        return self._output.float().cpu().numpy()

    def _activate(self) -> None:
        target = self._target
        if torch.get_num_threads() != target.threads:  # setting it empties oneDNN's kernel cache
            torch.set_num_threads(target.threads)
        if target.on_cuda:
            torch.cuda.set_device(target.device_index)
            torch.backends.cudnn.benchmark = bool(target.cudnn_search)
            # Not `fp32_precision`: setting that breaks a later torch.export.
            torch.backends.cudnn.allow_tf32 = bool(target.tf32)
            torch.backends.cuda.matmul.allow_tf32 = bool(target.tf32)

    def _forward(self) -> None:
        self._output = self._input  # frees the last result, so that this call reuses its memory
        with torch.inference_mode():
            self._output = self._module(self._input)

    def _capture(self) -> Callable[[], None]:
        self._forward()  # cuDNN cannot search for an algorithm during capture
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        # torch.cuda.graph would also empty the allocator's cache, under the other variants' feet.
        with torch.cuda.stream(_capture_stream(self._target.device_index)):
            graph.capture_begin()
            self._forward()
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
