"""How counting grows with the number of layers, and what a 7-billion-parameter model takes."""

import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tabulate import tabulate
from torch import nn
from transformers import LlamaConfig

import effprobe

LAYERS = [100, 1_000, 10_000]
# A child inherits its parent's `ru_maxrss`, so the process reads its own high-water mark.
COUNT_AND_PEAK = """
import sys, effprobe
params = effprobe.count(sys.argv[1], "1x2048").params
print(params, next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


def torch_chain(layers):
    return nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.ReLU()) for _ in range(layers)))


def onnx_chain(layers, path):
    nodes, weights = [], []
    for n in range(layers):
        nodes.append(helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"h{n}"]))
        nodes.append(helper.make_node("Relu", [f"h{n}"], [f"x{n + 1}"]))
        weights.append(numpy_helper.from_array(np.ones((8, 8), np.float32), f"w{n}"))
    x, y = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, 8]) for n in (0, layers))
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def milliseconds(model):
    return 1e3 * min(timeit.repeat(lambda: effprobe.count(model, (1, 8)).by_module, number=1))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "chain.onnx")
        rows = [
            [n, milliseconds(torch_chain(n)), milliseconds(onnx_chain(n, path))] for n in LAYERS
        ]
        print(tabulate(rows, ["layers", "PyTorch, ms", "ONNX, ms"], "github", floatfmt=".1f"))
        LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained(scratch)
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", COUNT_AND_PEAK, f"hf:{scratch}"])
    params, peak_kib = map(int, printed.split())
    print(
        f"\nLlama with {params:,} parameters: {time.perf_counter() - began:.1f} s and a peak of "
        f"{peak_kib * 1024 / 1e6:.0f} MB, imports included"
    )


if __name__ == "__main__":
    main()
