"""Takes a model through every gate."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from effprobe.checks import gates as answer_checks
from effprobe.checks.criteria import Criteria
from effprobe.checks.jobs import run_check
from effprobe.comparison.layout import Seat
from effprobe.comparison.measuring import inspect, measure
from effprobe.errors import UsageError
from effprobe.models.subject import Subject
from effprobe.report.text import in_bytes
from effprobe.results import agreement
from effprobe.results.answers import Answers
from effprobe.results.records import Failure
from effprobe.results.target import Target
from effprobe.results.vetting import Gate
from effprobe.timing.engine import Engine
from effprobe.vet import checks
from effprobe.vet.budgets import CALLS_FOR_P99, MORE_TIME, Budgets
from effprobe.vet.examining import Examined, VetJob, examine
from effprobe.vet.references import relatives_of

# Of --max-time, what the calls for a p99 may take in the first look.
_SHARE_FOR_P99 = 0.3
_TIMING_GATES = ("latency", "p99", "throughput")
_STOPPED = "The run was stopped before its timing was over."


@dataclass
class Gating:
    """`check`, and then `time`. After the first, `gates` tells of all that is known so far."""

    engine: Engine
    model: Seat
    baseline: Seat | None
    original: Subject | None
    """What the user says that the model was converted from."""
    budgets: Budgets
    criteria: Criteria
    waived: Collection[str]
    _found: Examined | None = None
    _answer_gates: Sequence[Gate] = ()
    _is_finished: bool = False

    def check(self) -> None:
        self._require_like_work()
        self._found, self._answer_gates = self._check_outputs()
        self.engine.notices += self._unjudged_differences()

    def time(self) -> None:
        if self._found and not self.model.failure:
            inspect(self.engine, [self.model])
            self._time(self._found.checked.call_ms, self.budgets.without(self._doubts(self._found)))
        self._is_finished = True

    @property
    def answers(self) -> Answers | None:
        return self._found.checked.answers if self._found else None

    def gates(self) -> list[Gate]:
        model, examined = self.model, self._found
        doubts = self._doubts(examined) if examined else {}
        timed = model.measurement.replicates if model.measurement.latency_ms else None
        budgeted = [
            *(self.budgets.timing_gates(timed, model.case.target.batch) if timed else []),
            *self.budgets.size_gates(model.row(""), examined.file_bytes if examined else None),
        ]
        if model.measurement.ratio is None:  # the baseline fell, and left it beside itself
            budgeted = [gate for gate in budgeted if gate.code != "slowdown"]
        budgeted = [_doubted(gate, doubts.get(gate.code)) for gate in budgeted]
        gates = [*budgeted, *self.budgets.unmeasured(budgeted), *self._running()]
        gates += self._answer_gates
        if not self._is_finished:
            gates.append(Gate(code="finished", status="undecided", evidence=_STOPPED))
        return [gate for gate in gates if gate.code not in self.waived]

    def examined(self, target: Target) -> tuple[Examined, list[Gate]] | Failure:
        """The model's answers on a target, and the gates on them."""
        model, subject = self.model, self.model.subject
        relatives = list(relatives_of(self.engine, model, target, self.original, self.baseline))
        references = [each.reference(subject, target) for each in relatives]
        owed = bool(relatives) and relatives[0].kinship in ("original", "same weights")
        rounding = references[0].rounding if owed else None
        job = VetJob(
            subject,
            target,
            references,
            self.criteria,
            self.engine.settings.seed,
            tolerance=rounding and (self.criteria.tolerance or rounding),
            has_budgets=bool(self.budgets.limits),
        )
        found = run_check(self.engine, examine, job)
        if isinstance(found, Failure):
            return found
        quantized = agreement.tolerance(target, subject.stored_precision) is None
        gates = [answer_checks.finite_gate(found.checked)]
        if subject.inputs(target.batch) and gates[0].status != "fail":
            gates.append(answer_checks.responds_gate(found.checked, quantized=quantized))
        relations = [each.relation(model, target) for each in relatives]
        gates += answer_checks.answer_gates(found.checked, relations, self.criteria)
        if found.sizes:
            gates.append(checks.dynamic_gate(found.sizes))
        return found, gates

    def _unjudged_differences(self) -> Iterator[str]:
        """A baseline that was trained anew is owed no agreement, but it may not have been."""
        model, baseline = self.model, self.baseline
        if not baseline or baseline.failure or model.failure:
            return
        if (theirs := baseline.case.target.batch) != (ours := model.case.target.batch):
            yield f"The ratio sets a batch of {ours} beside one of {theirs}."
        measures = (
            (x for each in self.answers.agreements for x in each.measures) if self.answers else ()
        )
        is_judged = any(gate.code in ("parity", "accuracy") for gate in self._answer_gates)
        is_trained = not (model.subject.random_weights or baseline.subject.random_weights)
        if is_trained and not is_judged and any(each.status == "fail" for each in measures):
            yield (
                f"Its answers differ from those of {baseline.subject.name}, which holds other "
                "weights. If they are meant to agree, name that model with --original."
            )

    def _require_like_work(self) -> None:
        model, baseline = self.model, self.baseline
        for seat in filter(None, (model, baseline)):
            if seat.failure and seat.failure.kind == "wrong input":
                raise UsageError(f"{seat.subject.name}: {seat.failure.detail}")
        if not baseline or "slowdown" not in self.budgets.limits:
            return
        ours, theirs = (each.case.target.batch for each in (model, baseline))
        if ours != theirs and not (model.failure or baseline.failure):
            raise UsageError(
                f"The model takes a batch of {ours} and its baseline one of {theirs}, so "
                "--max-slowdown would compare unlike work. Give both the same."
            )

    def _running(self) -> list[Gate]:
        model, baseline, target = self.model, self.baseline, self.model.case.target
        if model.failure:
            gates = [checks.failure_gate(model.failure)]
        else:
            placed = target.backend == "onnxruntime" and (target.on_cuda or target.provider)
            passed = {
                "export": model.prepared.export_ms and f"To ONNX in {target.precision}.",
                "runs": f"Through {target.backend} on {target.device}.",
                "placement": placed and "Only nodes that work out sizes are on the CPU.",
            }
            gates = [Gate(code=k, status="pass", evidence=str(x)) for k, x in passed.items() if x]
        if baseline and baseline.failure:
            gates.append(checks.failure_gate(baseline.failure, of_baseline=True))
        return gates

    def _check_outputs(self) -> tuple[Examined | None, list[Gate]]:
        model, target = self.model, self.model.case.target
        if model.failure:
            # A CPU that is too slow in a precision to be timed still shows what it does to outputs.
            lowered = target.precision in ("fp16", "bf16") and not target.on_cuda
            can_emulate = lowered and model.settled and not model.subject.onnx_file
            if not can_emulate or model.prepared.failure:
                return None, []
            target = target.model_copy(update={"backend": "torch"})
        if self.baseline:  # one that dies must not take the model's check with it
            inspect(self.engine, [self.baseline])
        found = self.examined(target)
        if isinstance(found, Failure):
            model.failure = model.failure or found
            return None, []
        return found

    def _doubts(self, examined: Examined) -> dict[str, str]:
        """By a budget's code: why what is measured here may not be what users will see."""
        doubts, subject, cost = {}, self.model.subject, self.model.prepared.cost
        real = examined.checked.answers.real
        varies = (cost and cost.depends_on_values) or (examined.checked.shapes_vary and not real)
        if varies and (not real or subject.random_weights):
            made_up = "its weights are random" if real else "those were made up"
            remedy = "the trained weights" if real else "real samples with --data"
            why = f"But its work depends on values, and {made_up}. Give {remedy}."
            doubts = dict.fromkeys((*_TIMING_GATES, "memory", "flops", "memory-access"), why)
        if examined.kept_bytes:
            why = (
                f"But it keeps {in_bytes(examined.kept_bytes)} more with every call, so this "
                "depends on how long it has run. Clear its cache in each call, or mend the leak."
            )
            doubts |= dict.fromkeys((*_TIMING_GATES, "slowdown", "memory"), why)
        return doubts

    def _time(self, call_ms: float, decidable: Budgets) -> None:
        model, settings = self.model, self.engine.settings
        model.is_open = functools.partial(decidable.is_open, batch=model.case.target.batch)
        if "p99" in decidable.limits:
            affordable = _SHARE_FOR_P99 * 1e3 * (settings.max_time_s or 0) / call_ms
            settings = replace(settings, calls=min(CALLS_FOR_P99, round(affordable)))
        seats = [*filter(None, [self.baseline]), model]
        if not model.failure:
            measure(self.engine, [seats], settings)


def _doubted(gate: Gate, why: str | None) -> Gate:
    if why is None:
        return gate
    measured = gate.evidence.removesuffix(MORE_TIME)
    return gate.model_copy(update={"status": "undecided", "evidence": f"{measured} {why}"})
