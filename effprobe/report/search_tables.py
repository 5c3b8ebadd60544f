"""A search as tables and sentences."""

from collections.abc import Callable, Sequence
from statistics import median
from typing import TYPE_CHECKING

from effprobe.report import tables
from effprobe.report.tables import milliseconds
from effprobe.report.text import Cell, TextTable, figure, in_bytes, scaled
from effprobe.results import ranking
from effprobe.results.search import Candidate, SearchRun

if TYPE_CHECKING:
    import pandas as pd

_GUESSES: dict[str, Callable[[Candidate], float]] = {
    "Latency table": lambda each: each.predicted_ratio,
    "FLOPs alone": lambda each: each.flops_ratio,
}


def summary_frame(run: SearchRun) -> "pd.DataFrame":
    blocks = {each.name: each.blocks for each in timed(run)}
    return tables.frame_of(
        {
            **tables.leading_columns(row),
            "blocks": blocks.get(row.name),
            **tables.trailing_columns(row),
        }
        for row in run.rows
    )


def candidate_frame(run: SearchRun) -> "pd.DataFrame":
    winner = run.winner

    def columns(candidate: Candidate) -> dict[str, object]:
        row = run.row_of(candidate)
        return {
            "blocks": candidate.blocks,
            "params": candidate.params,
            "madds": candidate.madds,
            "fisher": candidate.fisher,
            "predicted_ms": run.predicted_ms(candidate),
            "latency_ms": row and row.latency_ms,
            "memory_bytes": candidate.memory_bytes,
            "seeds": len(candidate.scores),
            "predicted_ratio": candidate.predicted_ratio,
            "ratio": row and row.span[1],
            "name": candidate.name,
            "meets_budget": candidate.meets_budget,
            "winner": candidate is winner,
        }

    frame = tables.frame_of(map(columns, run.candidates))
    return frame.astype(dict.fromkeys(("fisher", "latency_ms", "ratio"), float))


def timed(run: SearchRun) -> list[Candidate]:
    every = (run.teacher, *run.candidates, *run.single_block)
    return list({each.name: each for each in reversed(every) if each.name}.values())[::-1]


def budget_words(run: SearchRun) -> str:
    limits = run.ceilings
    words = [
        limits.params and f"{scaled(round(limits.params))} parameters",
        limits.madds and f"{scaled(round(limits.madds))} FLOPs",
        limits.memory_bytes and f"{in_bytes(round(limits.memory_bytes))} of MAC",
        limits.latency_ms and milliseconds(limits.latency_ms),
        limits.latency_ratio and f"{limits.latency_ratio:g}x the teacher's latency",
    ]
    return " and ".join(str(word) for word in words if word)


def conclusions(run: SearchRun) -> dict[str, list[str]]:
    count, budget = len(run.candidates), budget_words(run)
    ratios = [each.predicted_ratio for each in run.candidates]
    slower = sum(ratio > 1 for ratio in ratios)
    said = {
        "Winner": _outcome(run),
        "Candidates": [
            f"{count:,} {f'under {budget}' if budget else 'from the whole pool'}.",
            f"They are predicted to take {min(ratios):.2f}x to {max(ratios):.2f}x the teacher's "
            "latency" + (f", so {slower:,} would be slower than it." if slower else "."),
        ],
    }
    table, flops = (_errors(run, guess) for guess in _GUESSES.values())
    said["Predictions"] = [
        f"On {len(table)} networks that it was not fitted on, the table missed by a median of "
        f"{median(table):.1%} and at worst {max(table):.1%}. FLOPs alone missed by "
        f"{median(flops):.1%} and {max(flops):.1%}."
    ]
    return said


def _outcome(run: SearchRun) -> list[str]:
    if run.data is None:
        return ["None: the candidates are unranked. Fisher potential needs real images, in --data."]
    winner = run.winner
    if winner is None:
        tried = sum(each.name is not None for each in run.candidates)
        return [
            f"None: no finalist of {tried} was shown to meet the latency budget.",
            "On a noisy machine, run it again, or give the budget as a share, as in 0.7x.",
        ]
    row = run.row_of(winner)
    assert row and row.ratio
    sentences = [
        f"{scaled(winner.params)} parameters and {scaled(winner.madds)} FLOPs, which are "
        f"{winner.params / run.teacher.params:.0%} and {winner.madds / run.teacher.madds:.0%} of "
        f"the teacher's. It takes {milliseconds(row.latency_ms)}, {row.ratio} the teacher's time."
    ]
    if row.ratio.verdict == "slower":
        sentences.append("It is slower than its teacher here. --max-latency prevents that.")
    return sentences


def timed_table(run: SearchRun) -> TextTable:
    winner = run.winner

    def cells(candidate: Candidate) -> dict[str, Cell]:
        row = run.row_of(candidate)
        assert row
        verdicts = {True: "met", False: "not met", None: ""}
        return {
            "Network": "winner" if candidate is winner else row.name,
            **_figures(run, candidate),
            "Latency": figure(row.latency_ms, milliseconds),
            "Ratio (95%)": (str(row.ratio or ""), row.span[1]),
            "Budget": verdicts[candidate.meets_budget],
        }

    return TextTable.of("Timed networks", [cells(each) for each in timed(run)])


def leader_table(run: SearchRun, most: int) -> TextTable:
    rows: list[dict[str, Cell]] = [
        {
            "Blocks": each.blocks,
            **_figures(run, each),
            "Seeds": figure(len(each.scores) or None, str),
        }
        for each in run.candidates[:most]
    ]
    order = "best" if run.data else "quickest"
    return TextTable.of(f"The {order} {len(rows)} of {len(run.candidates):,} candidates", rows)


def error_table(run: SearchRun) -> TextTable:
    order = ranking.ranked([row for row in run.rows if not row.baseline])
    rows: list[dict[str, Cell]] = []
    for title, guess in _GUESSES.items():
        errors = _errors(run, guess)
        guesses = {str(each.name): guess(each) for each in timed(run)}
        rows.append(
            {
                "Prediction": title,
                "Median error": figure(median(errors), "{:.1%}".format),
                "Worst error": figure(max(errors), "{:.1%}".format),
                "Rank correlation": figure(ranking.correlation(order, guesses), "{:.2f}".format),
            }
        )
    return TextTable.of("Predictions on the timed networks", rows)


def _figures(run: SearchRun, candidate: Candidate) -> dict[str, Cell]:
    predicted = None if candidate is run.teacher else run.predicted_ms(candidate)
    return {
        "Params": figure(candidate.params, scaled),
        "FLOPs": figure(candidate.madds, scaled),
        "Fisher": figure(candidate.fisher, "{:.2e}".format),
        "Predicted": figure(predicted, milliseconds),
    }


def _errors(run: SearchRun, guess: Callable[[Candidate], float]) -> Sequence[float]:
    pairs = ((each, run.row_of(each)) for each in timed(run))
    return [abs(guess(x) / row.ratio.value - 1) for x, row in pairs if row and row.ratio]
