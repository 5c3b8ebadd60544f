"""The hardware and software that a run is measured on."""

import contextlib
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import psutil
import pynvml

from effprobe.backends import onnx_wheels
from effprobe.results.records import Gpu, Machine

_PACKAGES = ("effprobe", "torch", "onnx", "onnxscript")


def describe(*, with_torch: bool) -> Machine:
    """Without torch, it finds no GPUs. With it, only workers may call this."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(PackageNotFoundError):  # effprobe run from a checkout
            versions[package] = version(package)
    versions |= onnx_wheels.installed()
    found = []
    if with_torch:
        import torch

    if with_torch and torch.cuda.is_available():
        versions |= {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}
        # In CUDA's order, which is that of `cuda:N` and not always the driver's.
        devices = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        driver = nvidia_driver() or "unknown"
        found = [Gpu(name=d.name, memory_bytes=d.total_memory, driver=driver) for d in devices]
    return Machine(
        # Not the kernel's release: a custom build can carry a host's or a person's name.
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu_name(with_torch=with_torch),
        cpu_count=usable_cpus(),
        memory_bytes=psutil.virtual_memory().total,
        gpus=found,
        versions=versions,
    )


def _cpu_name(*, with_torch: bool) -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    if with_torch:
        import torch

        return str(torch.cpu.get_capabilities().get("cpu_name") or platform.processor())
    return platform.processor() or platform.machine()


def usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def nvidia_driver() -> str | None:
    """The driver's version if it has a GPU, whether or not a runtime can use it."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    try:
        return str(pynvml.nvmlSystemGetDriverVersion()) if pynvml.nvmlDeviceGetCount() else None
    finally:
        pynvml.nvmlShutdown()
