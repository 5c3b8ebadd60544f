"""Does scoring the leaders again pick a better winner, judged on seeds that no search saw?"""

from dataclasses import replace
from statistics import fmean, stdev

from searching import arguments, bench_for, candidates, scoring_for

from effprobe.blockswap import race
from effprobe.blockswap.scoring import score
from effprobe.blockswap.space import spelt

SEARCHES, SAMPLES, JUDGING_SEEDS = 10, 100, 16


def scored(bench, scoring, names, demands):
    stream = bench.engine.stream(score, (scoring, [({x: [] for x in names}, demands)]))
    return {blocks: scores for _, blocks, scores in stream}


if __name__ == "__main__":
    asked = arguments(__doc__)
    gains, extra = [], []
    with bench_for("wrn_16_1", asked.device) as bench:
        for seed in range(SEARCHES):
            scoring = scoring_for(bench, asked.data, seed)
            names = map(spelt, candidates(bench, 60e3, SAMPLES, seed))
            scores = scored(bench, scoring, names, race.demands(5))
            single, (again,) = max(scores, key=lambda x: scores[x][0]), race.best(scores, 1)
            unseen = replace(scoring, seed=SEARCHES + seed)
            judged = scored(bench, unseen, {single, again}, [(2, JUDGING_SEEDS)])
            gains.append(fmean(judged[again]) / fmean(judged[single]) - 1)
            extra.append(sum(map(len, scores.values())) - SAMPLES)
    print(
        f"gain {fmean(gains):+.1%} (standard error {stdev(gains) / SEARCHES**0.5:.1%}); better in "
        f"{sum(x > 0 for x in gains)}, the same network in {gains.count(0)}, of {SEARCHES}; "
        f"{fmean(extra):.0f} more scores a search"
    )
