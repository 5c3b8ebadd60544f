"""What both runtimes need from CUDA. Torch owns the buffers on the device for both."""

import torch

from effprobe.backends.machine import nvidia_driver
from effprobe.errors import CannotRun
from effprobe.results.target import Target


def check(target: Target) -> None:
    if not torch.cuda.is_available():
        raise CannotRun(why_no_cuda(has_gpu=bool(nvidia_driver()), torch_cuda=torch.version.cuda))
    count = torch.cuda.device_count()
    if target.device_index >= count:
        raise CannotRun(
            f"There is no {target.device}: the highest index here is {count - 1}. "
            "`effprobe doctor` lists the devices."
        )
    torch.cuda.set_device(target.device_index)
    if target.precision == "bf16" and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise CannotRun("This GPU has no bf16 arithmetic. Use --precision fp16.")


def has_tf32(target: Target) -> bool:
    with torch.cuda.device(target.device_index):
        return torch.cuda.is_tf32_supported()


def why_no_cuda(*, has_gpu: bool, torch_cuda: str | None) -> str:
    if not has_gpu:
        return (
            "No NVIDIA GPU was found. Check the driver with `nvidia-smi`, "
            "or leave out --device to time the CPU."
        )
    if torch_cuda is None:
        return (
            "This torch is a CPU-only build. "
            "Install a CUDA build: https://pytorch.org/get-started/locally/"
        )
    return (
        f"torch cannot use the GPU. Check CUDA_VISIBLE_DEVICES, and that the driver supports "
        f"CUDA {torch_cuda}. If it does not, update it, or install both torch and onnxruntime-gpu "
        "as built for an older CUDA: https://onnxruntime.ai/docs/install/"
    )


def free_bytes(target: Target) -> int:
    return torch.cuda.mem_get_info(target.device_index)[0]


def release_memory() -> None:
    """Hand back what torch's allocator holds, so that ONNX Runtime can have it."""
    torch.cuda.empty_cache()
