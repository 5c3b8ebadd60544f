"""The plot of a vet: how much of each budget is used, and what each finding has at stake."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from effprobe.report import drawing
from effprobe.report.tables import headline
from effprobe.results.vetting import Gate, VetRun

_COLOURS = {"pass": "#0072B2", "fail": "#D55E00", "undecided": "#E69F00"}


def overview(run: VetRun) -> Figure:
    gates = [gate for gate in run.gates if gate.used is not None]
    lines = max(len(gates), len(run.findings), 2)
    figure = drawing.new_figure(
        f"{drawing.shortened(run.rows[-1].name)} on {headline(run)}", 1.2 + 0.36 * lines
    )
    panels = list(figure.subplots(1, bool(gates) + bool(run.findings), squeeze=False)[0])
    if gates:
        _budgets(panels[0], gates)
    if run.findings:
        shares = [each.stake_ms / (run.rows[-1].latency_ms or 1) for each in run.findings]
        panels[-1].barh([each.code for each in run.findings], shares, 0.6, color="#777777")
        panels[-1].set_xlabel("time at stake, as a share of the latency")
    for axes in panels:
        axes.set_ylim(lines - 0.5, -0.5)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        drawing.add_grid(axes)
    return figure


def _budgets(axes: Axes, gates: list[Gate]) -> None:
    used = [gate.used or 0 for gate in gates]
    axes.barh([x.code for x in gates], used, 0.6, color=[_COLOURS[x.status] for x in gates])
    for place, gate in enumerate(gates):
        if gate.low and gate.high:
            axes.plot([gate.low, gate.high], [place] * 2, "|-", color="black", linewidth=1)
    axes.axvline(1, color="black", linestyle="--", linewidth=1)
    axes.set_xlabel("share of the budget that is used, with the 95% interval of a timing")
