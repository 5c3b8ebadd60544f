"""The plot of a series of vets: a panel for each figure that they have, with its intervals."""

from collections.abc import Callable, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from effprobe.report import drawing
from effprobe.results import statistics
from effprobe.results.vetting import Status, VetRun

Point = tuple[float | None, float, float | None]
"""The low end, the value and the high end."""

_STYLES: dict[Status, tuple[str, str]] = {
    "pass": ("#0072B2", "o"),
    "fail": ("#D55E00", "X"),
    "undecided": ("#E69F00", "s"),
    "could not run": ("#000000", "v"),
}
_MAX_COMMITS_NAMED = 14


def draw(title: str, runs: Sequence[VetRun]) -> Figure:
    series = {name: [read(run) for run in runs] for name, read in _SERIES.items()}
    series = {name: x for name, x in series.items() if any(x) or name == "latency, ms"}
    figure = drawing.new_figure(title, 1.2 + 1.7 * len(series))
    panels = figure.subplots(len(series), 1, sharex=True, squeeze=False)[:, 0]
    for axes, (name, points) in zip(panels, series.items(), strict=True):
        _panel(axes, runs, points)
        axes.set_ylabel(name)
    panels[0].set_ylim(bottom=0)
    panels[-1].set(xlabel="run", xlim=(0.5, len(runs) + 0.5))
    panels[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    if len(runs) <= _MAX_COMMITS_NAMED:
        labels = [f"{n}\n{run.commit or ''}".strip() for n, run in enumerate(runs, start=1)]
        panels[-1].set_xticks(range(1, len(runs) + 1), labels)
    verdicts = [x for x in _STYLES if any(run.verdict == x for run in runs)]
    marks = [Line2D([], [], color=_STYLES[x][0], marker=_STYLES[x][1], ls="") for x in verdicts]
    drawing.add_legend(figure, marks, list(verdicts))
    return figure


def _panel(axes: Axes, runs: Sequence[VetRun], points: Sequence[Point | None]) -> None:
    known = [(number, point) for number, point in enumerate(points, start=1) if point]
    axes.plot([n for n, _ in known], [point[1] for _, point in known], color="#bbbbbb", lw=1)
    for number, (low, value, high) in known:
        colour, marker = _STYLES[runs[number - 1].verdict]
        if low is not None and high is not None:
            axes.plot([number, number], [low, high], color=colour, lw=1.2)
        axes.plot(number, value, color=colour, marker=marker)
    axes.margins(y=0.15)
    drawing.add_grid(axes)


def _latency(run: VetRun) -> Point | None:
    row = run.rows[-1]
    if row.latency_ms is None:
        return None
    low, high = statistics.latency_interval(row.replicates) or (None, None)
    return low, row.latency_ms, high


def _ratio(run: VetRun) -> Point | None:
    ratio = run.rows[-1].ratio
    return (ratio.low, ratio.value, ratio.high) if ratio else None


def _agreement(run: VetRun) -> Point | None:
    found = run.answers.agreement if run.answers else None
    return _in_percent(found.low, found.value, found.high) if found else None


def _accuracy(run: VetRun) -> Point | None:
    if not (run.answers and run.answers.accuracies):
        return None
    own = run.answers.accuracies[0]
    return _in_percent(own.low, own.value, own.high)


def _in_percent(low: float | None, value: float, high: float | None) -> Point:
    return low and 100 * low, 100 * value, high and 100 * high


_SERIES: dict[str, Callable[[VetRun], Point | None]] = {
    "latency, ms": _latency,
    "over the baseline's": _ratio,
    "agreement, %": _agreement,
    "accuracy or score, %": _accuracy,
}
