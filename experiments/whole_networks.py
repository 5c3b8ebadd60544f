"""Rebuilds reports/networks-cpu or reports/networks-cuda: table 8 of the ShuffleNet v2 paper."""

from rebuilding import batch_of_the_paper, device_and_folder

import effprobe

SIZES = ("x1_0", "x0_5", "x1_5", "x2_0")
MODELS = [
    *(f"shufflenet_{family}_{size}" for family in ("v2", "v1_g3") for size in SIZES),
    "torchvision:mobilenet_v2",
]

if __name__ == "__main__":
    device, out = device_and_folder("networks", __doc__)
    batch = batch_of_the_paper(device)
    print(effprobe.compare(MODELS, device=device, batch=batch, out=out, overwrite=True))
