"""The hardware and software that a run is measured on."""

import contextlib
import platform
from importlib.metadata import PackageNotFoundError, version

import psutil
import pynvml

from effprobe.backends import onnx_wheels
from effprobe.results.records import Gpu, Machine
from effprobe.system import cpu_name, usable_cpus

_PACKAGES = ("effprobe", "torch", "onnx", "onnxscript")


def describe(*, with_torch: bool) -> Machine:
    """Without torch, it finds no GPUs. With it, only workers may call this."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(PackageNotFoundError):  # effprobe run from a checkout
            versions[package] = version(package)
    versions |= onnx_wheels.installed()
    found: list[Gpu] = []
    if with_torch:
        found, libraries = _cuda_facts()
        versions |= libraries
    return Machine(
        # Not the kernel's release: a custom build can carry a host's or a person's name.
        system=f"{platform.system()} {platform.machine()}",
        cpu=_cpu_name(with_torch=with_torch),
        cpu_count=usable_cpus(),
        memory_bytes=psutil.virtual_memory().total,
        gpus=found,
        versions=versions,
    )


def _cuda_facts() -> tuple[list[Gpu], dict[str, str]]:
    """As far as they can be had: a fault of the GPU must not stop a run on the CPU."""
    import torch

    gpus, versions = [], {}
    with contextlib.suppress(RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError):
        if torch.cuda.is_available():
            versions["cuda"] = str(torch.version.cuda)
            # In CUDA's order, which is that of `cuda:N` and not always the driver's.
            devices = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
            driver = nvidia_driver() or "unknown"
            gpus = [Gpu(name=x.name, memory_bytes=x.total_memory, driver=driver) for x in devices]
            versions["cudnn"] = str(torch.backends.cudnn.version())  # raises for an old card
    return gpus, versions


def _cpu_name(*, with_torch: bool) -> str:
    if found := cpu_name():
        return found
    if with_torch:
        import torch

        return str(torch.cpu.get_capabilities().get("cpu_name") or platform.processor())
    return platform.processor() or platform.machine()


def nvidia_driver() -> str | None:
    """The driver's version if it has a GPU, whether or not a runtime can use it."""
    return nvidia_cards()[0]


def nvidia_cards() -> tuple[str | None, list[str]]:
    """That, and the names of those that this user may open."""
    driver, names = None, []
    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as stack:
        pynvml.nvmlInit()
        stack.callback(pynvml.nvmlShutdown)
        for index in range(pynvml.nvmlDeviceGetCount()):
            with contextlib.suppress(pynvml.NVMLError):
                card = pynvml.nvmlDeviceGetHandleByIndex(index)
                names.append(str(pynvml.nvmlDeviceGetName(card)))
        if names:
            driver = str(pynvml.nvmlSystemGetDriverVersion())
    return driver, names
