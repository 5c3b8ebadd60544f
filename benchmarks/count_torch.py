"""How long counting a PyTorch model takes, beside fvcore and torch's FlopCounterMode.

Every figure is the first count in a new process, which has imported the counter and built the
model. FlopCounterMode also gets the meta device, where it does no arithmetic.
"""

import json
import statistics
import subprocess
import sys
import time
import warnings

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
COUNTERS = ["effprobe", "fvcore", "FlopCounterMode", "FlopCounterMode on meta"]
REPEATS = 3


def first_count_ms(counter, name):
    warnings.simplefilter("ignore")
    import torch
    import torch._dynamo  # noqa: F401 - FlopCounterMode's first call would pay for this import
    from fvcore.nn import FlopCountAnalysis
    from torch.utils.flop_counter import FlopCounterMode

    import effprobe.cost.pytorch.counter
    import effprobe.models.sources.live
    from effprobe import count
    from effprobe.models.reference import resolve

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

    runs = {"effprobe": lambda: count(module, inputs).madds, "fvcore": with_fvcore}
    if counter.endswith("meta"):
        module, inputs = module.to("meta"), tuple(each.to("meta") for each in inputs)
    began = time.perf_counter()
    runs.get(counter, with_torch)()
    return 1e3 * (time.perf_counter() - began)


def main():
    rows = []
    for name in sys.argv[1:] or MODELS:
        times = {counter: [] for counter in COUNTERS}
        for _ in range(REPEATS):
            for counter in COUNTERS:
                command = [sys.executable, __file__, "--one", counter, name]
                done = subprocess.run(command, capture_output=True, text=True)
                times[counter].append(json.loads(done.stdout or "NaN"))
        ours, *peers = (statistics.median(each) for each in times.values())
        rows.append([name, ours, *(peer / ours for peer in peers)])
    columns = list(zip(*rows, strict=True))[1:]
    rows.append(["median", *(statistics.median(x for x in c if x == x) for c in columns)])
    headers = ["model", "effprobe ms", *(f"x {peer}" for peer in COUNTERS[1:])]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".1f"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(first_count_ms(*sys.argv[2:]))
    else:
        main()
