"""Short summaries for the terminal. Cells are `Text`, so nothing in them is read as markup."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from effprobe.report import tables
from effprobe.results.checkup import Checkup, TargetCheck
from effprobe.results.records import Finding, Run

_STYLES: dict[Finding, str] = {
    "holds": "bold cyan",
    "no effect": "bold",
    "reversed": "bold magenta",
    "inconclusive": "yellow",
}


def show_run(run: Run, console: Console) -> None:
    console.print(Text(tables.headline(run), "bold"))
    answers = [answer for experiment in run.experiments for answer in experiment.answers]
    labels = {target: target.label(run.targets) for target in run.targets}
    for experiment in run.experiments:
        console.print(Text.assemble("\n", (f"{experiment.name}  ", "bold"), experiment.claim))
        grid = Table.grid(padding=(0, 2))
        grid.add_column(width=min(max(map(len, labels.values())), 32))
        grid.add_column(width=max(len(answer.finding) for answer in answers))
        grid.add_column()
        for answer in experiment.answers:
            evidence = Text(answer.sentence)
            if answer.flags:
                evidence.append(f" [{'; '.join(answer.flags)}]", "dim")
            finding = Text(answer.finding, _STYLES[answer.finding])
            grid.add_row(Text(labels[answer.target]), finding, evidence)
        console.print(Padding(grid, (0, 0, 0, 2), expand=False))
    console.print(Text("\nThe range after a ratio is its 95% interval.", "dim"))
    for warning in tables.warnings(run):
        # A notice ends in a command, which must stay on one line to be copied.
        console.print(Text(warning, "yellow"), soft_wrap=warning in run.notices)


def show_checkup(checkup: Checkup, console: Console) -> None:
    facts = Table.grid(padding=(0, 2))
    for name, value in tables.machine_facts(checkup.machine).items():
        facts.add_row(Text(name, "bold"), Text(value))
    console.print(facts)
    console.print(Text("\nA model timed against itself should give 1.00x.", "bold"))
    checks = Table.grid(padding=(0, 2))
    checks.add_column(no_wrap=True)
    for check in checkup.checks:
        target = check.target
        mode = f" {target.mode}" if target.on_cuda and not check.problem else ""
        checks.add_row(Text(f"{target.backend} {target.device}{mode}"), *_diagnosis(check))
    console.print(checks)


def _diagnosis(check: TargetCheck) -> tuple[Text, Text]:
    if check.ratio is None:
        return Text("unavailable", "dim"), Text(check.problem or "")
    figures = (
        f"{check.ratio} at {tables.milliseconds(check.latency_ms)}; "
        f"single calls spread by {check.call_spread:.1%}."
    )
    if check.ratio.verdict == "equivalent":
        return Text("steady", "bold cyan"), Text(figures)
    advice = "Small differences will stay undecided: close other programs, or raise --max-time."
    return Text("noisy", "yellow"), Text(f"{figures} {advice}")
