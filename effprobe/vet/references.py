"""The models that a vetted one's answers are compared with, and what each is to it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from effprobe.backends.base import original_target, own_precision
from effprobe.checks.evidence import Reference
from effprobe.checks.gates import Kinship, Relation
from effprobe.comparison.layout import Seat
from effprobe.models.subject import Subject
from effprobe.results import agreement
from effprobe.results.target import Target
from effprobe.timing.engine import Engine
from effprobe.vet.examining import weights_digests

# A runtime's own fused operators are counted a little differently.
_SAME_ARITHMETIC = 0.1


@dataclass(frozen=True)
class Relative:
    subject: Subject
    kinship: Kinship
    same_weights: bool = False

    def reference(self, model: Subject, target: Target) -> Reference:
        # A copy of a quantized model is no conversion of it. Half precision always rounds.
        rounding = agreement.tolerance(
            target, own_precision(model) if self.same_weights else model.stored_precision
        )
        if rounding and (theirs := self.subject.stored_precision) and not self.same_weights:
            own = agreement.tolerance(target, theirs)
            rounding = own and max(rounding, own)
        name = "the original" if self.subject is model else self.subject.name
        return Reference(self.subject, name, rounding)

    def relation(self, seat: Seat, target: Target) -> Relation:
        model = seat.subject
        return Relation(
            self.kinship,
            quantized=self.reference(model, target).rounding is None,
            random_weights=model.random_weights or self.subject.random_weights,
            untried=_untried(seat),
        )


def relatives_of(
    engine: Engine, model: Seat, target: Target, original: Subject | None, baseline: Seat | None
) -> Iterator[Relative]:
    subject = model.subject
    if original:
        same = bool(subject.stored_precision) and _hold_same_weights(engine, subject, original)
        yield Relative(original, "original", same)
    elif target != original_target(subject, target):
        yield Relative(subject, "original", same_weights=True)
    # A baseline that does not export still runs as it was written.
    runs = baseline and (baseline.failure is None or baseline.failure.cause)
    if baseline and runs and (subject.dataset or _take_same_inputs(model, baseline)):
        if _hold_same_weights(engine, subject, baseline.subject):
            yield Relative(baseline.subject, "same weights", same_weights=True)
        elif not original and _is_conversion(model, baseline):
            yield Relative(baseline.subject, "likely original")
        else:
            yield Relative(baseline.subject, "other")


def _hold_same_weights(engine: Engine, one: Subject, other: Subject) -> bool:
    if (
        bool(one.onnx_file) != bool(other.onnx_file)
        or one.stored_precision != other.stored_precision
    ):
        return False
    first, *rest = engine.run(weights_digests, ([one, other], engine.settings.seed))
    return rest == [first]


def _take_same_inputs(model: Seat, baseline: Seat) -> bool:
    ours, theirs = (x.settled.inputs if x.settled else [] for x in (model, baseline))
    return sorted(x.sizes for x in ours) == sorted(x.sizes for x in theirs)


def _is_conversion(model: Seat, baseline: Seat) -> bool:
    """It has the baseline's arithmetic, and is an export of it or in a lower precision."""
    ours, theirs, costs = (
        model.subject,
        baseline.subject,
        (model.prepared.cost, baseline.prepared.cost),
    )
    lowered = ours.stored_precision and ours.stored_precision != theirs.stored_precision
    exported = ours.onnx_file and not theirs.onnx_file and not theirs.random_weights
    if not (costs[0] and costs[1] and (lowered or exported)):
        return False
    return math.isclose(costs[0].madds, costs[1].madds, rel_tol=_SAME_ARITHMETIC)


def _untried(seat: Seat) -> str | None:
    inputs, cost = seat.settled.inputs if seat.settled else [], seat.prepared.cost
    for each in inputs:
        if each.name == "decoder_input_ids" and each.sizes[-1:] == (1,) and not each.varying:
            return (
                "But only the decoder's first step ran. Give whole decoder_input_ids, in an .npz "
                "file or from --preprocess."
            )
        is_unknown = each.values is None and not (each.role or each.vocabulary)
        if is_unknown and each.dtype in ("int32", "int64") and cost and cost.depends_on_values:
            return (
                f"But {each.name or 'an input'} was made up, and may choose a branch. "
                "Give real samples with --data."
            )
    return None
