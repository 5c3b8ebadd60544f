"""The plots of a profile."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from effprobe.report import drawing, profile_tables
from effprobe.report.drawing import WIDTH_INCHES, Plot
from effprobe.report.tables import headline
from effprobe.results.profile import ProfileRow, ProfileRun

_MEASURES = {"madds": "FLOPs", "memory_bytes": "MAC", "time_ms": "time"}
_MEASURE_COLOURS = ("#56B4E9", "#E69F00", "#000000")
_LABELLED_LAYERS = 3


def plots(run: ProfileRun) -> dict[str, Plot]:
    return {
        name: drawing.drawn(partial(x, run))
        for name, x in (("shares", _shares), ("roofline", _roofline))
    }


def _panels(
    run: ProfileRun, title: str, inches: float
) -> tuple[Figure, list[tuple[Axes, ProfileRow]]]:
    """One model's targets stand side by side, or one target's models."""
    rows = profile_tables.profiled(run)
    columns = 3 if len(rows) % 3 == 0 else min(len(rows), 2)
    lines = math.ceil(len(rows) / columns)
    figure = Figure(figsize=(WIDTH_INCHES, 0.9 + inches * lines), layout="constrained")
    figure.suptitle(f"{title} on {headline(run)}", fontweight="bold", fontsize=11)
    panels = []
    for number, row in enumerate(rows):
        first = figure.axes[0] if number else None
        axes = figure.add_subplot(lines, columns, number + 1, sharex=first, sharey=first)
        axes.set_title(row.label[-50:], fontsize=9.5)
        axes.tick_params(labelleft=number % columns == 0)
        drawing.add_grid(axes)
        panels.append((axes, row))
    return figure, panels


def _kinds(run: ProfileRun) -> list[str]:
    present = {layer.kind for row in run.rows for layer in row.layers}
    return [kind for kind in profile_tables.KINDS if kind in present]


def _shares(run: ProfileRun) -> Figure:
    kinds = _kinds(run)
    figure, panels = _panels(run, "Share of FLOPs, MAC and time", 0.5 + 0.3 * len(kinds))
    for axes, row in panels:
        for number, (field, colour) in enumerate(zip(_MEASURES, _MEASURE_COLOURS, strict=True)):
            shares = profile_tables.shares(row, field)
            places = np.arange(len(kinds)) + 0.27 * (number - 1)
            axes.barh(places, [shares.get(kind, 0) for kind in kinds], 0.25, color=colour)
        axes.set_yticks(range(len(kinds)), kinds)
        axes.set_ylim(len(kinds) - 0.5, -0.5)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.grid(False, axis="y")
    drawing.add_legend(figure, list(panels[0][0].containers), list(_MEASURES.values()))
    return figure


def _roofline(run: ProfileRun) -> Figure:
    figure, panels = _panels(run, "Layers with products against the roofs", 3.6)
    kinds = [
        kind
        for kind in _kinds(run)
        if any(x.madds for r in run.rows for x in r.layers if x.kind == kind)
    ]
    intensities = [
        x.madds / x.memory_bytes for r in run.rows for x in r.layers if x.madds and x.memory_bytes
    ]
    xs = np.geomspace(min(intensities, default=0.1) / 2, max(intensities, default=10) * 2, 200)
    handles, labels = {}, []
    for axes, row in panels:
        layers = [x for x in row.layers if x.madds and x.memory_bytes and x.time_ms]
        points = {id(x): (x.madds / x.memory_bytes, 1e3 * x.madds / x.time_ms) for x in layers}
        whole = profile_tables.total_ms(row)
        for number, kind in enumerate(kinds):
            own = [x for x in layers if x.kind == kind]
            sizes = [12 + 900 * min(x.time_ms / whole, 0.25) for x in own]
            places = np.reshape([points[id(x)] for x in own], (-1, 2)).T
            axes.scatter(
                places[0], places[1], sizes, alpha=0.7, linewidths=0, **drawing.series_style(number)
            )
            (handles[kind],) = axes.plot([], [], linestyle="", **drawing.series_style(number))
        if row.limits:
            for name, place, dashes in (
                ("roof from cache", 0, "-"),
                ("roof from main memory", -1, "--"),
            ):
                roof = np.minimum(xs * row.limits.bytes_per_s[place][1], row.limits.madds_per_s)
                (handles[name],) = axes.plot(xs, roof, dashes, color="#444444", linewidth=1)
            if peak := row.limits.integer_madds_per_s:
                roof = np.minimum(xs * row.limits.bytes_per_s[0][1], peak)
                (handles["roof in int8"],) = axes.plot(xs, roof, ":", color="#444444", linewidth=1)
        axes.set_xlabel("FLOPs per byte; a marker's area is its time")
        slowest = sorted(layers, key=lambda x: -x.time_ms)[:_LABELLED_LAYERS]
        labels.append([(*points[id(x)], profile_tables.shown_name(x)) for x in slowest])
    for axes, _ in panels:
        axes.set_yscale("log")
        axes.margins(y=0.08)
    drawing.log_scale(panels[0][0], "x", "{:g}".format)
    drawing.log_scale(panels[0][0], "y", lambda rate: f"{rate / 1e9:g} G/s")
    panels[0][0].set_ylabel("mult-adds reached")
    drawing.add_legend(figure, list(handles.values()), list(handles))
    drawing.settle_layout(figure)
    for (axes, _), points_to_name in zip(panels, labels, strict=True):
        drawing.label_points(axes, points_to_name)
    return figure
