"""Rebuilds reports/guidelines-cpu or reports/guidelines-cuda, with default settings."""

import argparse
from pathlib import Path

import effprobe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("device", choices=["cpu", "cuda"])
device = parser.parse_args().device

out = Path(__file__).parents[1] / "reports" / f"guidelines-{device}"
print(effprobe.guidelines(device=device, out=out, overwrite=True))
