"""Plots of the measured ratios beside the modelled and the published ones."""

import math
from collections.abc import Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from effprobe.report.drawing import WIDTH_INCHES, Plot, drawn
from effprobe.report.tables import headline
from effprobe.results.records import Experiment, Row, Run
from effprobe.results.target import Target, shared_words

# Okabe and Ito's colours, which colour-blind readers can tell apart: a hue for each backend,
# lighter when eager.
_COLOURS = (
    {"eager": "#56B4E9", "graph": "#0072B2"},
    {"eager": "#E69F00", "graph": "#D55E00"},
)
_BAND = 0.72  # of the space between two variants, for their bars


def plots(run: Run) -> dict[str, Plot]:
    return {each.name: drawn(partial(_figure, run, each)) for each in run.experiments}


def _figure(run: Run, experiment: Experiment) -> Figure:
    # A panel holds the groups that differ only in backend and mode.
    panels: dict[str, list[list[Row]]] = {}
    for group in run.groups(experiment.name):
        panels.setdefault(_panel_title(group[0], run.targets), []).append(group)
    columns = len(panels) if len(panels) <= 4 else 3
    rows = math.ceil(len(panels) / columns)
    tallest = max(len(groups[0]) * (0.26 + 0.07 * len(groups)) for groups in panels.values())
    figure = Figure(figsize=(WIDTH_INCHES, 1.0 + rows * (tallest + 0.6)), layout="constrained")
    first: Axes | None = None
    for index, (title, groups) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1, sharex=first)
        first = first or axes
        axes.set_title(title, fontsize=9.5)
        _draw_panel(axes, groups, experiment, run.targets)
        # Labels are the same at every width, except where the width is the label.
        axes.tick_params(labelleft=index % columns == 0 or not experiment.equal_madds)
    if first is not None:
        _tick_from_one(first)
    legend = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=7, frameon=False
    )
    figure.suptitle(f"{experiment.title} on {headline(run)}", fontweight="bold", fontsize=11)
    return figure


def _draw_panel(
    axes: Axes,
    groups: Sequence[Sequence[Row]],
    experiment: Experiment,
    targets: Sequence[Target],
) -> None:
    def scaled(ratio: float | None, row: Row) -> float:
        per = 1.0 if experiment.equal_madds else row.madds_ratio
        return ratio / per if ratio and per else math.nan

    baseline, *variants = groups[0]
    thickness = _BAND / len(groups)
    for index, (_, *rows) in enumerate(groups):
        name, colour = _series(rows[0].target, targets)
        places = [y - _BAND / 2 + (index + 0.5) * thickness for y in range(len(rows))]
        lows, values, highs = ([scaled(row.span[end], row) for row in rows] for end in range(3))
        lengths = [value - 1 for value in values]
        axes.barh(places, lengths, thickness * 0.9, left=1, color=colour, label=name)
        axes.hlines(places, lows, highs, color="black", linewidth=1)

    references = {
        "MAC ratio": ("D", "black", [row.memory_ratio for row in variants]),
        "published GTX 1080 Ti": ("^", "white", [row.published_gpu_ratio for row in variants]),
        "published ARM": ("o", "white", [row.published_arm_ratio for row in variants]),
    }
    for label, (marker, face, ratios) in references.items():
        if any(ratios):
            xs = [scaled(ratio, row) for ratio, row in zip(ratios, variants, strict=True)]
            axes.plot(xs, range(len(xs)), marker, ms=5.5, color="black", mfc=face, label=label)

    labels = [row.label + ("\ncontrol" if row.control else "") for row in variants]
    axes.set_yticks(range(len(variants)), labels)
    axes.set_ylim(len(variants) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    quantity = "latency" if experiment.equal_madds else "time per FLOP"
    axes.set_xlabel(f"{quantity} over that of {baseline.label}")


def _tick_from_one(axes: Axes) -> None:
    """Round ticks, with the baseline's 1x always among them."""
    left, right = axes.get_xlim()
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(left, right)
    clear_of_one = (t for t in ticks if left <= t <= right and abs(t - 1) > (right - left) / 8)
    axes.set_xticks([1, *clear_of_one])


def _series(target: Target, targets: Sequence[Target]) -> tuple[str, str]:
    """The name and the colour of a target's bars."""
    backend, _, mode, *_ = target.words()
    backends = list(dict.fromkeys(each.backend for each in targets))
    colour = _COLOURS[backends.index(target.backend) % len(_COLOURS)][target.mode]
    return (backend if mode in shared_words(targets) else f"{backend} {mode}"), colour


def _panel_title(row: Row, targets: Sequence[Target]) -> str:
    _, device, _, *rest = row.target.words()
    distinct = [word for word in (device, *rest) if word not in shared_words(targets)]
    return ", ".join([row.group.removeprefix(row.experiment).strip(), *distinct])
