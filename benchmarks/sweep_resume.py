"""A sweep of 200 BlockSwap candidates that is killed halfway: what it repeats, and its memory."""

import os
import sys
import tempfile
from pathlib import Path
from time import perf_counter, sleep

import psutil

import effprobe
from effprobe.sweep.parts import Parts

CANDIDATES, TOGETHER = 200, 10


def run_until(parts):
    """The sweep's own memory in MB, and the most of all its processes, as each part is saved."""
    own, whole = {}, {}
    with psutil.Popen(
        [sys.executable, "-m", "effprobe", "run", "sweep.toml", "--out", "out"]
    ) as sweep:
        while (
            sweep.poll() is None and (saved := len(list(Path("out").glob("parts/*.json")))) < parts
        ):
            try:
                sizes = [x.memory_info().rss // 10**6 for x in (sweep, *sweep.children(True))]
            except psutil.NoSuchProcess:
                continue
            own[saved], whole[saved] = sizes[0], max(whole.get(saved, 0), sum(sizes))
            sleep(1)
        if sweep.poll() is None:
            sweep.kill()
    print("own:", own, "\nwhole:", whole)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        effprobe.blockswap(
            "wrn_40_2", max_params="400K", samples=CANDIDATES, backend="onnxruntime", out="search"
        )
        Path("sweep.toml").write_text('candidates = "search"\nbackend = "onnxruntime"\n')
        began = perf_counter()
        run_until(CANDIDATES // TOGETHER // 2)
        run_until(CANDIDATES)
        result = effprobe.load("out")
        keys = [key for path in Path("out").glob("parts/*.json") for key in Parts.read(path).names]
        print(f"{perf_counter() - began:.0f} s, {result.frame().ratio.count()} rows")
        print(f"after the kill, {result.reused} kept and {result.measured} measured")
        print(f"{len(keys) - len(set(keys))} repeated")
