"""`effprobe.vet`: whether a model is fit to deploy, and what to change if it is not."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

from effprobe.backends.base import BACKENDS
from effprobe.backends.targets import Request, contradiction
from effprobe.checks.criteria import Criteria
from effprobe.comparison.entrants import data_options
from effprobe.comparison.layout import unfit
from effprobe.comparison.preparing import prepared_seats
from effprobe.errors import CannotRun, UsageError
from effprobe.layers.clock import clock_modules
from effprobe.models.git import current_commit
from effprobe.models.reference import OnnxModel
from effprobe.models.subject import Subject
from effprobe.options import choices, command_line
from effprobe.report.vetting import FILE_NAMES, Vetting
from effprobe.results.privacy import shareable_path
from effprobe.results.target import Target
from effprobe.scratch import scratch_folder
from effprobe.system import has_glibc
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings
from effprobe.verbs.keeping import AnyPath, Keeper, Stopwatch
from effprobe.verbs.starting import started
from effprobe.vet import asking, budgets, checks, findings
from effprobe.vet.advising import advise
from effprobe.vet.asking import VetOptions
from effprobe.vet.casting import ROLES, cast, staged_original
from effprobe.vet.exploring import explore
from effprobe.vet.gating import Gating

_MAX_TIME_S = 60.0
_ANSWER_GATES = {"parity", "accuracy"}
_CRITERIA = ("tolerance", "min_agreement", "max_drop", "output_kind", "show_samples")


def vet(
    model: object,
    *,
    config: AnyPath | Literal[False] | None = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
    **options: Unpack[VetOptions],
) -> Vetting:
    """Hold a model to budgets and checks on one target, and say what would make it faster.

    The keywords are the command line's options. A gate that fails raises nothing: see `passed`.
    """
    watch = Stopwatch()
    asked, config_file = asking.merged(model, options, config)
    request = Request.of(asked)
    given = Settings.parse(**{x: asked[x] for x in ("seed", "allocator", "timeout", "max_time")})
    settings = replace(given, max_time_s=given.max_time_s or _MAX_TIME_S, whole_models=True)
    limits = budgets.Budgets.parse(asked)
    criteria = Criteria.parse(asked)
    codes = {code.lower(): code for code in (*findings.CODES, *checks.WAIVABLE)}
    ignored = [codes[word] for word in choices("--ignore", asked["ignore"], list(codes))]

    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        field, subjects = cast(model, asked, scratch)
        timed = [subjects[role] for role in ("baseline", "model") if role in subjects]
        target = _target(request, timed)
        keeper = Keeper[Vetting](out, FILE_NAMES, overwrite=overwrite, reads=[model, asked])
        stack.enter_context(keeper)
        compiles = asked["explore"] and not subjects["model"].onnx_file
        if target.mode == "compile" or compiles:
            settings = settings.for_compiling()
        backends, libraries = field.imports([target])
        imports = set(BACKENDS) if compiles else backends, libraries | clock_modules([target])
        engine = stack.enter_context(
            started(settings, imports, request, draws=bool(out), progress=progress)
        )
        unpinned = None
        if has_glibc() and not target.on_cuda and findings.PAGE_FAULTS not in ignored:
            # Started now, so that its imports are over before anything is timed.
            system = replace(settings, allocator="system")
            unpinned = stack.enter_context(Engine(system, None, backends, libraries))
        _require_target(engine, target)
        *others, seat = seats = prepared_seats(engine, timed, [target], request)
        original = staged_original(engine, subjects.get("original"), seat, request)
        gating = Gating(engine, seat, next(iter(others), None), original, limits, criteria, ignored)
        references = dict(zip(subjects, field.references, strict=True))
        repeated = {
            **{role: references.get(role) for role in ROLES},
            "weights": asked["weights"] and shareable_path(asked["weights"]),
            "input": field.as_options(asked["inputs"])["input"],
            **data_options(asked),
            **{x: asked[x] for x in ("classes", "trust", *budgets.OPTIONS, *_CRITERIA, "explore")},
            "ignore": ignored,
            **request.as_options(),
            **given.as_options(),
        }
        machine, commit = engine.machine(), current_commit(Path.cwd())
        advice: dict[str, Any] = {"findings": [], "costless": []}

        def result() -> Vetting:
            gates = gating.gates()
            on_answers = {gate.code for gate in gates} & _ANSWER_GATES
            return Vetting(
                verb="vet",
                command=command_line(["vet", references["model"]], repeated),
                started=watch.started,
                wall_s=watch.elapsed_s,
                interrupted=False,
                settings={
                    "seed": settings.seed,
                    "allocator": engine.settings.allocator,
                    **({"config": shareable_path(config_file)} if config_file else {}),
                },
                machine=machine,
                notices=engine.notices,
                rows=[replace(each, label=each.subject.name).row("vet") for each in seats],
                gates=gates,
                speed_only=seat.subject.random_weights or not on_answers,
                answers=gating.answers,
                commit=commit,
                **advice,
            )

        gating.check()
        keeper.follow(engine, result)
        gating.time()
        if seat.measurement.latency_ms:
            engine.on_finished_work()
            advice["findings"], advice["costless"] = advise(
                engine, unpinned, seat, ignored, scratch
            )
            if asked["explore"]:
                engine.on_finished_work()
                advice["exploration"] = explore(gating, request)

    return keeper.keep(result())


def assert_fit(model: object, **options: Any) -> Vetting:
    """For a test: `vet`, and an `AssertionError` with the evidence unless every gate passes."""
    __tracebackhide__ = True
    options.setdefault("progress", False)
    result = vet(model, **options)
    result.assert_passed()
    return result


def _target(request: Request, timed: list[Subject]) -> Target:
    needs_graph = request.provider or "int8" in request.precision
    files = any(isinstance(each.source, OnnxModel) for each in timed)
    # On CUDA too it is eager unless asked, since that is what a program gets without more work.
    request = replace(request, mode=request.mode or ["eager"])
    target = request.one_target("vet", "onnxruntime" if files or needs_graph else "torch")
    for why in (contradiction(target), *(unfit(each, target) for each in timed)):
        if why:
            raise UsageError(why)
    return target


def _require_target(engine: Engine, target: Target) -> None:
    """A precision that a CPU lacks is left to the gates, which can still judge its outputs."""
    emulated = target.precision in ("fp16", "bf16") and not target.on_cuda
    needed = target.model_copy(update={"precision": "fp32"}) if emulated else target
    if refused := engine.refusals([needed]):
        raise CannotRun(refused[needed])
