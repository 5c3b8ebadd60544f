"""This process's part in a run that torchrun started, or in a run of its own."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, distributed, nn
from torch.backends import cudnn

from effprobe.backends import cuda
from effprobe.results.target import Target


@dataclass(frozen=True)
class Ranks:
    rank: int
    processes: int
    device: torch.device
    threads: int

    @property
    def leads(self) -> bool:
        """It alone prints and writes."""
        return self.rank == 0

    def shared(self, module: nn.Module) -> nn.Module:
        """Some weights may get no gradient, such as those of an auxiliary head."""
        if self.processes == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)

    def total(self, values: Tensor) -> list[float]:
        if self.processes > 1:
            distributed.all_reduce(values := values.clone())
        return cast(list[float], values.tolist())

    def as_the_leader(self, value: Any) -> Any:
        holder = [value]
        if self.processes > 1:
            distributed.broadcast_object_list(holder)
        return holder[0]

    @contextlib.contextmanager
    def leader_first(self) -> Iterator[None]:
        if not self.leads:
            distributed.barrier()
        yield
        if self.leads and self.processes > 1:
            distributed.barrier()

    def take_leaders_statistics(self, module: nn.Module) -> None:
        """Each process's BatchNorms saw other images, and it is the leader's that are saved."""
        if self.processes > 1:
            for buffer in module.buffers():
                distributed.broadcast(buffer, 0)


@contextlib.contextmanager
def joined(target: Target, threads: int | None) -> Iterator[Ranks]:
    """Under torchrun, `cuda` is the GPU of the local rank. Torch's settings are put back after."""
    launched = distributed.is_available() and distributed.is_torchelastic_launched()
    if launched and target.on_cuda:
        index = target.device_index + int(os.environ["LOCAL_RANK"])
        target = target.model_copy(update={"device": f"cuda:{index}"})
    with contextlib.ExitStack() as stack:
        if target.on_cuda:
            cuda.check(target)
            stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            cudnn.benchmark = True
        stack.enter_context(torch.random.fork_rng([target.device_index] * target.on_cuda))
        stack.enter_context(torch.enable_grad())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads or torch.get_num_threads())
        if launched and not distributed.is_initialized():
            distributed.init_process_group("nccl" if target.on_cuda else "gloo")
            stack.callback(distributed.destroy_process_group)
        place = (distributed.get_rank(), distributed.get_world_size()) if launched else (0, 1)
        yield Ranks(*place, torch.device(target.device), torch.get_num_threads())
