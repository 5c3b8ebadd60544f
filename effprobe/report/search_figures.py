"""The plots of a search."""

import itertools
from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from effprobe.report import drawing
from effprobe.report.drawing import Plot
from effprobe.report.tables import headline
from effprobe.results import ranking
from effprobe.results.search import Candidate, SearchRun

Place = Callable[[Candidate], tuple[float, float]]

# More than this would hide each other, and make the page heavy.
_MOST_DOTS = 2000
_MOST_NAMED_BLOCKS = 40
_FAMILIES = {"S": "standard", "G": "grouped", "B": "bottleneck", "BG": "grouped bottleneck"}


def plots(run: SearchRun, names: list[str]) -> dict[str, Plot]:
    figures = {"fisher": _fisher, "costs": _costs, "blocks": _blocks}
    return {name: drawing.drawn(partial(figures[name], run)) for name in names}


def _latency_ms(run: SearchRun, candidate: Candidate) -> float:
    """On the scale of the predictions, so that a drift of the machine moves no point."""
    row = run.row_of(candidate)
    return run.teacher_ms * ((row and row.span[1]) or candidate.predicted_ratio)


def _scatter(axes: Axes, run: SearchRun, place: Place, *, with_teacher: bool) -> None:
    untimed = [each for each in run.candidates if not each.name]
    winner = run.winner
    series = [
        ("candidates, predicted", untimed[:: len(untimed) // _MOST_DOTS + 1], "#9db8cc", ".", 5),
        ("finalists", [x for x in run.candidates if x.name and x is not winner], "#0072B2", "o", 6),
        ("one block throughout", run.single_block, "#009E73", "D", 5.5),
        ("teacher", [run.teacher] * with_teacher, "#000000", "s", 7),
        ("winner", [winner] if winner else [], "#D55E00", "*", 14),
    ]
    for label, members, colour, marker, size in series:
        if members:
            xs, ys = zip(*map(place, members), strict=True)
            axes.plot(xs, ys, marker, color=colour, markersize=size, label=label)
    drawing.add_grid(axes)


def _budget_ms(run: SearchRun) -> float | None:
    ratio = run.ceilings.latency_ratio
    return run.teacher_ms * ratio if ratio else run.ceilings.latency_ms


def _finish(figure: Figure, run: SearchRun, places: list[Place]) -> Figure:
    drawing.add_legend(figure, *figure.axes[0].get_legend_handles_labels())
    drawing.settle_layout(figure)
    for axes, place in zip(figure.axes, places, strict=True):
        drawing.label_points(axes, [(*place(x), x.name or "") for x in run.single_block])
    return figure


def _fisher(run: SearchRun) -> Figure:
    figure = drawing.new_figure(f"Fisher potential against latency on {headline(run)}", 5)
    axes = figure.add_subplot()

    def place(candidate: Candidate) -> tuple[float, float]:
        return _latency_ms(run, candidate), candidate.fisher or 0

    points = sorted(map(place, [*run.candidates, *run.single_block]))
    front = ranking.rising(points, lambda point: point[1])
    xs, ys = zip(*front, (points[-1][0], front[-1][1]), strict=True)
    axes.step(xs, ys, where="post", color="#888888", linewidth=1, label="Pareto front")
    _scatter(axes, run, place, with_teacher=False)
    if budget := _budget_ms(run):
        axes.axvline(budget, color="#D55E00", linestyle="--", linewidth=1, label="budget")
    axes.set(xlabel="latency in ms", ylabel="Fisher potential")
    drawing.log_scale(axes, "y", "{:.2g}".format)
    return _finish(figure, run, [place])


def _costs(run: SearchRun) -> Figure:
    figure = drawing.new_figure(f"Latency against the counts on {headline(run)}", 4.8)
    places: list[Place] = []
    counts = {"params": "parameters", "madds": "FLOPs (mult-adds)"}
    for axes, count in zip(figure.subplots(1, 2, sharey=True), counts, strict=True):

        def place(candidate: Candidate, count: str = count) -> tuple[float, float]:
            return getattr(candidate, count), _latency_ms(run, candidate)

        _scatter(axes, run, place, with_teacher=True)
        axes.axhline(run.teacher_ms, color="black", linewidth=0.6)
        if budget := _budget_ms(run):
            axes.axhline(budget, color="#D55E00", linestyle="--", linewidth=1, label="budget")
        axes.set_xlabel(counts[count])
        axes.margins(x=0.12)
        drawing.log_scale(axes, "x", drawing.round_figure)
        drawing.log_scale(axes, "y", "{:g} ms".format)
        places.append(place)
    return _finish(figure, run, places)


def _blocks(run: SearchRun) -> Figure:
    assert run.winner
    blocks = run.winner.blocks.split()
    figure = drawing.new_figure("The winner's blocks, from input to output", 2.1)
    axes = figure.add_subplot()
    named = len(blocks) <= _MOST_NAMED_BLOCKS
    for number, (letters, family) in enumerate(_FAMILIES.items()):
        own = [n for n, block in enumerate(blocks) if block.partition("(")[0] == letters]
        colour = drawing.series_style(number)["color"]
        if own:
            axes.bar(own, 1, 0.92 if named else 1, color=colour, alpha=0.35, label=family)
    for position, block in enumerate(blocks * named):
        axes.text(position, 0.5, block, rotation=90 * (len(blocks) > 12), ha="center", va="center")
    ends = list(itertools.accumulate(run.depths))
    axes.vlines([end - 0.5 for end in ends[:-1]], 0, 1, color="black", linewidth=1.2)
    middles = [end - (depth + 1) / 2 for end, depth in zip(ends, run.depths, strict=True)]
    axes.set_xticks(middles, [f"stage {n}" for n in range(1, len(ends) + 1)])
    axes.set(yticks=[], xlim=(-0.5, len(blocks) - 0.5), ylim=(0, 1))
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)
    drawing.add_legend(figure, *axes.get_legend_handles_labels())
    return figure
