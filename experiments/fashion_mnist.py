"""Rebuilds reports/fashion-cpu or reports/fashion-cuda: BlockSwap from the teacher to the students.

It works in results/, where the checkpoints stay, and skips the steps that are finished there.
"""

import os
import shutil
from pathlib import Path

import pandas as pd
from rebuilding import device_and_folder

import effprobe

DATA = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
SIZES = {
    "cpu": {"backbone": "wrn_16_1", "params": "50K", "samples": 300, "images": 15_000, "epochs": 5},
    "cuda": {
        "backbone": "wrn_40_2",
        "params": "400K",
        "samples": 1000,
        "images": None,
        "epochs": 5,
    },
}


def step(verb, model, out, **options):
    if not Path(out, "result.json").exists():
        print(verb(model, data=DATA, out=out, **options), flush=True)
    return effprobe.load(out)


def run(device, backbone, params, samples, images, epochs):
    def trained(model, name, **options):
        options = {"images": images, "epochs": epochs, "device": device} | options
        return name, step(effprobe.train, model, name, **options).accuracy

    target = {"device": device, "backend": "onnxruntime"} if device == "cpu" else {"device": device}
    budgets = {"params": {"max_params": params}, "latency": {"max_latency": "0.7x"}}
    if device == "cuda":  # few of these networks are any quicker than their teacher there
        budgets["latency"] = {"max_latency": "0.9x"}
    for kind, budget in budgets.items():
        step(effprobe.blockswap, backbone, f"search-{kind}", samples=samples, **target, **budget)
    scores = [trained(backbone, "teacher", epochs=2 * epochs)]
    for kind in budgets:
        winner = f"search-{kind}/winner.json"
        scores.append(trained(winner, f"{kind}-plain"))
        scores.append(trained(winner, f"{kind}-attention", teacher="teacher/checkpoint.pt"))
    pd.DataFrame(scores, columns=["name", "test accuracy"]).to_csv("accuracy.csv", index=False)
    models = {name: f"{name}/checkpoint.pt" for name, _ in scores}
    print(
        effprobe.compare(
            models, device=device, accuracy="accuracy.csv", out="students", overwrite=True
        )
    )


if __name__ == "__main__":
    device, report = device_and_folder("fashion", __doc__)
    work = Path(__file__).parents[1] / "results" / report.name
    work.mkdir(parents=True, exist_ok=True)
    os.chdir(work)
    run(device, **SIZES[device])
    shutil.rmtree(report, ignore_errors=True)
    shutil.copytree(work, report, ignore=shutil.ignore_patterns("checkpoint.pt"))
