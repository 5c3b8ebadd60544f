"""`effprobe.profile`: where a model's time goes, and what holds each layer back."""

from collections.abc import Sequence
from contextlib import ExitStack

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
from effprobe.report.profile import FILE_NAMES, Profile
from effprobe.results import statistics
from effprobe.results.profile import Limits, ProfileRow
from effprobe.results.records import Failure
from effprobe.scratch import scratch_folder
from effprobe.timing.plan import Case, Settings
from effprobe.verbs.keeping import AnyPath, Keeper, Stopwatch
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

    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        field = entrants.Field.of(models, name, weights, scratch, classes=classes, trust=trust)
        subjects = field.subjects(inputs, scratch, data, preprocess)
        targets = layout.targets_for(request, subjects, _MOST_ROWS)
        options = {
            **field.as_options(inputs),
            "classes": classes,
            "trust": trust,
            **entrants.data_options({"data": data, "preprocess": preprocess}),
            **request.as_options(),
            "mode": mode and request.mode,
            **settings.as_options(),
        }
        reads = [models, weights, data, preprocess]
        keeper = Keeper[Profile](out, FILE_NAMES, overwrite=overwrite, reads=reads)
        stack.enter_context(keeper)
        backends, libraries = field.imports(targets)
        imports = backends, libraries | clock_modules(targets)
        engine = stack.enter_context(
            started(settings, imports, request, draws=bool(out), progress=progress)
        )
        seats = prepared_seats(engine, subjects, targets, request)
        require_some(seats)
        machine, ready = engine.machine(), standing(seats)
        limits: dict[object, Limits] = {}
        for seat in ready:
            engine.progress("Calibrating", ready.index(seat) / len(ready))
            if (probes := _probes(seat)) not in limits:
                limits[probes] = limits_of(engine, probes, machine, again=calibrate)
        profiled: dict[int, Profiled] = {}

        def result() -> Profile:
            ordered = sorted(seats, key=lambda seat: seat.failure is not None)
            ordered[0].baseline = True
            return Profile(
                verb="profile",
                command=command_line(["profile", *field.references], options),
                started=watch.started,
                wall_s=watch.elapsed_s,
                interrupted=False,
                settings={"seed": settings.seed, "allocator": engine.settings.allocator},
                machine=machine,
                notices=engine.notices,
                rows=[_row(x, seats, profiled.get(id(x)), limits.get(_probes(x))) for x in ordered],
                published=published_shares(seat.subject for seat in seats),
            )

        keeper.follow(engine, result)
        engine.progress("Profiling", 0.0)
        for position, found in profiles(engine, [seat.case for seat in ready]):
            if isinstance(found, Failure):
                ready[position].failure = found
                profiled.clear()  # the others start again, to meet the same machine
            else:
                profiled[id(ready[position])] = found

    require_some(seats)
    return keeper.keep(result())


def _probes(seat: Seat) -> tuple[Case, ...]:
    return probes_for(seat.asked, quantized=seat.subject.stored_precision in ("int8", "int4"))


def _row(
    seat: Seat, seats: Sequence[Seat], found: Profiled | None, limits: Limits | None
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
    if found is None:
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
