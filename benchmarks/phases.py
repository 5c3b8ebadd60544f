"""Where the time of `compare` and `profile` goes, from starting the process to the saved report."""

import contextlib
import functools
import inspect
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from pathlib import Path

from tabulate import tabulate

SWEEP = tomllib.loads((Path(__file__).parents[1] / "experiments/cpu.toml").read_text())
MODELS = SWEEP["compare"]["networks-cpu"]["models"]
V1, V2 = "shufflenet_v1_g3_x1_0", "shufflenet_v2_x1_0"
RUNS = {
    "compare two ShuffleNets, torch": ["compare", V2, V1, "--backend", "torch"],
    "compare the paper's nine networks": ["compare", *MODELS],
    "profile ShuffleNet v2, torch": ["profile", V2, "--backend", "torch"],
    "profile ShuffleNet v2, onnxruntime": ["profile", V2, "--backend", "onnxruntime"],
}


def phases_of(words):
    """Runs the command in this process, with a clock around each phase."""
    from effprobe.cli.app import app
    from effprobe.layers import measuring
    from effprobe.report.folder import Savable
    from effprobe.timing.engine import Engine

    phases = [
        ("build", Engine, "stage"),
        ("count, export", Engine, "prepare"),
        ("check", Engine, "inspect"),
        ("calibrate", measuring, "limits_of"),
        ("time", Engine, "measure"),
        ("time", measuring, "profiles"),
        ("draw, save", Savable, "_save_in"),
    ]
    spent = Counter({name: 0.0 for name, _, _ in phases})
    running = []

    def clocked(name, method):
        @functools.wraps(method)
        def timed(*args, **kwargs):
            running.append(time.perf_counter())
            result = method(*args, **kwargs)
            if inspect.isgenerator(result):
                result = list(result)
            began = running.pop()
            spent[name] += 0 if running else time.perf_counter() - began
            return result

        return timed

    for name, owner, method in phases:
        setattr(owner, method, clocked(name, getattr(owner, method)))
    with contextlib.redirect_stdout(io.StringIO()):
        app(words, standalone_mode=False)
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
