"""Takes a model through every gate."""

import functools
from collections.abc import Collection
from dataclasses import dataclass, replace

from effprobe.comparison.layout import Seat
from effprobe.comparison.measuring import inspect, measure
from effprobe.errors import UsageError
from effprobe.models.subject import Subject
from effprobe.results import agreement
from effprobe.results.records import Failure
from effprobe.results.target import Target
from effprobe.results.vetting import Gate
from effprobe.timing import parity
from effprobe.timing.engine import Engine
from effprobe.timing.messages import Lost
from effprobe.timing.plan import Case
from effprobe.vet import checks
from effprobe.vet.budgets import CALLS_FOR_P99, Budgets
from effprobe.vet.outputs import Examined, examine

# Of --max-time, what the calls for a p99 may take in the first look.
_SHARE_FOR_P99 = 0.3


@dataclass(frozen=True)
class Gating:
    engine: Engine
    model: Seat
    baseline: Seat | None
    original: Subject | None
    """What the user says that the model was converted from."""
    budgets: Budgets
    tolerance: float | None
    waived: Collection[str]

    def gates(self) -> list[Gate]:
        model, baseline = self.model, self.baseline
        for seat in filter(None, (model, baseline)):
            if seat.failure and seat.failure.kind == "wrong input":
                raise UsageError(f"{seat.subject.name}: {seat.failure.detail}")
        if (
            baseline
            and "slowdown" in self.budgets.limits
            and not (model.failure or baseline.failure)
        ):
            ours, theirs = (each.case.target.batch for each in (model, baseline))
            if ours != theirs:
                raise UsageError(
                    f"The model takes a batch of {ours} and its baseline one of {theirs}, so "
                    "--max-slowdown would compare unlike work. Give both the same."
                )
        examined, checked = self._check_outputs()
        if examined:
            inspect(self.engine, [model])
            self._time(min(each.call_ms for each in examined.inputs if each.call_ms))
        timed = model.measurement.replicates if model.measurement.latency_ms else None
        budgeted = [
            *(self.budgets.timing_gates(timed, model.case.target.batch) if timed else []),
            *self.budgets.size_gates(model.row(""), examined.file_bytes if examined else None),
        ]
        if model.measurement.ratio is None:  # the baseline fell, and left it beside itself
            budgeted = [gate for gate in budgeted if gate.code != "slowdown"]
        gates = [*budgeted, *self.budgets.unmeasured(budgeted), *self._running(), *checked]
        return [gate for gate in gates if gate.code not in self.waived]

    def examined(self, case: Case, original: Subject | None) -> Examined | Failure:
        self.engine.progress("Checking outputs", 0.0)
        found = self.engine.run(examine, (case, original, self.engine.settings.seed))[-1]
        return found.failure if isinstance(found, Lost) else found

    def tolerance_on(self, target: Target) -> float:
        return self.tolerance or agreement.tolerance(target, self.model.subject.stored_precision)

    def _running(self) -> list[Gate]:
        model, baseline, target = self.model, self.baseline, self.model.case.target
        if model.failure:
            gates = [checks.failure_gate(model.failure)]
        else:
            placed = target.backend == "onnxruntime" and (target.on_cuda or target.provider)
            passed = {
                "export": model.prepared.export_ms and f"To ONNX in {target.precision}.",
                "runs": f"Through {target.backend} on {target.device}.",
                "placement": placed
                and "At most the kinds of node that work out shapes are on the CPU.",
            }
            gates = [Gate(code=k, status="pass", evidence=str(x)) for k, x in passed.items() if x]
        if baseline and baseline.failure:
            gates.append(checks.failure_gate(baseline.failure, of_baseline=True))
        return gates

    def _check_outputs(self) -> tuple[Examined | None, list[Gate]]:
        model, case = self.model, self.model.case
        if model.failure:
            # A CPU that is too slow in a precision to be timed still shows what it does to outputs.
            lowered = case.target.precision in ("fp16", "bf16") and not case.target.on_cuda
            if (
                not (lowered and model.settled and not model.subject.onnx_file)
                or model.prepared.failure
            ):
                return None, []
            case = replace(case, target=case.target.model_copy(update={"backend": "torch"}))
        converted = case.target != parity.original_target(model.subject, case.target)
        guessed = None if self.original or converted else self._baseline_as_original()
        original = self.original or guessed or (model.subject if converted else None)
        found = self.examined(case, original)
        if isinstance(found, Failure):
            model.failure = model.failure or found
            return None, []
        generated = any(x.values is None for x in model.subject.inputs(case.target.batch))
        gates = [checks.finite_gate(found.inputs, generated=generated)]
        tolerance: float | None = self.tolerance_on(case.target)
        if guessed and checks.are_unrelated(found):
            gates.append(self._unrelated())
            tolerance = None
        elif original and tolerance:
            name = "the original" if original is model.subject else original.name
            calibrated = generated and model.subject.stored_precision in ("int8", "int4")
            hint = " It was made for real inputs, so give some with --input FILE.npz." * calibrated
            gates.append(checks.parity_gate(found.inputs, tolerance, name, hint))
        if found.sizes:
            gates.append(checks.dynamic_gate(found.sizes, tolerance))
        return None if model.failure else found, gates

    def _baseline_as_original(self) -> Subject | None:
        """One with the same arithmetic, of which the model is an export or a lower precision."""
        model, baseline = self.model, self.baseline
        if not (baseline and model.prepared.cost and baseline.prepared.cost):
            return None
        ours, theirs = model.subject, baseline.subject
        lowered = ours.stored_precision and not theirs.stored_precision
        exported = ours.onnx_file and not theirs.onnx_file and not baseline.row("").random_weights
        shapes = [
            [x.shape for x in each.settled.inputs] for each in (model, baseline) if each.settled
        ]
        alike = model.prepared.cost.madds == baseline.prepared.cost.madds and shapes[0] == shapes[1]
        return theirs if alike and (lowered or exported) else None

    def _unrelated(self) -> Gate:
        evidence = (
            "It has the baseline's layers, but unrelated outputs. If its weights are meant to be "
            "others, name their source with --original, or add --ignore parity."
        )
        return Gate(code="parity", status="undecided", evidence=evidence)

    def _time(self, call_ms: float) -> None:
        model, settings = self.model, self.engine.settings
        model.is_open = functools.partial(self.budgets.is_open, batch=model.case.target.batch)
        if "p99" in self.budgets.limits:
            affordable = _SHARE_FOR_P99 * 1e3 * (settings.max_time_s or 0) / call_ms
            settings = replace(settings, calls=min(CALLS_FOR_P99, round(affordable)))
        seats = [*filter(None, [self.baseline]), model]
        if not model.failure and (stopped_by := measure(self.engine, [seats], settings)):
            raise stopped_by
