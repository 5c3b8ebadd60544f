"""What NVML says of a GPU while a model runs. It only reads."""

import contextlib
import os
from typing import Any, Self

import pynvml

from effprobe.results.target import Target

# Clocks held down by power or heat. Being idle, or set by the administrator, is not throttling.
_THROTTLING = (
    pynvml.nvmlClocksThrottleReasonSwPowerCap
    | pynvml.nvmlClocksThrottleReasonHwSlowdown
    | pynvml.nvmlClocksThrottleReasonSwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown
    | pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown
)


class Card:
    """A reading is None where the card or its driver does not give it."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    @classmethod
    def of(cls, target: Target) -> Self | None:
        import torch

        # CUDA and the driver may number the cards differently.
        uuid = torch.cuda.get_device_properties(target.device_index).uuid
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            return cls(pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}"))
        return None

    def energy_mj(self) -> int | None:
        return self._read(pynvml.nvmlDeviceGetTotalEnergyConsumption)  # type: ignore[no-any-return]

    def throttled(self) -> bool | None:
        reasons = self._read(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        return None if reasons is None else bool(reasons & _THROTTLING)

    def shared(self) -> bool | None:
        """By the number of processes, since in a container their ids are not ours."""
        processes = self._read(pynvml.nvmlDeviceGetComputeRunningProcesses)
        return None if processes is None else len(processes) > 1

    def own_bytes(self) -> int | None:
        """What this process has of the card. In a container, it is known only if it is alone."""
        processes = self._read(pynvml.nvmlDeviceGetComputeRunningProcesses) or []
        own = [each for each in processes if each.pid == os.getpid()] or processes
        return own[0].usedGpuMemory if len(own) == 1 else None

    def _read(self, query: Any) -> Any:
        with contextlib.suppress(pynvml.NVMLError):
            return query(self._handle)
        return None
