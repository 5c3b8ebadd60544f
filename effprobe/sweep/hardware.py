"""A kind of machine. Its measurements stand until its hardware or a runtime changes."""

from dataclasses import dataclass

from effprobe.backends import machine
from effprobe.backends.cache import digest


@dataclass(frozen=True)
class Hardware:
    key: str
    label: str
    has_gpu: bool


def this_hardware() -> Hardware:
    found, (driver, gpus) = machine.describe(with_torch=False), machine.nvidia_cards()
    # Not the memory, which differs a little between machines of one kind, and between boots.
    key = digest(found.model_dump(exclude={"memory_bytes"}), gpus, driver)
    cores = f"{found.cpu_count} core{'s' * (found.cpu_count > 1)} of {found.cpu}"
    return Hardware(key, " and ".join([cores, *dict.fromkeys(gpus)]), bool(gpus))
