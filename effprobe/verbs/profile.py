"""`effprobe.profile`: where a model's time goes, and what holds each layer back."""

from collections.abc import Sequence
from pathlib import Path

from effprobe.backends.targets import Request
from effprobe.comparison import entrants, layout
from effprobe.comparison.layout import Seat
from effprobe.comparison.preparing import prepared_seats, require_some, standing
from effprobe.comparison.published import published_shares
from effprobe.errors import UsageError
from effprobe.layers.clock import clock_modules
from effprobe.layers.limits import probes_for
from effprobe.layers.measuring import limits_of, profiles
from effprobe.layers.profiling import Profiled
from effprobe.options import command_line
from effprobe.report import folder
from effprobe.report.profile import FILE_NAMES, Profile
from effprobe.results import statistics
from effprobe.results.profile import Limits, ProfileRow
from effprobe.results.records import Failure
from effprobe.scratch import scratch_folder
from effprobe.timing.plan import Case, Settings
from effprobe.verbs.keeping import AnyPath, Stopwatch, keep
from effprobe.verbs.starting import started

# All are loaded twice in one worker.
_MOST_ROWS = 12


def profile(
    *models: object,
    inputs: object = None,
    name: str | Sequence[str] | None = None,
    classes: int | None = None,
    weights: AnyPath | Sequence[AnyPath] | None = None,
    trust: bool = False,
    data: AnyPath | None = None,
    preprocess: AnyPath | None = None,
    device: str | Sequence[str] | None = None,
    backend: str | Sequence[str] | None = None,
    mode: str | Sequence[str] | None = None,
    precision: str | Sequence[str] | None = None,
    batch: int | Sequence[int] | None = None,
    threads: int | Sequence[int] | None = None,
    channels_last: bool = False,
    tf32: bool = True,
    cudnn_search: bool = True,
    calibrate: bool = False,
    seed: int = 0,
    allocator: str = "pinned",
    timeout: str | None = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Profile:
    """Time each layer of one model or a few. Models and keywords are as in `compare`."""
    watch = Stopwatch()
    request = Request.of(locals() | {"mode": mode or "eager"})
    if "compile" in request.mode:
        raise UsageError(
            "A compiled model has no layers left to time. Use effprobe compare for it."
        )
    settings = Settings.parse(seed=seed, allocator=allocator, timeout=timeout, max_time=None)
    destination = None if out is None else Path(out).expanduser()

    with scratch_folder() as scratch:
        field = entrants.Field.of(models, name, weights, scratch, classes=classes, trust=trust)
        subjects = field.subjects(inputs, scratch, data, preprocess)
        targets = layout.targets_for(request, subjects, _MOST_ROWS)
        if destination:
            folder.check(destination, FILE_NAMES, overwrite=overwrite)
        backends, libraries = field.imports(targets)
        libraries |= clock_modules(targets)
        with started(settings, (backends, libraries), destination, progress=progress) as engine:
            seats = prepared_seats(engine, subjects, targets, request)
            require_some(seats)
            machine, ready = engine.machine(), standing(seats)
            limits: dict[object, Limits] = {}
            for seat in ready:
                engine.progress("Calibrating", ready.index(seat) / len(ready))
                if (probes := _probes(seat)) not in limits:
                    limits[probes] = limits_of(engine, probes, machine, again=calibrate)
            engine.progress("Profiling", 0.0)
            outcomes = dict(
                zip(map(id, ready), profiles(engine, [x.case for x in ready]), strict=True)
            )

    for seat in ready:
        if isinstance(failure := outcomes[id(seat)], Failure):
            seat.failure = failure
    require_some(seats)
    standing(seats)[0].baseline = True
    options = {
        **field.as_options(inputs),
        "classes": classes,
        "trust": trust,
        **entrants.data_options({"data": data, "preprocess": preprocess}),
        **request.as_options(),
        "mode": mode and request.mode,
        **settings.as_options(),
    }
    result = Profile(
        verb="profile",
        command=command_line(["profile", *field.references], options),
        started=watch.started,
        wall_s=watch.elapsed_s,
        interrupted=False,
        settings={"seed": settings.seed, "allocator": engine.settings.allocator},
        machine=machine,
        notices=engine.notices,
        rows=[
            _row(seat, seats, outcomes.get(id(seat)), limits.get(_probes(seat)))
            for seat in sorted(seats, key=lambda seat: seat.failure is not None)
        ],
        published=published_shares(seat.subject for seat in seats),
    )
    keep(result, destination, overwrite=overwrite, stopped_by=None)
    return result


def _probes(seat: Seat) -> tuple[Case, ...]:
    return probes_for(seat.asked, quantized=seat.subject.stored_precision in ("int8", "int4"))


def _row(
    seat: Seat, seats: Sequence[Seat], found: Profiled | Failure | None, limits: Limits | None
) -> ProfileRow:
    label = [seat.subject.name] * (len({x.subject.name for x in seats}) > 1)
    label += [seat.asked.label([x.asked for x in seats])]
    label += [seat.input] * (len({x.subject.size for x in seats}) > 1)
    row = ProfileRow(
        group="profile",
        name=seat.subject.name,
        label=", ".join(label),
        target=seat.case.target,
        baseline=seat.baseline,
        **seat.basis,
        cost=seat.prepared.cost,
        failure=seat.failure,
    )
    if not isinstance(found, Profiled):
        return row
    replicates = [found.replicate]
    measured = {
        "latency_ms": statistics.latency_ms(replicates),
        "ratio": None if seat.baseline else statistics.ratio(replicates),
        "workers": 1,
        "launch_share": found.replicate.launch_share,
        "page_faults_per_call": found.replicate.page_faults_per_call,
        "replicates": replicates,
        "layers": found.layers,
        "profiled_ms": found.profiled_ms,
        "limits": limits,
    }
    return row.model_copy(update=measured)
