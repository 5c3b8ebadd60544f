"""The first half of a search: from the budgets to the networks that will be scored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from effprobe.blockswap import budgets, table
from effprobe.blockswap.journal import Draw
from effprobe.blockswap.sampling import Limit, sample
from effprobe.blockswap.space import Additive, Blocks, Space, counts_of, spelt
from effprobe.blockswap.table import Bench, Forecast
from effprobe.errors import UsageError
from effprobe.results.records import Machine
from effprobe.results.search import Candidate, Ceilings

_TRIAL_NETWORKS = 5
_SINGLE_BLOCK_NETWORKS = 6


def draw(
    bench: Bench,
    ceilings: Ceilings,
    machine: Machine,
    samples: int,
    *,
    own_pool: bool,
    calibrate: bool,
) -> Draw:
    seed = bench.engine.settings.seed
    counts = counts_of(bench.engine, bench.space, bench.scratch)
    space, notices = budgets.within_reach(bench.space, ceilings, counts, own_pool=own_pool)
    bench, choices = replace(bench, space=space), space.choices()
    counted = budgets.count_limits(ceilings, counts)

    def under(limits: Sequence[Limit], count: int, seed: int) -> list[Blocks]:
        if found := sample(choices, budgets.binding(limits, choices)[0], count, seed):
            return found
        raise UsageError(
            "Each budget is within reach, but no network was found that meets them all. Raise one."
        )

    def timed(guess: Forecast) -> list[Limit]:
        return budgets.latency_limit(ceilings, guess.by_table, guess.teacher_ms, choices)

    under(counted, 1, seed)  # refuses before anything is timed
    forecast = table.forecast(bench, counts["madds"], machine, again=calibrate)
    if limit := timed(forecast):
        trial = under([*counted, *limit], _TRIAL_NETWORKS, seed + 1)
        forecast = table.checked(bench, forecast, trial)
    limits = [*counted, *timed(forecast)]
    networks = under(limits, samples, seed)
    notices += budgets.binding(limits, choices)[1]
    if len(networks) < samples:
        notices.append(f"Only {len(networks):,} different networks were found close to the budget.")

    def use(blocks: Blocks) -> float:
        shares = (each.figure.of(space.lone(blocks)) / each.ceiling for each in limits)
        return max(shares, default=1 - 1 / counts["params"].of(space.lone(blocks)))

    fitting = sorted((x for x in space.single_block() if use(x) <= 1), key=use, reverse=True)
    return Draw(
        teacher_ms=forecast.teacher_ms,
        teacher=_candidate(space.teacher.blocks, space, counts, forecast),
        candidates=[_candidate(each, space, counts, forecast) for each in networks],
        single_block=[
            _candidate(each, space, counts, forecast) for each in fitting[:_SINGLE_BLOCK_NETWORKS]
        ],
        pool=[block.notation for block in space.pool],
        notices=notices,
    )


def _candidate(
    blocks: Blocks, space: Space, counts: Mapping[str, Additive], forecast: Forecast
) -> Candidate:
    lone = space.lone(blocks)
    return Candidate(
        blocks=spelt(blocks),
        params=round(counts["params"].of(lone)),
        madds=round(counts["madds"].of(lone)),
        memory_bytes=round(counts["memory_bytes"].of(lone)),
        predicted_ratio=forecast.by_table.of(lone),
        flops_ratio=forecast.by_flops.of(lone),
    )
