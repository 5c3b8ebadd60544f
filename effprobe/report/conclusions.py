"""What a comparison found, in words."""

from collections.abc import Sequence

from effprobe.report import comparison_tables, tables
from effprobe.report.tables import milliseconds
from effprobe.report.text import digits
from effprobe.results import ranking
from effprobe.results.comparison import ComparisonRun, ModelRow

_MOST_NAMED = 4


def conclusions(run: ComparisonRun) -> dict[str, list[str]]:
    """Sentences for each group in which something was timed."""
    found = {}
    for group, rows in run.groups.items():
        if order := ranking.ranked(rows):
            sentences = _fastest(order)
            if len(run.names) > 1 and len(order) > 1 and all(row.span[0] for row in order):
                sentences += [*_flops(run, order), *_front(run, order)]
            found[group] = sentences
    return found


def warnings(run: ComparisonRun) -> list[str]:
    lines = tables.warnings(run)
    by_note: dict[str, list[str]] = {}
    for row in run.rows:
        for note in [] if row.failure else comparison_tables.notes(row):
            where = row.label if len(run.groups) == 1 else f"{row.label} ({row.group})"
            by_note.setdefault(note, []).append(row.name if note.startswith("stored") else where)
    lines += [f"{note[0].upper()}{note[1:]}: {_some(names)}." for note, names in by_note.items()]
    if len(run.names) > 1:
        shapes = ({row.input for row in ranking.ranked(rows)} for rows in run.groups.values())
        if differing := next((sorted(each) for each in shapes if len(each) > 1), None):
            lines.append(f"The models ran on different inputs: {_some(differing)}.")
    if run.scores and not run.scores.published and len(run.scores.values) < len(run.names):
        missing = [name for name in run.names if name not in run.scores.values]
        lines.append(f"The accuracy file has no score for {_some(missing)}.")
    return lines


def _fastest(order: Sequence[ModelRow]) -> list[str]:
    best, *others = order
    latency = milliseconds(best.latency_ms)
    if not others:
        return [f"{best.label} takes {latency}."]
    if len({row.target.batch for row in order}) > 1 and len({row.name for row in order}) == 1:
        most = max(order, key=lambda row: comparison_tables.throughput(row) or 0)
        rate = digits(comparison_tables.throughput(most) or 0)
        return [
            f"The shortest call is that of {best.label}, at {latency}.",
            f"The highest throughput is that of {most.label}, at {rate} items a second.",
        ]
    if any(row.span[0] is None for row in order):
        return [
            f"{best.label} has the lowest latency so far, {latency}, but no interval backs that."
        ]
    level = [row for row in others if not ranking.clearly_faster(best, row)]
    baseline = next((row for row in order if row.baseline), None)
    if level:
        names = _some([row.label for row in (best, *level)])
        sentences = [
            f"No one is clearly fastest: {names} cannot be told apart, at about {latency}."
        ]
    else:
        sentences = [f"{best.label} is fastest, at {latency}."]
    if baseline is best and not level:
        sentences.append(f"The next, {others[0].label}, takes {others[0].ratio} as long.")
    elif baseline and baseline is not best:
        subject = best.label if level else "It"
        sentences.append(
            f"{subject} takes {best.ratio} the time of the baseline, {baseline.label}."
        )
    return sentences


def _flops(run: ComparisonRun, order: Sequence[ModelRow]) -> list[str]:
    madds = ranking.counts(order, "madds")
    if len(madds) < len(order) or len(set(madds.values())) == 1:
        return []
    pick = min(order, key=lambda row: madds[row.label])
    sentences = []
    if len(order) == 2 and ranking.clearly_faster(order[0], pick):
        sentences.append("FLOPs would have picked the slower one.")
    elif ranking.clearly_faster(order[0], pick):
        slowdown = ranking.slowdown(pick, order[0])
        sentences.append(
            f"FLOPs would have picked {pick.label}, which takes {slowdown:.2f}x as long."
        )
    elif all(ranking.clearly_faster(pick, row) for row in order if row is not pick):
        sentences.append("FLOPs would have picked it too.")
    if len(order) > 2:
        pairs, every = (
            len(ranking.fewer_flops_but_slower(order)),
            len(order) * (len(order) - 1) // 2,
        )
        amount = f"{pairs:,}" if pairs else "none"
        sentences.append(
            f"In {amount} of the {every:,} pairs, the model with fewer FLOPs is clearly slower."
        )
    found = comparison_tables.correlations(run, order)
    if found["FLOPs"] is not None and found["MAC"] is not None:
        sentences.append(
            f"Rank correlation with latency: FLOPs {found['FLOPs']:.2f}, MAC {found['MAC']:.2f}."
        )
    return sentences


def _front(run: ComparisonRun, order: Sequence[ModelRow]) -> list[str]:
    if not run.scores:
        return []
    front = ranking.pareto_front(order, run.scores)
    scored = sum(row.name in run.scores.values for row in order)
    if len(front) == scored:
        return []
    what = "published accuracy" if run.scores.published else "score"
    if not run.scores.higher_is_better:
        what += " (lower is better)"
    return [f"On the Pareto front of {what} and latency: {_some([row.label for row in front], 6)}."]


def _some(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
