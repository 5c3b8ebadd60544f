"""`effprobe.compare`: which of these models is fastest here, and by how much."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from effprobe.backends.targets import Request
from effprobe.checks.criteria import Criteria
from effprobe.comparison import entrants, layout
from effprobe.comparison.accuracy import measured_scores, read_scores
from effprobe.comparison.measuring import check, inspect, measure
from effprobe.comparison.preparing import prepared_seats, require_some
from effprobe.comparison.published import published_for
from effprobe.options import command_line, whole_number
from effprobe.report.comparison import FILE_NAMES, Comparison
from effprobe.results.privacy import shareable_path
from effprobe.scratch import scratch_folder
from effprobe.timing.plan import Settings
from effprobe.verbs.keeping import AnyPath, Keeper, Stopwatch
from effprobe.verbs.starting import started

_MOST_ROWS = 5000
_MOST_CALLS = 1_000_000


def compare(
    *models: object,
    inputs: object = None,
    name: str | Sequence[str] | None = None,
    classes: int | None = None,
    weights: AnyPath | Sequence[AnyPath] | None = None,
    trust: bool = False,
    data: AnyPath | None = None,
    preprocess: AnyPath | None = None,
    metric: str | None = None,
    output_kind: str | Sequence[str] | None = None,
    accuracy: AnyPath | None = None,
    device: str | Sequence[str] | None = None,
    backend: str | Sequence[str] | None = None,
    provider: str | Sequence[str] | None = None,
    mode: str | Sequence[str] | None = None,
    precision: str | Sequence[str] | None = None,
    batch: int | Sequence[int] | None = None,
    threads: int | Sequence[int] | None = None,
    channels_last: bool = False,
    include_transfers: bool = False,
    tf32: bool = True,
    cudnn_search: bool = True,
    calls: int = 0,
    seed: int = 0,
    allocator: str = "pinned",
    timeout: str | None = None,
    max_time: str | None = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Comparison:
    """Time models against the first, or one model on several targets.

    A model is a `torch.nn.Module` or any MODEL of the command line; a dict gives them names. The
    keywords are the command line's options. One that can repeat takes a list.
    """
    watch = Stopwatch()
    request = Request.of(locals())
    sampling = {"data": data, "preprocess": preprocess, "metric": metric}
    criteria = Criteria.parse(sampling | {"output_kind": output_kind})
    asked = Settings.parse(seed=seed, allocator=allocator, timeout=timeout, max_time=max_time)
    settings = replace(
        asked, calls=whole_number("--calls", calls, 0, _MOST_CALLS), whole_models=True
    )
    if "compile" in request.mode:
        settings = settings.for_compiling()

    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        field = entrants.Field.of(models, name, weights, scratch, classes=classes, trust=trust)
        subjects = field.subjects(inputs, scratch, data, preprocess)
        targets = layout.targets_for(request, subjects, _MOST_ROWS)
        scores = None if accuracy is None else read_scores(Path(accuracy).expanduser(), field.names)
        options = {
            **field.as_options(inputs),
            "classes": classes,
            "trust": trust,
            **entrants.data_options(sampling),
            "output_kind": output_kind,
            "accuracy": accuracy and shareable_path(accuracy),
            **request.as_options(),
            "calls": calls or None,
            **asked.as_options(),
        }
        reads = [models, weights, sampling, accuracy]
        keeper = Keeper[Comparison](out, FILE_NAMES, overwrite=overwrite, reads=reads)
        stack.enter_context(keeper)
        engine = stack.enter_context(
            started(settings, field.imports(targets), request, draws=bool(out), progress=progress)
        )
        seats = prepared_seats(engine, subjects, targets, request)
        machine = engine.machine()
        groups = layout.grouped(seats)
        inspect(engine, seats)
        check(engine, seats, criteria)

        def result() -> Comparison:
            published_scores, speeds = published_for(seat.subject for seat in seats)
            return Comparison(
                verb="compare",
                command=command_line(["compare", *field.references], options),
                started=watch.started,
                wall_s=watch.elapsed_s,
                interrupted=False,
                settings={"seed": settings.seed, "allocator": engine.settings.allocator},
                machine=machine,
                notices=engine.notices,
                rows=[seat.row(group) for group, own in groups.items() for seat in own],
                scores=scores or measured_scores(seats) or published_scores,
                published=speeds,
            )

        keeper.follow(engine, result)
        measure(engine, list(groups.values()))

    require_some(seats)
    return keeper.keep(result())
