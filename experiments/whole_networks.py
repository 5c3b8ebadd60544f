"""Rebuilds reports/networks-cpu or reports/networks-cuda: table 8 of the ShuffleNet v2 paper."""

import argparse
from pathlib import Path

import effprobe

SIZES = ("x1_0", "x0_5", "x1_5", "x2_0")
MODELS = [
    *(f"shufflenet_{family}_{size}" for family in ("v2", "v1_g3") for size in SIZES),
    "torchvision:mobilenet_v2",
]
# As in the paper: one image on one thread, and batches of 8 on the GPU.
BATCH = {"cpu": None, "cuda": 8}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=list(BATCH))
    device = parser.parse_args().device
    out = Path(__file__).parents[1] / "reports" / f"networks-{device}"
    print(effprobe.compare(MODELS, device=device, batch=BATCH[device], out=out, overwrite=True))
