"""A check of answers as sentences and tables."""

from effprobe.report.text import Cell, TextTable, printable
from effprobe.results import agreement
from effprobe.results.answers import Accuracy, Answers, ChangedSample, Measure

_OUTPUTS_NAMED = 2


def measure_text(measure: Measure, samples: int, *, named: bool) -> str:
    where = f" in {printable(measure.output)}" if named else ""
    if measure.value >= agreement.UNRELATED:
        return f"The outputs differ in shape, or are not finite{where}. {measure.note}".strip()
    title = measure.name[0].upper() + measure.name[1:]
    units = f" over {measure.count:,} {measure.unit}" if measure.count != samples else ""
    limit = f", against {_limit(measure)}" if measure.limit is not None else ""
    sentences = [f"{title}{where}: {_value(measure)}{units}{_interval(measure)}{limit}."]
    return " ".join(filter(None, [*sentences, measure.note or _needs(measure)]))


def accuracy_text(answers: Answers, other: Accuracy, status: str) -> str:
    ours, drop = answers.accuracies[0], other.drop
    assert drop and drop.limit
    interval = "" if drop.low is None else f" ({_points(drop.low)} to {_points(drop.high or 0)})"
    text = (
        f"{score_text(answers, ours.value)}, where {other.name} has "
        f"{score_text(answers, other.value)}. The drop is {_points(drop.value)} points{interval}"
    )
    if status == "pass" != drop.status:
        return f"{text}, which is not shown to be over {100 * drop.limit:g}."
    needs = _needs(drop) if status == "undecided" else ""
    return f"{text}, against at most {100 * drop.limit:g}. {needs}".strip()


def score_text(answers: Answers, value: float) -> str:
    return share_text(value) if answers.score == "accuracy" else f"{value:.4g}"


def accuracy_cell(answers: Answers | None) -> Cell:
    if not (answers and answers.accuracies):
        return ""
    return score_text(answers, answers.accuracies[0].value), answers.accuracies[0].value


def agreement_cell(answers: Answers | None) -> Cell:
    found = answers.agreement if answers else None
    return (share_text(found.value), found.value) if found else ""


def remarks(answers: Answers | None) -> list[str]:
    """What was assumed, and an accuracy that no gate tells of."""
    if answers is None:
        return []
    lines = []
    if len(answers.accuracies) == 1:
        (own,) = answers.accuracies
        bounds = [score_text(answers, x) for x in (own.low, own.high) if x is not None]
        interval = f" ({' to '.join(bounds)})" if bounds else ""
        lines.append(f"Its {answers.score} is {score_text(answers, own.value)}{interval}.")
    kinds = {name: kind for each in answers.agreements for name, kind in each.kinds.items()}
    if kinds and answers.real:
        said = [
            f"{_some([name for name in kinds if kinds[name] == kind])} as {kind}"
            for kind in dict.fromkeys(kinds.values())
        ]
        lines.append(f"effprobe read {'; '.join(said)}. --output-kind changes that.")
    return [*lines, *answers.assumed]


def measure_table(answers: Answers | None) -> TextTable:
    rows: list[dict[str, Cell]] = [
        {
            "Against": own.reference,
            "Output": printable(each.output),
            "Measure": each.name,
            "Value": (_value(each), each.value),
            "Bounds": _interval(each).strip(" ()"),
            "Over": f"{each.count:,} {each.unit}",
            "Limit": "" if each.limit is None else _limit(each),
        }
        for own in (answers.agreements if answers else [])
        for each in own.measures
    ]
    return TextTable.of("Answers", rows)


def changed_samples(answers: Answers | None) -> tuple[str, list[ChangedSample]]:
    """The name of the first reference that any answer differs from, and those samples."""
    found = ((x.reference, x.changed) for x in (answers.agreements if answers else []) if x.changed)
    return next(found, ("", []))


def changed_table(answers: Answers | None) -> TextTable:
    reference, samples = changed_samples(answers)
    rows: list[dict[str, Cell]] = [
        {
            "Sample": printable(each.name),
            "Label": printable(each.label or ""),
            "Before": printable(each.before),
            "Now": printable(each.after),
            "Text": printable(each.text or ""),
        }
        for each in samples
    ]
    return TextTable.of(f"Answers that changed most from those of {reference}", rows)


def share_text(value: float) -> str:
    """Never rounded up to all."""
    return f"{value:.1%}" if value <= 0.9994 or value >= 1 else f"{min(value, 0.9999):.2%}"


def _some(names: list[str]) -> str:
    quoted = [f'"{printable(name)}"' for name in names[:_OUTPUTS_NAMED]]
    if len(names) > _OUTPUTS_NAMED:
        return f"{', '.join(quoted)} and {len(names) - _OUTPUTS_NAMED} more"
    return " and ".join(quoted)


def _points(share: float) -> str:
    return f"{round(100 * share, 1) + 0:.1f}"


def _figure(measure: Measure, value: float) -> str:
    return share_text(value) if measure.is_share else f"{value:.4f}"


def _value(measure: Measure) -> str:
    is_error = measure.is_share and measure.at_most
    return agreement.spelt(measure.value) if is_error else _figure(measure, measure.value)


def _interval(measure: Measure) -> str:
    if measure.low is None or measure.high is None:
        return ""
    return f" ({_figure(measure, measure.low)} to {_figure(measure, measure.high)})"


def _limit(measure: Measure) -> str:
    limit = f"{100 * (measure.limit or 0):g}%" if measure.is_share else f"{measure.limit:g}"
    return f"at most {limit}" if measure.at_most else f"at least {limit}"


def _needs(measure: Measure) -> str:
    if measure.status != "undecided":
        return ""
    if measure.needed is None:
        return "That is too close to the limit to decide."
    return f"It takes about {measure.needed:,} different samples to decide."
