"""The latency table against 100 networks that it never saw, beside a guess from FLOPs alone."""

from time import perf_counter

import numpy as np
from scipy.stats import spearmanr
from searching import arguments, bench_for, candidates, counts

from effprobe.blockswap import table

NETWORKS, TIMED_TOGETHER = 100, 10

if __name__ == "__main__":
    device = arguments(__doc__).device
    tolerance = 0.05 if device == "cpu" else 0.02
    for backend in ("torch", "onnxruntime"):
        with bench_for("wrn_40_2", device, backend) as bench:
            began = perf_counter()
            flops, machine = counts(bench)["madds"], bench.engine.machine()
            forecast = table.forecast(bench, flops, machine, again=True)
            print(f"{backend}: the table took {perf_counter() - began:.0f} s")
            held_out = candidates(bench, 400e3, NETWORKS, seed=100)
            measured = [
                ratio
                for first in range(0, NETWORKS, TIMED_TOGETHER)
                for ratio in bench.ratios(held_out[first : first + TIMED_TOGETHER])[1]
            ]
        print(f"  measured: {min(measured):.2f}x to {max(measured):.2f}x the teacher")
        for name, guess in (("table", forecast.by_table), ("FLOPs", forecast.by_flops)):
            predicted = np.array([guess.of(bench.space.lone(each)) for each in held_out])
            errors = np.abs(predicted / measured - 1)
            print(
                f"  {name}: {(errors <= tolerance).sum()} within {tolerance:.0%}, "
                f"median {np.median(errors):.1%}, worst {errors.max():.1%}, "
                f"rank correlation {spearmanr(predicted, measured).statistic:.3f}",
                flush=True,
            )
