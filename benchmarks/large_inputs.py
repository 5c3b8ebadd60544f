"""Each verb on a small and a large input, from the command line and from Python, in seconds."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import onnx
from onnx import helper

import effprobe
from effprobe.backends.onnx_graphs import write_convs
from effprobe.models.stack import Conv


def write_large_model(path, layers=9, width=8192):
    """2.4 GB of weights, in a file beside it."""
    weights, block = [], np.random.default_rng(0).standard_normal((width, width), np.float32) / 90
    with path.with_suffix(".data").open("wb") as data:
        for number in range(layers):
            tensor = onnx.TensorProto(
                name=f"w{number}", dims=block.shape, data_type=1, data_location=1
            )
            place = {"location": path.stem + ".data", "offset": data.tell(), "length": block.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            weights.append(tensor)
            np.roll(block, number, 0).tofile(data)
    nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(layers)]
    x, y = (helper.make_tensor_value_info(f"x{n}", 1, [1, width]) for n in (0, layers))
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]), path
    )


def write_long_report(folder, rows=500):
    """Real rows, repeated under other names."""
    result = effprobe.load(Path(__file__).parents[1] / "reports/networks-cpu")
    first, *others = next(iter(result.groups.values()))
    copies = [
        others[n % len(others)].model_copy(update={"name": f"m{n}", "label": f"m{n}"})
        for n in range(rows - 1)
    ]
    folder.mkdir()
    (folder / "result.json").write_text(
        result.model_copy(update={"rows": [first, *copies]}).model_dump_json()
    )


def seconds(action):
    began = perf_counter()
    action()
    return f"{perf_counter() - began:.1f}"


def both_ways(verb, subject):
    words = [sys.executable, "-m", "effprobe", verb, subject, "--out", "out", "--overwrite"]
    command = seconds(lambda: subprocess.run(words, check=True, capture_output=True))
    call = seconds(lambda: getattr(effprobe, verb)(subject, out="out", overwrite=True))
    print(f"{verb} {subject}: {command} as a command, {call} from Python", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_convs(Path("10.onnx"), [Conv(24, 24)] * 10, (1, 24, 7, 7), "fp32")
        write_convs(Path("10000.onnx"), [Conv(8, 8)] * 10_000, (1, 8, 4, 4), "fp32")
        write_large_model(Path("large.onnx"))
        write_long_report(Path("500-rows"))
        effprobe.profile("10.onnx")  # the machine's limits are measured once
        both_ways("report", "500-rows")
        for subject in sys.argv[1:] or ("10.onnx", "10000.onnx", "large.onnx"):
            for verb in ("count", "compare", "profile", "vet"):
                both_ways(verb, subject)
