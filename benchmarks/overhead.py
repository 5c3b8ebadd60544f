"""Does effprobe's latency match a bare loop's?

The bare loop is written as a user would write it, and runs one model alone in a fresh process with
the same threads, allocator and CUDA settings. effprobe times the same models in shared rounds. The
two take turns, since absolute times drift.
"""

import argparse
import math
import multiprocessing
import os
import time
from collections import defaultdict
from itertools import chain
from statistics import median, stdev

from tabulate import tabulate

from effprobe.backends.export import graph_path
from effprobe.backends.targets import Request
from effprobe.guidelines.catalog import GUIDELINES
from effprobe.guidelines.groups import FILLING_BATCH, Scope, lay_out
from effprobe.system import allocator_environment
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings

# The first and the last network of each of these groups.
EXPERIMENTS = {"cpu": [("g1", 32), ("g2", 128)], "cuda": [("g1", 128)]}
LOOP_S = 0.3


def torch_call(model, target):
    import torch

    torch.set_num_threads(target.threads)
    torch.backends.cudnn.benchmark = True
    module = model.module(0).to(target.device)
    x = torch.randn(model.input_shape(target.batch), device=target.device)

    def forward():
        with torch.inference_mode():
            module(x)

    if not target.on_cuda:
        return forward
    if target.mode == "graph":
        forward()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            forward()
        return lambda keep=forward: (graph.replay(), torch.cuda.synchronize())
    return lambda: (forward(), torch.cuda.synchronize())


def onnxruntime_call(model, target):
    import numpy as np
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = target.threads
    options.log_severity_level = 3
    provider = "CPUExecutionProvider"
    if target.on_cuda:
        provider = (
            "CUDAExecutionProvider",
            {"enable_cuda_graph": str(int(target.mode == "graph"))},
        )
    session = ort.InferenceSession(graph_path(model, target, 0), options, providers=[provider])
    values = np.random.default_rng(0).standard_normal(model.input_shape(target.batch), np.float32)
    x, y = (ort.OrtValue.ortvalue_from_numpy(values.copy(), target.device) for _ in range(2))
    binding = session.io_binding()
    binding.bind_ortvalue_input(session.get_inputs()[0].name, x)
    binding.bind_ortvalue_output(session.get_outputs()[0].name, y)
    return lambda keep=(x, y): session.run_with_iobinding(binding)


def bare_loop(case):
    make_call = torch_call if case.target.backend == "torch" else onnxruntime_call
    call = make_call(case.model, case.target)
    for _ in range(3):
        call()
    times = []
    while sum(times) < LOOP_S:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times) * 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    os.environ |= allocator_environment("pinned")
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "NUMPY_MADVISE_HUGEPAGE": "0"}
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["torch", "__main__"])

    targets = Request.parse(device=options.device).targets(default_cuda_batches=[FILLING_BATCH])
    comparisons, names = [], {}
    for name, width in EXPERIMENTS[options.device]:
        scope = Scope([width], size=56, depth=10, quick=True)
        for group in lay_out([GUIDELINES[name]], targets, scope, batch_given=True):
            cases = group.comparison()
            comparisons.append(cases)
            names |= {cases[end]: f"{name} {group.variants[end].name}" for end in (0, -1)}
    pairs = defaultdict(list)
    with Engine(Settings()) as engine:
        for _ in range(options.repeats):
            timings = engine.measure(comparisons)
            for case, found in zip(chain(*comparisons), chain(*timings), strict=True):
                if case in names:
                    with processes.Pool(1) as fresh:
                        pairs[case].append((found.latency_ms, fresh.apply(bare_loop, [case])))

    rows = []
    for case, both in pairs.items():
        differences = [ours / bare - 1 for ours, bare in both]
        rows.append(
            {
                "target": case.target.label(targets),
                "network": names[case],
                "effprobe ms": f"{median(ours for ours, _ in both):.3g}",
                "bare loop ms": f"{median(bare for _, bare in both):.3g}",
                "median difference": f"{median(differences):+.1%}",
                "standard error": f"{stdev(differences) / math.sqrt(len(both)):.1%}",
            }
        )
    print(tabulate(rows, headers="keys", tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
