"""What all plots share: the style, the colours, and labels that keep clear of each other."""

import io
import itertools
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

WIDTH_INCHES = 11.5

# Okabe and Ito's colours, which colour-blind readers can tell apart. Each has its own marker too.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vPX<>"
_STYLE = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "svg.hashsalt": "effprobe",
}
# An axis that hugged the values would make any difference look large.
_NARROWEST_SPAN = 1.5
_LABEL_POINTS = 7.5
_LONGEST_LABEL = 36


@dataclass(frozen=True)
class Plot:
    svg: bytes
    png: bytes


def drawn(draw: Callable[[], Figure]) -> Plot:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables have the name in full
        figure = draw()
        png, svg = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=130)
        figure.set_layout_engine("none")  # laying out costs as much as drawing
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(svg=svg.getvalue(), png=png.getvalue())


def new_figure(title: str, inches: float) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, inches), layout="constrained")
    figure.suptitle(title, fontweight="bold", fontsize=11)
    return figure


def round_figure(value: float, unit: str = "") -> str:
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k" if unit else "K")):
        if value >= size:
            return f"{value / size:g}{' ' * bool(unit)}{prefix}{unit}"
    return f"{value:g} {unit}".strip()


def series_style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def shortened(name: str) -> str:
    if len(name) <= _LONGEST_LABEL:
        return name
    return f"{name[: _LONGEST_LABEL // 3]}\N{HORIZONTAL ELLIPSIS}{name[-_LONGEST_LABEL * 2 // 3 :]}"


def add_grid(axes: Axes) -> None:
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)


def log_scale(axes: Axes, which: str, shown: Callable[[float], str]) -> None:
    """With round ticks, however narrow or wide the span. Call it after drawing."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axes.autoscale_view()
    low, high = axis.get_view_interval()
    if (room := math.sqrt(_NARROWEST_SPAN * low / high)) > 1:
        low, high = low / room, high * room
        axes.set(**{f"{which}lim": (low, high)})
    steps = (1, 2, 5) if high / low < 300 else (1,)
    axis.set_major_locator(
        MaxNLocator(6, steps=[1, 2, 5, 10]) if high / low < 6 else LogLocator(subs=steps)
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: shown(value)))


def add_legend(figure: Figure, handles: list[Any], labels: list[str]) -> None:
    labels = [shortened(label) for label in labels]
    columns = max(min(len(labels), 130 // (max(map(len, labels)) + 8)), 1)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)


def label_points(axes: Axes, points: Iterable[tuple[float, float, str]], *, above: int = 0) -> None:
    """Earlier points choose first, and a label with no free place is left out. Call it last.

    The first `above` of them prefer the upper left.
    """
    per_point = axes.figure.dpi / 72
    drawn_at = [*(x.get_xydata() for x in axes.lines), *(x.get_offsets() for x in axes.collections)]
    marks = axes.transData.transform(np.concatenate(drawn_at))
    reach, height, gap = 3 * per_point, 1.15 * _LABEL_POINTS * per_point, 5 * per_point
    taken = [Bbox.from_bounds(x - reach, y - reach, 2 * reach, 2 * reach) for x, y in marks]
    beside, over, under = -height / 2, gap * 0.7, -height - gap * 0.7
    for number, (x, y, name) in enumerate(points):
        text, (left, bottom) = shortened(name), axes.transData.transform((x, y))
        width = 0.56 * _LABEL_POINTS * per_point * len(text)
        heights = (over, beside, under) if number < above else (beside, under, over)
        sides = (-width - gap, gap) if number < above else (gap, -width - gap)
        for dy, dx in itertools.product(heights, sides):
            box = Bbox.from_bounds(left + dx, bottom + dy, width, height)
            inside = axes.bbox.x0 <= box.x0 and box.x1 <= axes.bbox.x1 + 2 * gap
            if inside and not box.count_overlaps(taken):
                taken.append(box)
                offset = ((gap if dx > 0 else -gap) / per_point, (dy + height / 2) / per_point)
                align = {"ha": "left" if dx > 0 else "right", "va": "center"}
                label = axes.annotate(text, (x, y), offset, textcoords="offset points", **align)  # type: ignore[arg-type]
                label.set(fontsize=_LABEL_POINTS, color="#333333", in_layout=False)
                break


def settle_layout(figure: Figure) -> None:
    """Labels are placed by where things are on the page, which is known only after this."""
    engine = figure.get_layout_engine()
    assert engine is not None
    engine.execute(figure)
    figure.set_layout_engine("none")
