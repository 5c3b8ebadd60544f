"""The hardware and software that a run is measured on."""

import contextlib
import os
import platform
from importlib.metadata import PackageNotFoundError, version

import psutil
import pynvml

from effprobe.backends import onnx_wheels
from effprobe.results.records import Gpu, Machine

_PACKAGES = ("effprobe", "torch", "onnx", "onnxscript")


def describe() -> Machine:
    """Imports torch, so only workers call this."""
    import torch

    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(PackageNotFoundError):  # effprobe run from a checkout
            versions[package] = version(package)
    versions |= onnx_wheels.installed()
    found = []
    if torch.cuda.is_available():
        versions |= {"cuda": str(torch.version.cuda), "cudnn": str(torch.backends.cudnn.version())}
        # In CUDA's order, which is that of `cuda:N` and not always the driver's.
        devices = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        driver = nvidia_driver() or "unknown"
        found = [Gpu(name=d.name, memory_bytes=d.total_memory, driver=driver) for d in devices]
    return Machine(
        # Not the kernel's release: a custom build can carry a host's or a person's name.
        system=f"{platform.system()} {platform.machine()}",
        cpu=str(torch.cpu.get_capabilities().get("cpu_name") or platform.processor()),
        cpu_count=usable_cpus(),
        memory_bytes=psutil.virtual_memory().total,
        gpus=found,
        versions=versions,
    )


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
