"""Where the time of `effprobe compare` goes, from the start of the process to the saved report."""

import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tabulate import tabulate

sys.path.append(str(Path(__file__).parents[1] / "experiments"))
from whole_networks import MODELS

RUNS = {
    "two ShuffleNets, torch": ["shufflenet_v2_x1_0", "shufflenet_v1_g3_x1_0", "--backend", "torch"],
    "the paper's nine networks": MODELS,
}
PHASES = {
    "build": "stage",
    "count, export": "prepare",
    "check": "inspect",
    "time": "measure",
}


def phases_of(words):
    """Runs the command in this process, with a clock around each of the engine's phases."""
    from effprobe.cli.app import app
    from effprobe.report.folder import Savable
    from effprobe.timing.engine import Engine

    spent = Counter()

    def clocked(name, method):
        @functools.wraps(method)
        def timed(*args, **kwargs):
            began = time.perf_counter()
            result = method(*args, **kwargs)
            spent[name] += time.perf_counter() - began
            return result

        return timed

    for name, method in PHASES.items():
        setattr(Engine, method, clocked(name, getattr(Engine, method)))
    Savable.save = clocked("draw, save", Savable.save)
    with contextlib.redirect_stdout(io.StringIO()):
        app(["compare", *words], standalone_mode=False)
    return spent


def row(words, cache):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, __file__, *words, "--out", out]
        began = time.perf_counter()
        done = subprocess.run(
            command, env=os.environ | {"EFFPROBE_CACHE": cache}, capture_output=True, check=True
        )
        whole = time.perf_counter() - began
    spent = json.loads(done.stdout)
    return {"whole, s": whole, "start": whole - sum(spent.values()), **spent}


def main():
    rows = []
    for name, words in RUNS.items():
        with tempfile.TemporaryDirectory() as cache:
            rows += [
                {"run": name, "cache": state, **row(words, cache)} for state in ("empty", "full")
            ]
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    print(json.dumps(phases_of(sys.argv[1:]))) if sys.argv[1:] else main()
