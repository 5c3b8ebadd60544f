"""Comparisons with invented timings, for testing what is said and drawn about them."""

import random
from datetime import UTC, datetime

from effprobe import Comparison
from effprobe.results import statistics
from effprobe.results.comparison import Inspection, ModelRow
from effprobe.results.records import Cost, Machine, Replicate
from effprobe.results.target import Target


def comparison(models, *, backends=("torch",), batches=(1,), cpu="Test CPU", noise=0.005, **fields):
    """`models` maps each name to its multiply-adds and its milliseconds on the first backend."""
    rng = random.Random(0)
    targets = [Target(backend=backend, batch=batch) for batch in batches for backend in backends]
    rows = []
    for target in targets:
        scale = target.batch**0.8 / (1 + 2 * backends.index(target.backend))
        baseline_ms = scale * next(iter(models.values()))[1]
        for place, (name, (madds, ms)) in enumerate(models.items()):
            replicates = [
                Replicate(
                    worker=worker,
                    rounds_ms=[[scale * ms * rng.lognormvariate(0, noise)] * 3] * 3,
                    baseline_ms=[baseline_ms] * 3,
                )
                for worker in range(6)
            ]
            sizes = dict.fromkeys(("weight_bytes", "largest_operator_bytes", "operators"), 1)
            row = ModelRow(
                group=target.label(targets),
                name=name,
                label=name,
                target=target,
                baseline=not place,
                input=f"{target.batch}x3x224x224",
                cost=Cost(
                    params=madds // 50,
                    madds=madds * target.batch,
                    memory_bytes=int(ms * 4e6 * target.batch),
                    uncounted=[],
                    **sizes,
                ),
                latency_ms=statistics.latency_ms(replicates),
                ratio=statistics.ratio(replicates) if place else None,
                workers=6,
                replicates=replicates,
                inspection=Inspection(load_ms=40, first_call_ms=2 * ms, peak_memory_bytes=madds),
            )
            rows.append(row)
    return Comparison(
        verb="compare",
        command="effprobe compare ...",
        started=datetime(2027, 1, 1, tzinfo=UTC),
        wall_s=1,
        interrupted=False,
        settings={"seed": 0},
        machine=Machine(system="", cpu=cpu, cpu_count=2, memory_bytes=2**33, gpus=[], versions={}),
        notices=[],
        rows=rows,
        **fields,
    )


def many_models(count, seed=0):
    rng = random.Random(seed)
    madds = [int(rng.lognormvariate(19, 0.8)) for _ in range(count)]
    return {f"net_{n}": (x, x / 2e7 * rng.lognormvariate(0, 0.3)) for n, x in enumerate(madds)}
