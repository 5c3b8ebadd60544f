"""How each model's rank moves from one run or target to the next."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure

from effprobe.report import drawing

_MOST_LINES = 20


def draw(ranks: Mapping[str, Mapping[str, int]]) -> Figure:
    """`ranks` has each model's place, by the title of the column."""
    places = {
        name: place for column in reversed(list(ranks.values())) for name, place in column.items()
    }
    names = sorted(places, key=places.__getitem__)[:_MOST_LINES]
    figure = Figure(figsize=(drawing.WIDTH_INCHES, 1.6 + 0.3 * len(names)), layout="constrained")
    some = f", for the first {len(names)} of {len(places)}" * (len(names) < len(places))
    figure.suptitle(f"Rank by latency within each run{some}", fontweight="bold", fontsize=11)
    axes = figure.add_subplot()
    for number, name in enumerate(names):
        ys = [column.get(name, math.nan) for column in ranks.values()]
        axes.plot(range(len(ranks)), ys, markersize=5, **drawing.series_style(number))
    axes.set_xticks(range(len(ranks)), [title.replace(": ", "\n") for title in ranks])
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.invert_yaxis()
    axes.set_ylabel("rank; 1 is fastest")
    drawing.add_grid(axes)
    labels = [drawing.shortened(name) for name in names]
    figure.legend(axes.lines, labels, loc="outside right center", frameon=False)
    return figure
