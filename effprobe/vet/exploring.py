"""Tries the settings that need no retraining, and confirms the fastest that gives right outputs."""

import itertools
from dataclasses import replace
from typing import get_args

from effprobe.backends.base import BACKENDS, original_target
from effprobe.backends.export import graph_path, was_traced
from effprobe.backends.targets import Request, contradiction
from effprobe.comparison.layout import Seat, unfit
from effprobe.comparison.measuring import measure
from effprobe.comparison.preparing import seated
from effprobe.errors import CannotRun, UsageError
from effprobe.models.files import FileKind, kind_of
from effprobe.models.onnx_file import OnnxFile
from effprobe.results.records import Failure
from effprobe.results.target import Mode, Precision, Target
from effprobe.results.vetting import Exploration, Trial
from effprobe.vet.gating import Gating
from effprobe.vet.recipes import Conversion, code_for


def explore(gating: Gating, request: Request) -> Exploration | None:
    """No gate rests on this, so a failure is a notice."""
    try:
        return _explore(gating, request)
    except (CannotRun, UsageError) as error:
        gating.engine.notices.append(f"Other settings could not be explored. {error}")
        return None


def _explore(gating: Gating, request: Request) -> Exploration:
    engine, model = gating.engine, gating.model
    others = _other_settings(model)
    refused = engine.refusals(others)
    others = [x for x in others if x not in refused]
    labels = {x: x.label([x, model.asked]) for x in others}
    current, *seats = seated(
        engine, {model.subject: model.subject}, [model.asked, *others], request
    )
    trials = {seat.asked: _checked(gating, seat, labels[seat.asked]) for seat in seats}
    fit = [seat for seat in seats if not trials[seat.asked].problem]
    pace = replace(engine.settings, max_time_s=None)

    def timed(rivals: list[Seat]) -> list[Trial]:
        measure(engine, [[current, *rivals]], pace)
        return [
            trials[x.asked].model_copy(
                update={"ratio": x.measurement.ratio, "problem": x.failure and x.failure.detail}
            )
            for x in rivals
        ]

    trials |= dict(zip((seat.asked for seat in fit), timed(fit) if fit else [], strict=True))
    ranked = sorted(trials.values(), key=lambda x: x.ratio.value if x.ratio else float("inf"))
    # The fastest of many was also lucky, so it has to show its gain again.
    for trial in itertools.takewhile(lambda x: x.ratio and (x.ratio.high or 1) < 1, ranked):
        (seat,) = (each for each in fit if labels[each.asked] == trial.label)
        (again,) = timed([seat])
        if again.ratio and again.ratio.verdict == "faster":
            code = code_for(seat.asked, _conversion(seat, engine.settings.seed))
            return Exploration(trials=ranked, best=again, code=code)
    return Exploration(trials=ranked)


def _other_settings(model: Seat) -> list[Target]:
    now, inputs = model.asked, model.settled.inputs if model.settled else []
    images = any(len(each.sizes) in (4, 5) for each in inputs)
    precisions = [now.precision] if model.subject.stored_precision else get_args(Precision)
    found = []
    for backend, mode, precision, last in itertools.product(
        BACKENDS, get_args(Mode), precisions, (False, True)
    ):
        changes = {"backend": backend, "mode": mode, "precision": precision, "channels_last": last}
        target = now.model_copy(update=changes | ({"provider": None} if backend == "torch" else {}))
        can_turn = backend == "torch" and images
        # Compiling takes minutes, and chooses its own layout anyway.
        idle = last and (not can_turn or mode == "compile")
        impossible = contradiction(target) or unfit(model.subject, target)
        if not (idle or impossible or (mode == "graph" and not now.on_cuda) or target == now):
            found.append(target)
    return found


def _conversion(seat: Seat, seed: int) -> Conversion:
    target, subject = seat.case.target, seat.subject
    saved = getattr(subject.source, "file", None)
    has_modes = not saved or kind_of(saved) is not FileKind.EXPORTED
    if target.backend == "torch":
        return Conversion(has_modes=has_modes)
    quantized = target.precision == "int8"
    exact = target.model_copy(update={"precision": "fp32"}) if quantized else target
    file = OnnxFile.read(graph_path(subject, exact, seed))
    return Conversion(
        from_file=bool(subject.onnx_file),
        has_modes=has_modes,
        traced=was_traced(file.path),
        varying=tuple(each.varying for each in subject.inputs(target.batch)),
        static=quantized and file.mostly_convs,
        opset=file.opset,
    )


def _checked(gating: Gating, seat: Seat, label: str) -> Trial:
    target = seat.case.target
    if not seat.failure and target == original_target(seat.subject, target):
        return Trial(label=label, output_error=0.0)
    # A setting has to keep the model's own answers, whatever that owes to other models.
    criteria = replace(gating.criteria, show_samples=False)
    alone = replace(gating, original=None, baseline=None, criteria=criteria)
    found = seat.failure or alone.examined(target)
    if isinstance(found, Failure):
        return Trial(label=label, problem=found.detail)
    examined, gates = found
    problems = (x.evidence for x in gates if x.status != "pass" and x.code != "dynamic")
    error = examined.checked.answers.agreements[0].error
    return Trial(label=label, output_error=error, problem=next(problems, None))
