"""How long counting a PyTorch model takes, beside fvcore and torch's FlopCounterMode.

Each figure is a counter's first call on a model that has just been built: once with the models one
after another in a process, and once with a new process for each. Imports are not timed. effprobe
goes first, so only its peers find the model warm. FlopCounterMode also gets the meta device, where
it does no arithmetic.
"""

import gc
import json
import math
import subprocess
import sys
import time
import warnings

import numpy as np
from tabulate import tabulate

MODELS = {
    "shufflenet_v2_x1_0": None,
    "shufflenet_v1_g3_x1_0": None,
    "torchvision:mobilenet_v3_large": None,
    "torchvision:efficientnet_b0": None,
    "torchvision:resnet50": None,
    "torchvision:densenet121": None,
    "torchvision:inception_v3": None,
    "torchvision:convnext_tiny": None,
    "torchvision:vit_b_16": None,
    "torchvision:swin_t": None,
    "torchvision:lraspp_mobilenet_v3_large": None,
    "torchvision:r3d_18": None,
    "timm:mixer_b16_224": None,
    "timm:regnety_016": None,
    "hf:google-bert/bert-base-uncased": "1x128",
    "hf:distilbert/distilgpt2": "1x128",
}
PEERS = ["FlopCounterMode", "fvcore", "FlopCounterMode on meta"]
REPEATS = 3


def first_counts_ms(name):
    warnings.simplefilter("ignore")
    import torch
    import torch._dynamo  # or FlopCounterMode's first call would pay for it
    from fvcore.nn import FlopCountAnalysis
    from torch.utils.flop_counter import FlopCounterMode

    from effprobe import count
    from effprobe.models.reference import resolve

    count(torch.nn.Identity(), torch.zeros(1))  # finishes the imports, and runs no operator
    network, settled = resolve(name).build(seed=0).fed(MODELS.get(name), None)
    args, kwargs = network.arguments(settled.inputs, 0, blank=False)
    module, inputs = network.module.eval().requires_grad_(False), (*args, *kwargs.values())
    if hasattr(module, "config"):
        module.config.use_cache = False  # fvcore cannot trace a cache

    def with_torch():
        with torch.no_grad(), FlopCounterMode(display=False) as mode:
            module(*inputs)
        return mode.get_total_flops()

    def with_fvcore():
        analysis = FlopCountAnalysis(module, inputs).unsupported_ops_warnings(False)
        with torch.no_grad():
            return analysis.uncalled_modules_warnings(False).total()

    times = [_timed(run) for run in (lambda: count(module, inputs).madds, with_torch, with_fvcore)]
    module, inputs = module.to("meta"), tuple(each.to("meta") for each in inputs)
    return [*times, _timed(with_torch)]


def _timed(run):
    gc.collect()  # or a collection that is due anyway lands in one counter's time
    began = time.perf_counter()
    try:
        run()
    except RuntimeError:
        return math.nan
    return 1e3 * (time.perf_counter() - began)


def in_new_process(names):
    return json.loads(subprocess.check_output([sys.executable, __file__, "--child", *names]))


def show(title, repeats):
    times = np.median(repeats, axis=0)
    figures = np.column_stack([times[:, 0], times[:, 1:] / times[:, :1]])
    rows = [[name, *row] for name, row in zip(MODELS, figures, strict=True)]
    rows.append(["median", *np.nanmedian(figures, axis=0)])
    headers = [title, "effprobe, ms", *(f"x {peer}" for peer in PEERS)]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".1f"), end="\n\n", flush=True)


def main():
    show("in one process", [in_new_process(MODELS) for _ in range(REPEATS)])
    show("in a process each", [[in_new_process([x])[0] for x in MODELS] for _ in range(REPEATS)])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps([first_counts_ms(name) for name in sys.argv[2:]]))
    else:
        main()
