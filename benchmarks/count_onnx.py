"""The whole `effprobe count` command on ONNX files, beside onnx-tool's."""

import compileall
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from tabulate import tabulate

import effprobe
from effprobe.models.reference import resolve

EXPORTED = [
    "shufflenet_v2_x1_0",
    "shufflenet_v1_g3_x1_0",
    "torchvision:mobilenet_v3_large",
    "torchvision:efficientnet_b0",
    "torchvision:resnet50",
    "torchvision:densenet121",
    "torchvision:convnext_tiny",
    "torchvision:vit_b_16",
    "torchvision:swin_t",
    "timm:mixer_b16_224",
]
MINILM_INPUTS = ["input_ids", "attention_mask", "token_type_ids"]
REPEATS = 5


def files(folder):
    """Each with the options that effprobe and onnx-tool need for it."""
    for number, name in enumerate(EXPORTED):
        network, settled = resolve(name).build(seed=0).fed(None, None)
        args, _ = network.arguments(settled.inputs, 0, blank=False)
        path = folder / f"{number}.onnx"
        torch.onnx.export(network.module.eval(), args, path, dynamo=bool(number % 2), verbose=False)
        yield name, path, [], []
    for file in ("model.onnx", "model_quantized.onnx"):
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
        shapes = [f"{name}:int64:1x128" for name in MINILM_INPUTS]
        yield f"MiniLM {file}", path, ["--input", "1x128"], ["--dynamic_shapes", *shapes]


def seconds(*words):
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", *map(str, words)], capture_output=True)
    return None if done.returncode else time.perf_counter() - began


def main():
    warnings.simplefilter("ignore")
    compileall.compile_dir(Path(effprobe.__file__).parent, quiet=1)  # as installing does
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, path, our_options, their_options in list(files(Path(scratch))):
            commands = (
                ["effprobe", "count", path, *our_options],
                ["onnx_tool", "-i", path, *their_options],
            )
            runs = zip(
                *([seconds(*each) for each in commands] for _ in range(REPEATS)), strict=True
            )
            ours, theirs = (statistics.median(times) if all(times) else None for times in runs)
            rows.append([name, ours, theirs, theirs and theirs / ours])
    columns = list(zip(*rows, strict=True))[1:]
    rows.append(["median", *(statistics.median(filter(None, each)) for each in columns)])
    headers = ["file", "effprobe, s", "onnx-tool, s", "ratio"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".2f", missingval="fails"))


if __name__ == "__main__":
    main()
