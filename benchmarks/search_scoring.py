"""Scoring beside the plain method, on WRN-40-2 candidates of 400K parameters at batch 128."""

from dataclasses import replace
from statistics import median
from time import perf_counter

import psutil
import torch
from plain_fisher import plain_fisher
from searching import arguments, bench_for, candidates, scoring_for

from effprobe.blockswap.scoring import score
from effprobe.blockswap.space import spelt

REPEATS = 3


def plain_s(bench, scoring, networks):
    device = bench.target.device
    images, labels = (
        torch.tensor(x).contiguous().to(device) for x in (scoring.images, scoring.labels)
    )
    began = perf_counter()
    for blocks in networks:
        plain_fisher(
            replace(bench.space.teacher, blocks=blocks).module().to(device), images, labels
        )
    return (perf_counter() - began) / len(networks)


def tuned_s(bench, scoring, networks):
    """With the worker's start, and the worker's memory after each network."""
    began, sizes = perf_counter(), []
    for _ in bench.engine.stream(score, (scoring, [({spelt(x): [] for x in networks}, [(1, 1)])])):
        sizes.append(max(x.memory_info().rss for x in psutil.Process().children(recursive=True)))
    return (perf_counter() - began) / len(networks), sizes


if __name__ == "__main__":
    asked = arguments(__doc__)
    on_cpu = asked.device == "cpu"
    torch.backends.cudnn.benchmark = True
    with bench_for("wrn_40_2", asked.device) as bench:
        scoring = scoring_for(bench, asked.data)
        ratios = []
        for repeat in range(REPEATS):
            networks = candidates(bench, 400e3, 60 if on_cpu else 1000, repeat)
            # The plain method first meets every shape untimed.
            plain_s(bench, scoring, networks[-3 if on_cpu else -100 :])
            plain = plain_s(bench, scoring, networks[: 15 if on_cpu else 100])
            tuned, sizes = tuned_s(bench, scoring, networks)
            ratios.append(plain / tuned)
            print(f"plain {1e3 * plain:.0f} ms, tuned {1e3 * tuned:.0f} ms: {ratios[-1]:.2f}x")
        print(f"median {median(ratios):.2f}x", flush=True)
    with bench_for("wrn_16_1", asked.device) as bench:
        networks = candidates(bench, 60e3, 1000, 0)
        _, sizes = tuned_s(bench, scoring_for(bench, asked.data), networks)
        print("WRN-16-1, MB after", {n: round(sizes[n - 2] / 1e6) for n in (100, 300, 1000)})
