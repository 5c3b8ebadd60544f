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
    found = gpus()
    if found and torch.version.cuda:
        versions |= {"cuda": torch.version.cuda, "cudnn": str(torch.backends.cudnn.version())}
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


def gpus() -> list[Gpu]:
    """Every NVIDIA GPU that the driver knows, whether or not a runtime can use it."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        return [
            Gpu(
                name=pynvml.nvmlDeviceGetName(handle),
                memory_bytes=pynvml.nvmlDeviceGetMemoryInfo(handle).total,
                driver=pynvml.nvmlSystemGetDriverVersion(),
            )
            for handle in handles
        ]
    finally:
        pynvml.nvmlShutdown()
