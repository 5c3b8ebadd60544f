"""From what a check of the answers found to the verdicts on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from effprobe.checks.agreeing import ERROR
from effprobe.checks.criteria import Criteria
from effprobe.checks.estimates import MIN_SAMPLES
from effprobe.checks.jobs import Checked
from effprobe.report.answer_text import accuracy_text, measure_text
from effprobe.report.text import counted
from effprobe.results import agreement
from effprobe.results.answers import Agreement, Measure
from effprobe.results.vetting import Gate, Status, worst

Kinship = Literal["original", "same weights", "likely original", "other"]
"""What a reference is to the model. A likely original is a baseline with the same arithmetic."""

# Two networks that have nothing in common lie about the square root of 2 apart.
_UNRELATED = 0.7
# Less is what rounding does.
_LEAST_EFFECT = 1e-6
_GIVE_DATA = "Give real samples with --data."


@dataclass(frozen=True)
class Relation:
    kinship: Kinship
    quantized: bool
    random_weights: bool
    """Those of either model."""
    untried: str | None = None
    """A sentence on a part of the model that the inputs may never reach."""


def finite_gate(found: Checked) -> Gate:
    faults, count = found.faults, _tried(found)
    if faults.crashes:
        name, problem = faults.crashes[0]
        evidence = f"It fails on {name}: {problem}"
    elif faults.not_finite:
        first = faults.not_finite[0]
        evidence = f"NaN or infinity on {len(faults.not_finite):,} of {count}, first on {first}."
    else:
        return Gate(code="finite", status="pass", evidence=f"No crash, NaN or infinity on {count}.")
    if faults.on_valid_input:
        return Gate(code="finite", status="fail", evidence=evidence)
    always = len(faults.not_finite) == found.answers.samples
    evidence += f" That input was made up, and it may take only certain values. {_GIVE_DATA}"
    return Gate(code="finite", status="fail" if always else "undecided", evidence=evidence)


def responds_gate(found: Checked, *, quantized: bool) -> Gate:
    answers = found.answers
    if found.input_effect > _LEAST_EFFECT:
        return Gate(code="responds", status="pass", evidence="Its outputs change with its input.")
    if answers.real:
        shown = found.faults.calls > 1 and answers.samples >= MIN_SAMPLES
    else:  # noise can saturate a quantized model
        shown = not quantized and any(x.input_effect > agreement.EXACT for x in answers.agreements)
    evidence = "Its outputs are the same for every input that was tried."
    if shown and found.has_floats:
        return Gate(code="responds", status="fail", evidence=evidence)
    advice = "Give more samples that differ, with --data." if answers.real else _GIVE_DATA
    return Gate(code="responds", status="undecided", evidence=f"{evidence} {advice}")


def answer_gates(found: Checked, relations: Sequence[Relation], criteria: Criteria) -> list[Gate]:
    """`parity` and `accuracy`, as far as there is a reference for them."""
    answers = found.answers
    drops = {x.name: x for x in answers.accuracies if x.drop}
    parity, accuracy = [], []
    for place, (own, relation) in enumerate(zip(answers.agreements, relations, strict=True)):
        scored = own.reference in drops and not relation.random_weights
        if scored and criteria.metric:  # it stands in for the error of a plain tensor
            kept = [x for x in own.measures if x.name != ERROR or x.limit]
            own = own.model_copy(update={"measures": kept})
        verdict = None
        if own.measures or own.problem or not scored:
            made_up = found.made_up.agreements[place] if found.made_up else None
            verdict = _parity(own, made_up, relation, criteria, real=answers.real)
            if relation.kinship == "other" and criteria.min_agreement is None:
                verdict = verdict if verdict[0] == "pass" else None  # it owes them nothing
        if verdict:
            parity.append(verdict)
        if scored and (drop := drops[own.reference].drop):
            must_be_shown = bool(criteria.max_drop) or not (verdict or relation.kinship == "other")
            status = _drop_status(drop, must_be_shown=must_be_shown, has_parity=bool(verdict))
            accuracy.append((status, accuracy_text(answers, drops[own.reference], status)))
    if criteria.min_agreement is not None and not parity:
        parity.append(("undecided", "There is no model to agree with. Add --original."))
    # Labels are all that could judge a model against a baseline that owes it no agreement.
    wanted = criteria.max_drop is not None or (
        answers.unmatched_labels and relations and not parity
    )
    if wanted and not accuracy:
        needs = "--max-drop needs trained weights, labels, and an --original or a --baseline."
        accuracy.append(("undecided", " ".join(answers.assumed) or needs))
    return [
        Gate(code=code, status=worst(x for x, _ in parts), evidence=" ".join(x for _, x in parts))
        for code, parts in (("parity", parity), ("accuracy", accuracy))
        if parts
    ]


def _drop_status(drop: Measure, *, must_be_shown: bool, has_parity: bool) -> Status:
    """Showing that a drop is small takes many samples, so only --max-drop demands that."""
    if must_be_shown or drop.status != "undecided":
        return drop.status
    looks_small = drop.value <= (drop.limit or 0) and drop.count >= MIN_SAMPLES
    return "pass" if has_parity or looks_small else "undecided"


def _parity(
    found: Agreement,
    made_up: Agreement | None,
    relation: Relation,
    criteria: Criteria,
    *,
    real: bool,
) -> tuple[Status, str]:
    other = found.reference
    if found.problem:
        return "fail", f"Its outputs are not those of {other}. {found.problem}"
    if not found.samples:
        return "undecided", f"There is no input on which it and {other} both give finite outputs."
    if not real and (relation.quantized or criteria.min_agreement is not None):
        whose = "a quantized model's answers" if relation.quantized else "how often answers agree"
        return "undecided", f"Made-up inputs say nothing about {whose}. {_GIVE_DATA}"
    if relation.quantized and relation.random_weights:
        return "undecided", "Random weights say nothing about a quantized model's answers."
    if not found.measures:
        return "undecided", f"It has no output that can be compared with one of {other}."
    status = worst(each.status for each in found.measures)
    evidence = _evidence(found, status, real=real)
    if status == "fail":
        return _failed(found, relation, evidence)
    if status == "pass" and (doubt := _doubt(found, made_up, relation)):
        return "undecided", f"{evidence} {doubt}"
    return status, evidence


def _failed(found: Agreement, relation: Relation, evidence: str) -> tuple[Status, str]:
    if found.random:
        why = f"But {found.reference} answers one input differently each time, so that may be why."
        return "undecided", f"{evidence} {why} Turn its noise off, or score it with --metric."
    unrelated = not relation.quantized and (found.least_error or 0) > _UNRELATED
    if unrelated and relation.kinship == "likely original":
        return "undecided", (
            "It has the baseline's layers, but unrelated outputs. If its weights are meant to be "
            "others, name their source with --original, or add --ignore parity."
        )
    if unrelated and relation.random_weights and relation.kinship == "original":
        return "undecided", f"{evidence} Random weights may be why. Give both the trained ones."
    if relation.kinship == "same weights":
        return "fail", f"{evidence} Both hold the same weights."
    if relation.kinship == "likely original":
        return "fail", f"{evidence} If it was trained anew, add --ignore parity."
    return "fail", evidence


def _doubt(found: Agreement, made_up: Agreement | None, relation: Relation) -> str | None:
    """Why measures that all pass are still no evidence."""
    if relation.untried:
        return relation.untried
    if made_up and not relation.quantized and any(x.status == "fail" for x in made_up.measures):
        return "But they differ on made-up inputs. If such cannot occur, give more with --data."
    error = 0.0 if relation.quantized else min(found.error or 0, _limit_on_error(found))
    if not agreement.is_telling(error, found.input_effect):
        return (
            f"But other inputs move the outputs by only {agreement.spelt(found.input_effect)}, so "
            "that says little. Give trained weights and real samples."
        )
    return None


def _limit_on_error(found: Agreement) -> float:
    """The error of an output that was judged by its boxes does not count."""
    return max((x.value for x in found.measures if x.name == ERROR), default=0.0)


def _evidence(found: Agreement, status: Status, *, real: bool) -> str:
    """The measures that decide, with one error to stand for those of all outputs."""
    deciding = [each for each in found.measures if each.status == status]
    errors = [each for each in deciding if each.name == ERROR]
    shown = [each for each in deciding if each.name != ERROR][:4]
    shown += [max(errors, key=lambda each: each.value)] if errors else []
    named = len({each.output for each in found.measures}) > 1
    sentences = " ".join(measure_text(each, found.samples, named=named) for each in shown)
    tried = counted(found.samples, "sample" if real else "made-up input")
    return f"Against {found.reference}, on {tried}. {sentences}"


def _tried(found: Checked) -> str:
    return counted(found.answers.samples, "sample" if found.answers.real else "made-up input")
