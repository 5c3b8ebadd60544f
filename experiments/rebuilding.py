"""What the scripts that rebuild a report share."""

import argparse
from pathlib import Path


def device_and_folder(report, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", choices=["cpu", "cuda"])
    device = parser.parse_args().device
    return device, Path(__file__).parents[1] / "reports" / f"{report}-{device}"
