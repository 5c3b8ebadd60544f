"""Rebuilds reports/proxies-cuda: which score of a fresh network foretells its trained error?

Table 1 of the BlockSwap paper, with fewer networks and epochs, on Fashion-MNIST.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch
from fashion_mnist import DATA
from rebuilding import device_and_folder

import effprobe
from effprobe.blockswap.scoring import Scoring
from effprobe.data.image_sets import read_data
from effprobe.models.builtin.catalog import find
from effprobe.results.target import Target

# For 400K parameters after one minibatch, on CIFAR-10.
PUBLISHED = {"fisher": -0.685, "gradient_norm": -0.612, "weight_norm": 0.093}


def norms(architecture, minibatch, device):
    torch.manual_seed(0)
    network = replace(architecture, classes=10).module().to(device)
    images, labels = (torch.tensor(x).to(device) for x in (minibatch.images, minibatch.labels))
    torch.nn.functional.cross_entropy(network(images), labels).backward()
    weights = list(network.parameters())
    return {
        "gradient_norm": torch.cat([x.grad.flatten() for x in weights]).norm().item(),
        "weight_norm": torch.cat([x.flatten() for x in weights]).norm().item(),
    }


def measure(device, backbone="wrn_40_2", params="400K", networks=20, **training):
    search = effprobe.blockswap(
        backbone, data=DATA, max_params=params, samples=networks, device=device
    )
    minibatch = Scoring.of(find(backbone), read_data(DATA), 128, Target(), 0)
    for candidate in search.candidates:
        model = search.model_of(candidate)
        with tempfile.TemporaryDirectory() as out:
            trained = effprobe.train(model, data=DATA, device=device, out=out, **training)
        yield {
            "blocks": candidate.blocks,
            "fisher": candidate.scores[0],
            **norms(find(model), minibatch, device),
            "error": 100 - trained.accuracy,
        }


def write(frame, out: Path, epochs):
    out.mkdir(exist_ok=True)
    frame.to_csv(out / "networks.csv", index=False)
    found = frame.drop(columns="blocks").corr("spearman")["error"]
    lines = [f"| {name} | {found[name]:.2f} | {x} |" for name, x in PUBLISHED.items()]
    (out / "report.md").write_text(
        f"# Rank correlation with test error\n\n{len(frame)} networks, each trained for {epochs} "
        "epochs of Fashion-MNIST. More negative is better. The published figures are from table 1 "
        "of Turner et al., on CIFAR-10.\n\n| Score | Measured | Published |\n|---|---|---|\n"
        + "\n".join(lines)
        + "\n"
    )


if __name__ == "__main__":
    device, out = device_and_folder("proxies", __doc__)
    write(pd.DataFrame(measure(device, epochs=2, precision="bf16")), out, epochs=2)
