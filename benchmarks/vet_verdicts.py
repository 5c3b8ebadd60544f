"""How often --max-slowdown 5% is right, beside a bursty load, and how long a whole vet takes."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from time import perf_counter

import torch
from stability import neighbours

import effprobe
from effprobe.backends.onnx_graphs import write_convs
from effprobe.models.builtin.catalog import find
from effprobe.models.stack import Conv
from effprobe.system import usable_cpus
from effprobe.vet.findings import CODES

RUNS = 20


def whole_vet_s(folder):
    files = [folder / "new.onnx", folder / "old.onnx"]
    for name, file in zip(("shufflenet_v2_x1_0", "shufflenet_v1_g3_x1_0"), files, strict=True):
        torch.onnx.export(
            find(name).module().eval(), (torch.randn(1, 3, 224, 224),), file, verbose=False
        )
    words = [
        files[0],
        "--baseline",
        files[1],
        "--max-latency",
        "50ms",
        "--overwrite",
        "--out",
        folder / "out",
    ]
    for _ in range(3):
        began = perf_counter()
        subprocess.run(
            [sys.executable, "-m", "effprobe", "vet", *words], capture_output=True, check=True
        )
        yield perf_counter() - began


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print(
            "a ShuffleNet against a baseline, in s:",
            [round(x, 1) for x in whole_vet_s(folder)],
            flush=True,
        )
        for depth in (20, 23):
            write_convs(
                folder / f"{depth}.onnx", [Conv(32, 32, 3)] * depth, (1, 32, 28, 28), "fp32"
            )
        with neighbours(usable_cpus()):
            for title, depth in (("against itself", 20), ("15% more layers", 23)):
                results = [
                    effprobe.vet(
                        folder / f"{depth}.onnx",
                        baseline=folder / "20.onnx",
                        max_slowdown="5%",
                        ignore=list(CODES),
                        seed=seed,
                    )
                    for seed in range(RUNS)
                ]
                print(
                    f"{title}: {dict(Counter(x.verdict for x in results))}, median ratio "
                    f"{median(x.rows[-1].ratio.value for x in results):.3f}, "
                    f"up to {max(x.rows[-1].workers for x in results)} workers",
                    flush=True,
                )
