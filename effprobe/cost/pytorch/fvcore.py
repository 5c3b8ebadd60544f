"""fvcore's count of the same call, and where it differs from effprobe's."""

from collections import Counter

import torch
from torch.utils._pytree import tree_leaves

from effprobe.cost.pytorch.inventory import Inventory
from effprobe.cost.pytorch.state import borrowed, scratch_copy
from effprobe.errors import UsageError, described
from effprobe.models.inputs import Input
from effprobe.models.memory import require_memory
from effprobe.models.network import Flat, Network
from effprobe.results.counts import FvcoreRow, Operator

_MATRIX_PRODUCTS = {"linear", "addmm", "matmul", "mm", "bmm"}
_ADDED = "fvcore counts its element operations"


def beside_fvcore(
    network: Network, inputs: list[Input], seed: int, operators: list[Operator]
) -> list[FvcoreRow]:
    """The rows add up to each counter's total."""
    weights = sum(each.nbytes for each in network.module.parameters())
    require_memory(weights + sum(each.activation_bytes for each in operators) // 2, "fvcore's run")
    theirs: Counter[str] = Counter()
    for name, flops in _by_operator(network, inputs, seed).items():
        theirs[_family(name)] += round(flops)
    ours: Counter[str] = Counter()
    for operator in operators:
        ours["conv" if operator.kind.endswith("conv") else _family(operator.op)] += operator.madds
    return [
        FvcoreRow(name, ours[name], theirs[name], _reason(name, ours[name], theirs[name]))
        for name in ours | theirs
    ]


def _family(op: str) -> str:
    """Tracing turns one into the other."""
    return "linear, matmul" if op in _MATRIX_PRODUCTS else op


def _reason(family: str, ours: int, theirs: int) -> str:
    if ours == theirs:
        return ""
    if not ours:
        return _ADDED
    if not theirs:
        return "fvcore skips it"
    if family == "einsum":
        return "fvcore rounds to four digits"
    return "fvcore misses some, such as broadcasts" if theirs < ours else "fvcore counts more"


def _by_operator(network: Network, inputs: list[Input], seed: int) -> Counter[str]:
    tensors = tuple(each.clone() for each in network.tensors(inputs, seed, blank=False))
    try:
        # Tracing adds hooks and really runs, so it gets a copy.
        flat = Flat(Network(scratch_copy(network.module), network.call), inputs)
        with borrowed(Inventory(flat), tree_leaves(network.call)), torch.no_grad():
            from fvcore.nn import FlopCountAnalysis  # in here, since importing it warns

            analysis = FlopCountAnalysis(flat, tensors)
            analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
            counts: Counter[str] = analysis.by_operator()
    except Exception as error:
        raise UsageError(
            f"fvcore cannot count this model: {described(error)} Leave --fvcore out."
        ) from error
    return counts
