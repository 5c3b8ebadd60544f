"""Counts every torchvision and timm model, and checks the smallest of each family.

A check is a real run under torch's own counter, a real run under effprobe's tracer (for memory
access), and for some an ONNX export. Writes reports/counts/zoos.csv, and exits 1 on any fault.
"""

import os
import sys
import tempfile
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnxruntime
import pandas as pd
import timm
import torch
import torchvision
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from real_run import madds_in_real_run

import effprobe
from effprobe.cost.pytorch.counter import count_real_run
from effprobe.models.reference import resolve
from effprobe.results.counts import Totals

OUT = Path(__file__).parents[1] / "reports/counts/zoos.csv"
RUN_PER_FAMILY = {"torchvision": 1, "timm": 2}
MOST_PARAMS_TO_RUN = 150e6
EXPORT_EVERY_NTH_TIMM_FAMILY = 4


def families():
    found = defaultdict(list)
    for name in torchvision.models.list_models():
        home = torchvision.models.get_model_builder(name).__module__
        found["torchvision", home.removeprefix("torchvision.models.")].append(f"torchvision:{name}")
    for family in timm.list_modules():
        found["timm", family] = [f"timm:{name}" for name in timm.list_models(module=family)]
    return found


def counted(name):
    count = effprobe.count(name)
    return {
        "input": " ".join(count.inputs),
        "params": count.params,
        "madds": count.madds,
        "memory_bytes": count.memory_bytes,
        "uncounted": " ".join(count.uncounted),
        "depends_on_values": count.depends_on_values,
    }


def built(name):
    network, settled = resolve(name).build(seed=0).fed(None, None)
    network.module.eval()
    return network, settled.inputs, network.arguments(settled.inputs, 0, blank=False)[0]


def really_run(name):
    network, inputs, args = built(name)
    traced = Totals.of(count_real_run(network, inputs, 0).operators())
    if "quantized_" in name:  # torch's counter sees nothing in there, so its float twin stands in
        network, _, args = built(name.replace("quantized_", ""))
    return {
        "real_madds": madds_in_real_run(network.module, *args),
        "real_memory_bytes": traced.memory_bytes,
    }


def exported(name):
    network, _, args = built(name)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.onnx")
        try:
            torch.onnx.export(network.module, args, path, verbose=False)
            onnxruntime.InferenceSession(path)
        except (torch.onnx.errors.OnnxExporterError, InvalidArgument):
            return {"onnx_uncounted": "(the exporter gives no valid graph)"}
        count = effprobe.count(path)
    return {"onnx_madds": count.madds, "onnx_uncounted": " ".join(count.uncounted)}


def attempt(job):
    step, name = job
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    try:
        return step(name)
    except Exception as error:
        return {"error": f"{step.__name__}: {error}"[:200]}


def main():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    groups = families()
    rows = {x: {"family": family} for (_, family), names in groups.items() for x in names}

    def for_each(step, names):
        with ProcessPoolExecutor(int(sys.argv[1]) if sys.argv[1:] else None) as pool:
            results = pool.map(attempt, [(step, name) for name in names])
            for name, result in zip(names, results, strict=True):
                rows[name] |= result
                print(name, result, file=sys.stderr, flush=True)

    for_each(counted, list(rows))
    smallest = {
        key: sorted((x for x in names if "error" not in rows[x]), key=lambda x: rows[x]["madds"])
        for key, names in groups.items()
    }
    chosen = [x for (zoo, _), names in smallest.items() for x in names[: RUN_PER_FAMILY[zoo]]]
    for_each(really_run, [name for name in chosen if rows[name]["params"] < MOST_PARAMS_TO_RUN])
    plain = [names[0] for (zoo, x), names in smallest.items() if zoo != "timm" and "." not in x]
    varied = [names[0] for (zoo, _), names in smallest.items() if zoo == "timm" and names]
    for_each(exported, plain + varied[::EXPORT_EVERY_NTH_TIMM_FAMILY])

    frame = pd.DataFrame.from_dict(rows, orient="index").convert_dtypes()
    OUT.parent.mkdir(exist_ok=True)
    frame.to_csv(OUT, index_label="model")
    return summarise(frame)


def summarise(frame):
    ran, onnx = frame.dropna(subset="real_madds"), frame.dropna(subset="onnx_madds")
    faults = {
        "crashed": frame.dropna(subset="error") if "error" in frame else frame[:0],
        "FLOPs differ from a real run": ran[ran.madds != ran.real_madds],
    }
    others = {
        "list an uncounted operator": frame[frame.uncounted.fillna("") != ""],
        "MAC differs from a real run": ran[ran.memory_bytes != ran.real_memory_bytes],
        "FLOPs differ in ONNX": onnx[onnx.madds != onnx.onnx_madds],
    }
    print(f"{len(frame)} counted, {len(ran)} run, {len(onnx)} exported")
    for what, found in (faults | others).items():
        print(f"{len(found)} {what}", *found.index)
    return int(any(len(found) for found in faults.values()))


if __name__ == "__main__":
    sys.exit(main())
