"""Models and inputs as torch objects in a target's precision."""

import gc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.parameter import is_lazy

from effprobe.backends.base import Outputs, own_precision
from effprobe.models import exported
from effprobe.models.base import Model
from effprobe.models.network import Network, named_results
from effprobe.results.target import DTYPE_NAMES, Target


def network_for(model: Model, target: Target, seed: int) -> Network:
    """With its module on the CPU."""
    torch.set_num_threads(target.threads)
    network = model.network(seed)
    if own_precision(model):
        return network
    dtype = getattr(torch, DTYPE_NAMES[target.precision])
    exported.cast(network.module, dtype)
    # Not `to(dtype)`, which would drop the imaginary part of complex buffers.
    network.module._apply(lambda x: x.to(dtype) if x.is_floating_point() else x)
    return network


def memory_format(rank: int, *, channels_last: bool) -> torch.memory_format:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d} if channels_last else {}
    return formats.get(rank, torch.contiguous_format)


def with_channels_last(tensor: Tensor) -> Tensor:
    """Pictures and volumes have a format each, and `Module.to` would force one on both."""
    if tensor.dim() not in (4, 5):
        return tensor
    return tensor.to(memory_format=memory_format(tensor.dim(), channels_last=True))


def as_array(tensor: Tensor) -> NDArray[Any]:
    plain = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    return (plain.float() if plain.is_floating_point() else plain).numpy(force=True)


def as_outputs(result: object) -> Outputs:
    """Tensors come first, in the order of an export. Caches and such objects are left out."""
    values = dict(named_results(result))
    tensors = {name: np.array(as_array(x)) for name, x in values.items() if isinstance(x, Tensor)}
    plain = (np.ndarray, np.generic, int, float, str, bytes)
    return tensors | {name: np.array(x) for name, x in values.items() if isinstance(x, plain)}


def live_tensor_bytes() -> int:
    gc.collect()
    tensors = (each for each in gc.get_objects() if issubclass(type(each), Tensor))
    return sum(x.numel() * x.element_size() for x in tensors if not is_lazy(x) and not x.is_meta)


def with_transfers(
    call: Callable[[], object],
    inputs: Sequence[Tensor],
    on_host: Sequence[Tensor],
    fetch: Callable[[], object],
) -> Callable[[], None]:
    """From ordinary host memory and back, as for an array that a program has just decoded."""

    def whole_trip() -> None:
        for buffer, values in zip(inputs, on_host, strict=True):
            buffer.copy_(values)
        torch.cuda.current_stream().synchronize()  # ONNX Runtime has a stream of its own
        call()
        fetch()

    return whole_trip


def saved_bytes(module: torch.nn.Module) -> int:
    """The size of the file that its weights make, without writing one."""

    class Counter:
        size = 0

        def write(self, content: bytes) -> int:
            self.size += len(content)
            return len(content)

        def flush(self) -> None: ...

    counter: Any = Counter()
    torch.save(module.state_dict(), counter)
    return int(counter.size)
