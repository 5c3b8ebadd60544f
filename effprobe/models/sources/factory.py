"""Models from a function or class in the user's own code."""

from dataclasses import replace
from typing import TYPE_CHECKING

from effprobe.errors import UsageError
from effprobe.models.user_code import UserCode, blamed_on

if TYPE_CHECKING:
    from effprobe.models.network import Network


def from_factory(code: UserCode, name: str, classes: int | None) -> "Network":
    from effprobe.models.sources.live import from_object

    factory = code.attribute(name)
    if ready := from_object(factory):
        return replace(ready, code=code)
    with code.running():
        with blamed_on(f"{code.home}:{name}"):
            made = factory(**{"num_classes": classes} if classes else {})
        model, *rest = made if isinstance(made, tuple | list) and made else (made,)
        network = from_object(model, rest[0] if len(rest) == 1 else tuple(rest) or None)
    if network is None:
        raise UsageError(
            f"{code.home}:{name} returned {type(model).__name__}. "
            "Return a torch.nn.Module, or a module and its inputs."
        )
    return replace(network, code=code)
