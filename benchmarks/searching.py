"""What the benchmarks of the search share."""

import argparse
import contextlib
import tempfile
from pathlib import Path

from effprobe.backends.targets import Request
from effprobe.blockswap.sampling import Limit, sample
from effprobe.blockswap.scoring import Scoring
from effprobe.blockswap.space import PAPER_POOL, Space, counts_of
from effprobe.blockswap.table import Bench
from effprobe.data.image_sets import read_data
from effprobe.models.builtin.catalog import find
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    return parser.parse_args()


@contextlib.contextmanager
def bench_for(backbone, device, backend="torch"):
    request = Request.parse(device=device, backend=backend)
    target = request.one_target("blockswap", backend)
    with Engine(Settings(whole_models=True)) as engine, tempfile.TemporaryDirectory() as scratch:
        engine.refusals([target])
        yield Bench(engine, Space(find(backbone), PAPER_POOL), request, target, Path(scratch))


def counts(bench):
    return counts_of(bench.engine, bench.space, bench.scratch)


def candidates(bench, params, count, seed):
    return sample(bench.space.choices(), [Limit(counts(bench)["params"], params)], count, seed)


def scoring_for(bench, data, seed=0):
    return Scoring.of(bench.space.teacher, read_data(data), 128, bench.target, seed)
