"""Whether the installed ONNX Runtime wheel can serve a device, judged without importing it."""

import importlib.util
from importlib.metadata import distributions
from pathlib import Path

from effprobe.errors import CannotRun

CPU_WHEEL = "onnxruntime"
GPU_WHEEL = "onnxruntime-gpu"

_SWITCH_TO_GPU = f"pip uninstall -y {CPU_WHEEL} {GPU_WHEEL} && pip install {GPU_WHEEL}"


def installed() -> dict[str, str]:
    """The wheels that wrote the `onnxruntime` package which Python would import, by version."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return {}
    site = [str(Path(spec.origin).parents[1])]
    return {
        name: found.version
        for name in (CPU_WHEEL, GPU_WHEEL)
        for found in distributions(name=name, path=site)
    }


def check(*, cuda: bool) -> None:
    spec = importlib.util.find_spec("onnxruntime")
    wheels = installed()
    if cuda and len(wheels) > 1:
        raise CannotRun(
            f"{CPU_WHEEL} and {GPU_WHEEL} are both installed and overwrite each other. "
            f"Keep one: {_SWITCH_TO_GPU}"
        )
    if spec is None or spec.origin is None:
        wheel = GPU_WHEEL if cuda else CPU_WHEEL
        raise CannotRun(f"ONNX Runtime is not installed. Add it with: pip install {wheel}")
    if cuda and CPU_WHEEL in wheels:
        raise CannotRun(f"The installed ONNX Runtime is CPU-only. Replace it: {_SWITCH_TO_GPU}")
