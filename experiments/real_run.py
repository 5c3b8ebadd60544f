"""A second opinion on multiply-adds: torch's own counter, watching a real run.

It knows only plain convolutions and matrix products, so every fused path is turned off.
"""

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

aten = torch.ops.aten

_VECTOR_PRODUCTS = {
    aten.mv: lambda matrix, *_, **__: 2 * matrix.numel(),
    aten.dot: lambda vector, *_, **__: 2 * vector.numel(),
}


def madds_in_real_run(module, *args, **kwargs):
    """The module must be in eval mode."""
    torch.backends.mha.set_fastpath_enabled(False)
    onednn, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    counter = FlopCounterMode(display=False, custom_mapping=_VECTOR_PRODUCTS)
    try:
        with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter:
            module.requires_grad_(False)(*args, **kwargs)
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
        torch.backends.mkldnn.enabled = onednn
    return counter.get_total_flops() // 2
