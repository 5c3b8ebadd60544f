"""Rebuilds reports/blockswap-cpu or reports/blockswap-cuda: the networks of the BlockSwap paper."""

from rebuilding import device_and_folder

import effprobe

SINGLE_BLOCKS = (
    "G(2) G(4) G(16) G(N/16) G(N/4) G(N) B(2) B(4) BG(2,2) BG(2,4) BG(2,16) BG(2,M/8) BG(2,M)"
)
MODELS = [
    *("wrn_40_2", "wrn_16_2", "wrn_40_1", "wrn_16_1", "bs800k", "bs400k", "bs200k", "bs150k"),
    *(f"wrn_40_2:{block}" for block in SINGLE_BLOCKS.split()),
]
IMAGENET_MODELS = [
    *("preact_resnet34", "preact_resnet18", "bs_imagenet_2", "bs_imagenet_1"),
    *("preact_resnet34:G(4)", "preact_resnet34:G(N)"),
]

if __name__ == "__main__":
    for report, models in (("blockswap", MODELS), ("blockswap-imagenet", IMAGENET_MODELS)):
        device, out = device_and_folder(report, __doc__)
        print(effprobe.compare(models, device=device, out=out, overwrite=True))
