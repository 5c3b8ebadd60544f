"""How much do latency ratios vary between repeats, in effprobe and in torch.utils.benchmark?

Each repeat times the narrowest G1 and G2 networks with effprobe, and then with the peer, which gets
all of effprobe's wall time, start-up included, for measuring. Each baseline is also timed against a
copy of itself.
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median, stdev

import numpy as np
from tabulate import tabulate

from effprobe.guidelines.catalog import GUIDELINES
from effprobe.guidelines.groups import Scope, lay_out
from effprobe.results.target import Target
from effprobe.system import usable_cpus
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings

SPAWN = multiprocessing.get_context("spawn")


def comparisons(threads):
    """Each ends with a second copy of its baseline."""
    scope = Scope(widths=[], size=56, depth=10, quick=True)
    guidelines = [GUIDELINES["g1"], GUIDELINES["g2"]]
    groups = lay_out(guidelines, [Target(threads=threads)], scope, batch_given=True)
    return [group.comparison() + group.comparison()[:1] for group in groups]


def with_effprobe(cases, seed):
    began = time.perf_counter()
    with Engine(Settings(seed=seed)) as engine:
        timings = engine.measure(cases)
    ratios = [[each.ratio.model_dump() for each in group[1:]] for group in timings]
    return ratios, time.perf_counter() - began


def with_peer(cases, wall_s):
    import torch
    from torch.utils.benchmark import Timer

    def latency(case):
        names = {"model": case.model.module(0), "x": torch.randn(case.model.input_shape(1))}
        timer = Timer("model(x)", globals=names, num_threads=case.target.threads)
        with torch.inference_mode():
            return timer.blocked_autorange(min_run_time=wall_s / sum(map(len, cases))).median

    latencies = [[latency(case) for case in group] for group in cases]
    return [[each / group[0] for each in group[1:]] for group in latencies]


def bursts(seed):
    """Streams through memory for up to a second, rests for up to two, and so on."""
    rng, data = random.Random(seed), np.ones(2**23)
    while True:
        until = time.perf_counter() + rng.uniform(0.1, 1)
        while time.perf_counter() < until:
            data += 1
        time.sleep(rng.uniform(0.1, 2))


@contextlib.contextmanager
def neighbours(count):
    processes = [SPAWN.Process(target=bursts, args=(seed,), daemon=True) for seed in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


def one_repeat(threads, load, seed, no_peer):
    cases = comparisons(threads)
    with neighbours(usable_cpus() if load == "bursty" else 0):
        ours, wall_s = with_effprobe(cases, seed)
        if no_peer:
            return {"effprobe": ours, "wall_s": wall_s}
        with ProcessPoolExecutor(1, SPAWN) as fresh_process:
            peer = fresh_process.submit(with_peer, cases, wall_s).result()
    return {"effprobe": ours, "peer": peer, "wall_s": wall_s}


def by_variant(repeats, tool):
    """For each variant but the baselines' copies, its ratio in every repeat."""
    flat = ([ratio for group in repeat[tool] for ratio in group[:-1]] for repeat in repeats)
    return list(zip(*flat, strict=True))


def spread(variants):
    return fmean(stdev(map(math.log, ratios)) for ratios in variants)


def summarise(repeats):
    ours = by_variant(repeats, "effprobe")
    values = [[ratio["value"] for ratio in ratios] for ratios in ours]
    # The long-run ratio leaves out the repeat that is being judged.
    covered = [
        ratio["low"] <= median(own[:index] + own[index + 1 :]) <= ratio["high"]
        for ratios, own in zip(ours, values, strict=True)
        for index, ratio in enumerate(ratios)
    ]
    copies = [group[-1]["verdict"] for repeat in repeats for group in repeat["effprobe"]]
    our_spread, beside_peer = spread(values), {}
    if "peer" in repeats[0]:
        peer_spread = spread(by_variant(repeats, "peer"))
        beside_peer["peer spread"] = f"{peer_spread:.2%}"
        beside_peer["peer / effprobe"] = f"{peer_spread / our_spread:.1f}x"
    return {
        "wall s": f"{median(repeat['wall_s'] for repeat in repeats):.1f}",
        "effprobe spread": f"{our_spread:.2%}",
        **beside_peer,
        "coverage": f"{fmean(covered):.0%} of {len(covered)}",
        "false verdicts": f"{copies.count('faster') + copies.count('slower')} of {len(copies)}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=12)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--load", nargs="+", choices=["quiet", "bursty"], default=["quiet", "bursty"]
    )
    parser.add_argument("--no-peer", action="store_true", help="halves the time")
    parser.add_argument("--raw", type=Path, help="also save every ratio in this JSON file")
    options = parser.parse_args()
    results = {(threads, load): [] for threads in options.threads for load in options.load}
    # Conditions take turns, so that each one's repeats span the whole benchmark.
    for seed in range(options.repeats):
        for (threads, load), repeats in results.items():
            repeats.append(one_repeat(threads, load, seed, options.no_peer))
    if options.raw:
        options.raw.write_text(json.dumps(list(results.items())))
    rows = [
        {"threads": threads, "load": load, **summarise(repeats)}
        for (threads, load), repeats in results.items()
    ]
    print(tabulate(rows, headers="keys", tablefmt="github"))


if __name__ == "__main__":
    main()
