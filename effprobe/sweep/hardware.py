"""A kind of machine. Its measurements stand until its hardware or a runtime changes."""

import os
from dataclasses import dataclass

from effprobe.backends import machine
from effprobe.backends.cache import digest
from effprobe.system import cpu_facts


@dataclass(frozen=True)
class Hardware:
    key: str
    label: str
    cores: int
    has_gpu: bool


def this_hardware() -> Hardware:
    found, (driver, gpus) = machine.describe(with_torch=False), machine.nvidia_cards()
    # Not the memory, which differs a little between machines of one kind, and between boots.
    facts = found.model_dump(exclude={"memory_bytes"})
    key = digest(facts, cpu_facts(), gpus, driver, _choice_among(gpus))
    cores = "1 core" if found.cpu_count == 1 else f"{found.cpu_count} cores"
    label = " and ".join([f"{cores} of {found.cpu}", *dict.fromkeys(gpus)])
    return Hardware(key, label, found.cpu_count, bool(gpus))


def _choice_among(gpus: list[str]) -> list[str]:
    """NVML lists every card, and these decide which one `cuda` is. Like cards need no telling."""
    choice = [os.environ.get(name, "") for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")]
    return choice if len(set(gpus)) > 1 or "MIG-" in choice[0] else []
