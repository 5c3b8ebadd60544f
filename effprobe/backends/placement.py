"""Refuses a session in which ONNX Runtime has left a part of the model's work on the CPU."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from effprobe.errors import CannotRun, LeftOnCpu

CUDA = "CUDAExecutionProvider"

_MAX_NAMED = 3

SizeNodes = Callable[[], Sequence[tuple[str, str, bool]]]
"""Gives the name and the operator of each node, and whether it only works out sizes."""


def refuse_fall_back(session: Any, provider: str, size_nodes: SizeNodes | None) -> None:
    """Sizes are worked out on the CPU by design. Without `size_nodes`, no node may be there."""
    # Even with fall-back disabled, a provider that fails to load leaves only a log line.
    if session.get_providers()[0] != provider:
        raise CannotRun(
            f"ONNX Runtime could not start {provider} and fell back to the CPU. {_remedy(provider)}"
        )
    parts = session.get_provider_graph_assignment_info()
    on_cpu = [x for part in parts if part.ep_name != provider for x in part.get_nodes()]
    if on_cpu and size_nodes and any(part.ep_name == provider for part in parts):
        on_cpu = _doing_real_work(on_cpu, size_nodes())
    if on_cpu:
        names = [node.name for node in on_cpu[:_MAX_NAMED] if node.name]
        if names and len(on_cpu) > _MAX_NAMED:
            names.append("...")
        which = f" ({', '.join(names)})" if names else ""
        raise LeftOnCpu(
            f"{provider} would leave {', '.join(sorted({x.op_type for x in on_cpu}))} on the "
            f"CPU{which}. Use another --precision, --provider or --backend."
        )


def _doing_real_work(on_cpu: list[Any], known: Sequence[tuple[str, str, bool]]) -> list[Any]:
    """A node that has no name, or a new one, must be one of the file's size nodes of its kind."""
    by_name = {name: for_sizes for name, _, for_sizes in known if name}
    spare = Counter(op for _, op, for_sizes in known if for_sizes)
    working = []
    for node in sorted(on_cpu, key=lambda node: node.name not in by_name):
        if by_name.get(node.name, spare[node.op_type] > 0):
            spare[node.op_type] -= 1
        else:
            working.append(node)
    return working


def _remedy(provider: str) -> str:
    if provider != CUDA:
        return "Install the libraries that it needs. --verbose names them."
    import torch

    # Not its own CUDA extras: they would write another cuDNN over torch's.
    return (
        f"Install an onnxruntime-gpu that is built for torch's CUDA {torch.version.cuda}: "
        "https://onnxruntime.ai/docs/install/"
    )
