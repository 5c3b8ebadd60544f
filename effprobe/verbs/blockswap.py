"""`effprobe.blockswap`: the best mix of cheap blocks for a backbone, under the user's budgets."""

import os
from collections.abc import Sequence
from dataclasses import replace

from effprobe.backends.cache import cache_folder, digest
from effprobe.backends.targets import Request, contradiction
from effprobe.blockswap import budgets, entries
from effprobe.blockswap.backbone import backbone_of, pool_of
from effprobe.blockswap.finals import Finals
from effprobe.blockswap.journal import Journal
from effprobe.blockswap.scoring import Scoring
from effprobe.blockswap.space import Space
from effprobe.blockswap.table import Bench
from effprobe.comparison.entrants import reference_to
from effprobe.data.image_sets import read_data
from effprobe.errors import CannotRun, UsageError
from effprobe.models.subject import own_code
from effprobe.options import command_line, listed, whole_number
from effprobe.report.search import FILE_NAMES, Search
from effprobe.results.privacy import shareable_path
from effprobe.scratch import scratch_folder
from effprobe.timing.plan import Settings
from effprobe.verbs.keeping import AnyPath, Keeper, Stopwatch
from effprobe.verbs.starting import started

_MOST_SAMPLES = 100_000
_SAMPLES, _FINALISTS, _MINIBATCH = 1000, 5, 128


def blockswap(
    backbone: str | os.PathLike[str],
    *,
    data: AnyPath | None = None,
    download: str | None = None,
    inputs: object = None,
    classes: int | None = None,
    max_params: str | float | None = None,
    max_flops: str | float | None = None,
    max_memory_access: str | None = None,
    max_latency: str | None = None,
    pool: str | Sequence[str] | None = None,
    samples: int = _SAMPLES,
    finalists: int = _FINALISTS,
    minibatch: int = _MINIBATCH,
    score_device: str | None = None,
    calibrate: bool = False,
    device: str | None = None,
    backend: str | None = None,
    mode: str | None = None,
    precision: str | None = None,
    batch: int | None = None,
    threads: int | None = None,
    channels_last: bool = False,
    tf32: bool = True,
    cudnn_search: bool = True,
    seed: int = 0,
    allocator: str = "pinned",
    timeout: str | None = None,
    out: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Search:
    """Sample networks close under the budgets, rank them by Fisher potential, and time the best.

    The keywords are the command line's options. After an interruption, the same call goes on.
    """
    watch = Stopwatch()
    request = Request.of(locals())
    target = request.one_target("blockswap", "torch")
    if why := contradiction(target):
        raise UsageError(why)
    scoring_on = Request.parse(device=score_device or target.device).one_target(
        "blockswap", "torch"
    )
    asked = Settings.parse(seed=seed, allocator=allocator, timeout=timeout, max_time=None)
    ceilings = budgets.parse_ceilings(max_params, max_flops, max_memory_access, max_latency)
    samples = whole_number("--samples", samples, 1, _MOST_SAMPLES)
    finalists = whole_number("--finalists", finalists, 1, 1000)
    minibatch = whole_number("--minibatch", minibatch, 2, 4096)
    if download and data is None:
        raise UsageError("--download needs a folder. Add --data DIR.")
    teacher, blocks = backbone_of(backbone, inputs, classes), pool_of(pool)
    images = None if data is None else read_data(data, download)
    if images and (classes or 0) < len(images.class_names):
        if classes:
            raise UsageError(f"--classes is {classes}, and the data has {len(images.class_names)}.")
        teacher = replace(teacher, classes=len(images.class_names))
    scoring = Scoring.of(teacher, images, minibatch, scoring_on, seed) if images else None
    space = Space(teacher, blocks)
    keeper = Keeper[Search](out, FILE_NAMES, overwrite=overwrite, reads=backbone)
    journals = keeper.folder.path if keeper.folder else cache_folder() / "searches"

    with (
        scratch_folder() as scratch,
        started(
            replace(asked, whole_models=True),
            ({"torch", target.backend}, ()),
            request,
            draws=bool(out),
            progress=progress,
        ) as engine,
    ):
        if refused := engine.refusals([target, scoring_on]):
            raise CannotRun(next(iter(refused.values())))
        machine, (target,) = engine.machine(), engine.as_run([target])
        search = (space, ceilings, samples, finalists, target, asked.seed, asked.allocator)
        key = digest(*search, scoring and scoring.fingerprint(), machine, own_code())
        journal = Journal(journals / f"unfinished-{key}.json")
        bench = Bench(engine, space, request, target, scratch)
        earlier = None if calibrate else journal.read()
        draw = earlier or entries.draw(
            bench, ceilings, machine, samples, own_pool=bool(pool), calibrate=calibrate
        )
        finals = Finals(bench, draw, ceilings, scoring, journal, finalists)
        finals.run()

    options = {
        "data": data and shareable_path(data),
        "input": inputs and f"1x3x{teacher.size}x{teacher.size}",
        "classes": classes,
        "max_params": max_params,
        "max_flops": max_flops,
        "max_memory_access": max_memory_access,
        "max_latency": max_latency,
        "pool": " ".join(listed(pool)) or None,
        "samples": None if samples == _SAMPLES else samples,
        "finalists": None if finalists == _FINALISTS else finalists,
        "minibatch": None if minibatch == _MINIBATCH else minibatch,
        "score_device": score_device,
        **request.as_options(),
        **asked.as_options(),
    }
    result = Search(
        verb="blockswap",
        command=command_line(["blockswap", reference_to(backbone, teacher.name)], options),
        started=watch.started,
        wall_s=watch.elapsed_s,
        interrupted=False,
        settings={
            "seed": asked.seed,
            "allocator": engine.settings.allocator,
            **({"minibatch": len(scoring.labels)} if scoring else {}),
            **({"resumed": True} if earlier else {}),
        },
        machine=machine,
        notices=[
            *draw.notices,
            *engine.notices,
            *filter(None, [images.remark if images else None]),
        ],
        rows=finals.rows,
        backbone=teacher.name,
        classes=teacher.classes,
        size=teacher.size,
        depths=[len(stage) for stage in teacher.stages],
        pool=draw.pool,
        ceilings=ceilings,
        data=images.name if images else None,
        # A budget in ms was applied with the teacher's latency of that moment.
        teacher_ms=(not ceilings.latency_ms and finals.rows[0].latency_ms) or draw.teacher_ms,
        teacher=draw.teacher.model_copy(update={"name": finals.rows[0].name}),
        candidates=finals.in_order(draw.candidates),
        single_block=[x for x in map(finals.with_timing, draw.single_block) if x.name],
    )
    keeper.keep(result)
    journal.discard()
    return result
