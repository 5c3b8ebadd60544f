"""`effprobe.guidelines`: rerun the ShuffleNet v2 experiments on this machine."""

from collections.abc import Sequence
from os import PathLike

from effprobe.backends.base import BACKENDS
from effprobe.backends.targets import Request
from effprobe.guidelines.answer import answer
from effprobe.guidelines.catalog import GUIDELINES
from effprobe.guidelines.evidence import Timed
from effprobe.guidelines.groups import FILLING_BATCH, Scope, lay_out
from effprobe.guidelines.guideline import PAPER_DEPTH, PAPER_SIZE, Guideline
from effprobe.options import choices, command_line
from effprobe.report.presentable import timed_file_names
from effprobe.report.result import Result
from effprobe.results.records import Experiment
from effprobe.results.target import Target
from effprobe.timing.engine import Timings
from effprobe.timing.plan import Settings
from effprobe.verbs.keeping import Keeper, Stopwatch
from effprobe.verbs.starting import started


def guidelines(
    *names: str | Sequence[str],
    quick: bool = False,
    device: str | Sequence[str] | None = None,
    backend: str | Sequence[str] | None = None,
    mode: str | Sequence[str] | None = None,
    precision: str | Sequence[str] | None = None,
    batch: int | Sequence[int] | None = None,
    threads: int | Sequence[int] | None = None,
    channels_last: bool = False,
    tf32: bool = True,
    cudnn_search: bool = True,
    width: int | Sequence[int] | None = None,
    size: int = PAPER_SIZE,
    depth: int = PAPER_DEPTH,
    seed: int = 0,
    allocator: str = "pinned",
    timeout: str | None = None,
    max_time: str | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Result:
    """Time the named experiments (`"g1"` to `"g4"`, `"align"`), or all five.

    The keywords are the command line's options. One that can repeat takes a list.
    """
    watch = Stopwatch()
    named = [name for each in names for name in choices("guidelines", each, list(GUIDELINES))]
    chosen = [each for name, each in GUIDELINES.items() if name in named or not named]
    scope = Scope.parse(width, size, depth, quick=quick)
    settings = Settings.parse(seed=seed, allocator=allocator, timeout=timeout, max_time=max_time)
    request = Request.of(locals(), conversions=False)
    options = {**scope.as_options(), **request.as_options(), **settings.as_options()}

    with (
        Keeper[Result](
            out, timed_file_names(x.name for x in chosen), overwrite=overwrite
        ) as keeper,
        started(settings, (BACKENDS, ()), request, draws=bool(out), progress=progress) as engine,
    ):
        wanted = engine.as_run(request.targets(default_cuda_batches=(1, FILLING_BATCH)))
        refusals = engine.refusals(wanted)
        notices = request.excuse(wanted, refusals)
        targets = [target for target in wanted if target not in refusals]
        machine = engine.machine()
        groups = lay_out(chosen, targets, scope, batch_given=bool(request.batch))
        timed: list[Timed] = []

        def result() -> Result:
            return Result(
                verb="guidelines",
                command=command_line(["guidelines", *named], options),
                started=watch.started,
                wall_s=watch.elapsed_s,
                interrupted=False,
                settings={
                    "size": scope.size,
                    "depth": scope.depth,
                    "seed": settings.seed,
                    "allocator": engine.settings.allocator,
                },
                machine=machine,
                notices=[*notices, *engine.notices],
                experiments=[_experiment(guideline, timed, targets) for guideline in chosen],
                rows=[row for each in timed for row in each.rows],
            )

        def take(timings: Timings) -> None:
            timed[:] = [Timed(x, x.rows(own)) for x, own in zip(groups, timings, strict=True)]
            keeper.follow(engine, result)

        engine.measure([group.comparison() for group in groups], on_timings=take)

    return keeper.keep(result())


def _experiment(guideline: Guideline, timed: list[Timed], targets: list[Target]) -> Experiment:
    own = [each for each in timed if each.group.guideline is guideline]
    return Experiment(
        name=guideline.name,
        title=guideline.title,
        claim=guideline.claim,
        method=guideline.method,
        equal_madds=guideline.equal_madds,
        answers=[answer([x for x in own if x.group.target == target]) for target in targets],
    )
