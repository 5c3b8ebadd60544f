"""What a run has found out so far, and what is still open."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median

from effprobe.results import statistics
from effprobe.results.records import Cost, Failure, Measurement, Ratio, Replicate, Rewrite
from effprobe.timing.plan import Comparison, Entry, Heat, Load, number_entries
from effprobe.timing.replicate import TimedHeat


class Ledger:
    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        self.heats = number_entries(comparisons)
        self._cases = [case for comparison in comparisons for case in comparison]
        self.costs: dict[Load, Cost] = {}
        self.failures: dict[int, Failure] = {}
        self._replicates: dict[int, list[Replicate]] = defaultdict(list)
        self._rewrites: dict[int, Rewrite] = {}
        self._spent_s: dict[int, float] = defaultdict(float)
        self._ratios: dict[int, Ratio | None] = {}

    def record(self, timed: TimedHeat, spent_s: float) -> None:
        for number, replicate in timed.replicates.items():
            self._replicates[number].append(replicate)
            self._ratios.pop(number, None)
        self._rewrites |= timed.rewrites
        self._spent_s[timed.heat.baseline] += spent_s

    def fail(self, loads: Iterable[Load], failure: Failure) -> None:
        failed = set(loads)
        for heat in self.heats:
            self.failures |= {e.number: failure for e in heat.entries if e.load in failed}

    def surviving(self, heats: Iterable[Heat]) -> list[Heat]:
        """The heats without their failed entries."""
        kept = (
            Heat(heat.baseline, tuple(e for e in heat.entries if e.number not in self.failures))
            for heat in heats
        )
        return [heat for heat in kept if heat.entries]

    def undecided(self) -> list[Heat]:
        """Each baseline with those of its entries that have no verdict yet."""
        heats = []
        for heat in self.surviving(self.heats):
            baseline, *others = heat.entries
            if baseline.number != heat.baseline:
                continue
            still_open = [entry for entry in others if self._is_open(entry, baseline)]
            if still_open or self._asks_for_more(baseline):
                heats.append(Heat(heat.baseline, (baseline, *still_open)))
        return heats

    def workers(self, number: int) -> int:
        return len({replicate.worker for replicate in self._replicates[number]})

    def seconds_per_worker(self, heat: Heat) -> float:
        return self._spent_s[heat.baseline] / self.workers(heat.baseline)

    def measurements(self) -> list[list[Measurement]]:
        return [[self._measurement(entry, heat) for entry in heat.entries] for heat in self.heats]

    def _asks_for_more(self, entry: Entry) -> bool:
        own_rule = self._cases[entry.number].is_open
        return own_rule is not None and own_rule(self._replicates[entry.number])

    def _is_open(self, entry: Entry, baseline: Entry) -> bool:
        if self._cases[entry.number].is_open:
            return self._asks_for_more(entry)
        ratio = self._ratio(entry.number)
        if ratio is None or ratio.low is None or ratio.high is None:
            return False
        verdicts = {ratio.verdict}
        if entry.decisive:
            expected = self.costs[entry.load].madds / self.costs[baseline.load].madds
            verdicts.add(statistics.verdict(ratio.low, ratio.high, expected))
        return "inconclusive" in verdicts

    def _ratio(self, number: int) -> Ratio | None:
        if number not in self._ratios:
            self._ratios[number] = statistics.ratio(self._replicates[number])
        return self._ratios[number]

    def _measurement(self, entry: Entry, heat: Heat) -> Measurement:
        cost, replicates = self.costs.get(entry.load), self._replicates[entry.number]
        if entry.number in self.failures or not replicates:
            failure = self.failures.get(entry.number)
            return Measurement(cost=cost, failure=failure, replicates=replicates)
        comparable = entry.number != heat.baseline and heat.baseline not in self.failures
        return Measurement(
            cost=cost,
            latency_ms=statistics.latency_ms(replicates),
            ratio=self._ratio(entry.number) if comparable else None,
            workers=self.workers(entry.number),
            launch_share=_median_if_known(r.launch_share for r in replicates),
            page_faults_per_call=_median_if_known(r.page_faults_per_call for r in replicates),
            rewrite=self._rewrites.get(entry.number),
            replicates=replicates,
        )


def _median_if_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None
