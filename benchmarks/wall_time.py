"""How long do the commands take, reports included, with an empty cache and with a full one?"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from tabulate import tabulate


def seconds(words, cache):
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "effprobe", *words, "--out", out],
            env=os.environ | {"EFFPROBE_CACHE": cache},
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    rows = []
    for words in (["guidelines", "--quick"], ["guidelines"]):
        words += ["--device", device]
        with tempfile.TemporaryDirectory() as cache:
            first, later = seconds(words, cache), seconds(words, cache)
        rows.append([" ".join(words), f"{first:.0f} s", f"{later:.0f} s", f"{first / later:.2f}"])
    print(tabulate(rows, ["command", "first run", "later run", "first / later"], "github"))


if __name__ == "__main__":
    main()
