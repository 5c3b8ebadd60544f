"""The plots of a comparison."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from effprobe.report import drawing
from effprobe.report.comparison_tables import batch_curves, plot_names, throughput
from effprobe.report.drawing import Plot
from effprobe.report.tables import headline
from effprobe.results import ranking
from effprobe.results.comparison import ComparisonRun, ModelRow
from effprobe.results.statistics import MARGIN

# Past these, a plot is for the overall shape and the tables are for the names.
_MOST_NAMED_ROWS = 48
_MOST_LABELS = 14
_MOST_CURVES = 12
_MOST_PANELS = 6


def plots(run: ComparisonRun) -> dict[str, Plot]:
    figures = {
        "ratios": _ratios,
        "flops": _against_counts,
        "throughput": _throughput,
        "pareto": _pareto,
    }
    return {name: drawing.drawn(partial(figures[name], run)) for name in plot_names(run)}


def _new_figure(run: ComparisonRun, title: str, inches: float) -> Figure:
    return drawing.new_figure(f"{title} on {headline(run)}", inches)


def _timed_groups(run: ComparisonRun) -> dict[str, list[ModelRow]]:
    return {group: order for group, rows in run.groups.items() if (order := ranking.ranked(rows))}


def _ratios(run: ComparisonRun) -> Figure:
    groups = {k: [x for x in rows if x.span[1]] for k, rows in _timed_groups(run).items()}
    groups = {name: rows for name, rows in groups.items() if len(rows) > 1}
    labels = dict.fromkeys(row.label for rows in groups.values() for row in rows)
    places = {label: place for place, label in enumerate(labels)}
    named = len(places) <= _MOST_NAMED_ROWS
    inches = 1.5 + len(places) * min(0.16 + 0.07 * len(groups), 0.6) if named else 5
    figure = _new_figure(run, "Latency over the baseline's", inches)
    axes = figure.add_subplot()
    for number, rows in enumerate(groups.values()):
        shift = 0.6 * ((number + 0.5) / len(groups) - 0.5) if named else 1
        ys = [places[row.label] + shift for row in rows]
        lows, values, highs = ([row.span[end] or math.nan for row in rows] for end in range(3))
        style = drawing.series_style(number)
        axes.hlines(ys, lows, highs, color=style["color"], linewidth=1.5 if named else 0.8)
        axes.plot(values, ys, linestyle="", markersize=5 if named else 2.5, **style)
    drawing.add_legend(figure, list(axes.lines), list(groups))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.axvspan(1 / MARGIN, MARGIN, color="#eeeeee", zorder=0)
    if named:
        axes.set_yticks(range(len(places)), [drawing.shortened(label) for label in places])
    else:
        axes.set_ylabel(f"rank on {next(iter(groups))}")
    axes.set_ylim(len(places) - 0.5 + 2 * (not named), -0.5)
    axes.set_xlabel("ratio with its 95% interval; left is faster, and the grey band is equivalent")
    drawing.log_scale(axes, "x", "{:g}x".format)
    drawing.add_grid(axes)
    return figure


def _against_counts(run: ComparisonRun) -> Figure:
    figure = _new_figure(run, "Latency against the counts", 4.8)
    groups = _timed_groups(run)
    panels = figure.subplots(1, 2, sharey=True)
    counts = (("madds", "FLOPs (mult-adds)", ""), ("memory_bytes", "MAC (memory access)", "B"))
    points = []
    for axes, (count, title, unit) in zip(panels, counts, strict=True):

        def place(row: ModelRow, count: str = count) -> tuple[float, float]:
            return getattr(row.cost, count, 0) or math.nan, row.latency_ms or math.nan

        for number, rows in enumerate(groups.values()):
            _scatter(axes, rows, place, number)
        if len(run.names) <= _MOST_LABELS:
            _join_targets(axes, [row for rows in groups.values() for row in rows], place)
        axes.set_xlabel(title)
        axes.margins(x=0.15)
        drawing.log_scale(axes, "x", partial(drawing.round_figure, unit=unit))
        drawing.log_scale(axes, "y", "{:g} ms".format)
        drawing.add_grid(axes)
        slowest = max(groups.values(), key=lambda rows: (len(rows), rows[0].latency_ms))
        points.append([(*place(row), row.label) for row in _worth_naming(slowest)])
    drawing.add_legend(figure, list(panels[0].lines), list(groups))
    drawing.settle_layout(figure)
    for axes, own in zip(panels, points, strict=True):
        drawing.label_points(axes, [point for point in own if not math.isnan(point[0])])
    return figure


def _scatter(
    axes: Axes,
    rows: Sequence[ModelRow],
    place: Callable[[ModelRow], tuple[float, float]],
    number: int,
) -> None:
    size = 5.5 if len(rows) <= _MOST_NAMED_ROWS else 3
    xs, ys = zip(*map(place, rows), strict=True)
    axes.plot(xs, ys, linestyle="", markersize=size, **drawing.series_style(number))


def _join_targets(
    axes: Axes, rows: Sequence[ModelRow], place: Callable[[ModelRow], tuple[float, float]]
) -> None:
    """So that one label serves a model on all its targets."""
    latencies: dict[tuple[str, float], list[float]] = {}
    for row in rows:
        latencies.setdefault((row.name, place(row)[0]), []).append(place(row)[1])
    for (_, x), ys in latencies.items():
        axes.vlines(x, min(ys), max(ys), color="#cccccc", linewidth=0.8, zorder=1)


def _worth_naming(order: Sequence[ModelRow]) -> list[ModelRow]:
    if len(order) <= _MOST_LABELS:
        return list(order)
    surprising = [row for pair in ranking.fewer_flops_but_slower(order)[:2] for row in pair]
    rows = [order[0], order[-1], *(row for row in order if row.baseline), *surprising]
    return list({row.label: row for row in rows}.values())


def _throughput(run: ComparisonRun) -> Figure:
    curves = batch_curves(run)
    best = sorted(curves, key=lambda name: -max(throughput(row) or 0 for row in curves[name]))
    shown = best[:_MOST_CURVES]
    some = f", the best {len(shown)} of {len(best)}," * (len(shown) < len(best))
    figure = _new_figure(run, f"Throughput against batch{some}", 4.6)
    axes = figure.add_subplot()
    for number, name in enumerate(shown):
        xs, ys = [x.target.batch for x in curves[name]], [throughput(x) or 0 for x in curves[name]]
        axes.plot(xs, ys, markersize=5, **drawing.series_style(number))
    axes.set_xscale("log")
    batches = sorted({row.target.batch for name in shown for row in curves[name]})
    axes.set_xticks(batches, list(map(str, batches)))
    axes.minorticks_off()
    axes.set(xlabel="batch", ylabel="items per second", ylim=(0, None))
    drawing.add_grid(axes)
    figure.legend(axes.lines, [x[-60:] for x in shown], loc="outside right center", frameon=False)
    return figure


def _pareto(run: ComparisonRun) -> Figure:
    assert run.scores
    scores = run.scores
    groups = {
        k: [x for x in rows if x.name in scores.values] for k, rows in _timed_groups(run).items()
    }
    groups = dict([(name, rows) for name, rows in groups.items() if len(rows) > 1][:_MOST_PANELS])
    columns = min(len(groups), 2)
    lines = math.ceil(len(groups) / columns)
    figure = _new_figure(run, "The Pareto front", 0.6 + 3.9 * lines)

    def place(row: ModelRow) -> tuple[float, float]:
        return row.latency_ms or math.nan, scores.values[row.name]

    labels = []
    for number, (group, rows) in enumerate(groups.items()):
        axes = figure.add_subplot(lines, columns, number + 1)
        front = ranking.pareto_front(rows, scores)
        corners = [*map(place, front), (place(rows[-1])[0], place(front[-1])[1])]
        axes.step(*zip(*corners, strict=True), where="post", color="#bbbbbb", linewidth=1)
        _scatter(axes, rows, place, number)
        axes.set(title=group, xlabel="latency", ylabel=scores.title)
        axes.margins(0.15, 0.08)
        drawing.log_scale(axes, "x", "{:g} ms".format)
        drawing.add_grid(axes)
        behind = [row for row in rows if row not in front] if len(rows) <= _MOST_LABELS else []
        labels.append(([(*place(row), row.label) for row in (*front, *behind)], len(front)))
    drawing.settle_layout(figure)
    for axes, (points, on_front) in zip(figure.axes, labels, strict=True):
        drawing.label_points(axes, points, above=on_front)  # its line leaves each right and down
    return figure
