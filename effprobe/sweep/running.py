"""`effprobe.run`: does what a sweep file asks for and its folder does not have yet."""

import contextlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filelock

from effprobe.backends.targets import Request
from effprobe.errors import NewerFormat, UsageError
from effprobe.guidelines.catalog import GUIDELINES
from effprobe.options import command_line, listed
from effprobe.report import comparison, profile, vetting
from effprobe.report.folder import OutputFolder
from effprobe.report.loading import load
from effprobe.report.presentable import timed_file_names
from effprobe.report.sweep import FILE_NAMES, PARTS, Sweep, Task, Worklist
from effprobe.results.privacy import shareable_path
from effprobe.sweep.checking import check, check_cores
from effprobe.sweep.cluster import connected
from effprobe.sweep.entries import Entry, read_sweep
from effprobe.sweep.files import Files
from effprobe.sweep.hardware import Hardware, this_hardware
from effprobe.sweep.merging import folders_of, outcomes_of
from effprobe.sweep.parts import Part, Parts
from effprobe.sweep.planning import Plan, plans_for
from effprobe.sweep.units import Failed, Unit, perform
from effprobe.verbs.keeping import AnyPath, Stopwatch

MOST_MEASUREMENTS = 20_000

_FILE_NAMES = {
    "compare": comparison.FILE_NAMES,
    "profile": profile.FILE_NAMES,
    "guidelines": timed_file_names(GUIDELINES),
    "vet": vetting.FILE_NAMES,
}


def run(
    sweep: AnyPath,
    *,
    out: AnyPath | None = None,
    dry_run: bool = False,
    ray: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Sweep | Worklist:
    """Run a sweep file, or with `dry_run` list its work. The same call later goes on from `out`."""
    watch, path, files = Stopwatch(), Path(sweep).expanduser(), Files()
    entries = read_sweep(path)
    if sum(len(entry.models) for entry in entries) > MOST_MEASUREMENTS:
        raise _too_large(path)
    for entry in entries:
        check(entry, files)
    destination = Path(out or Path("results", path.stem)).expanduser()
    reads = [[entry.models, entry.options] for entry in entries]
    folder = OutputFolder(
        destination,
        FILE_NAMES,
        overwrite=overwrite,
        reads=reads,
        resumes_sweep=(destination / PARTS).is_dir(),
    )
    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(connected(ray)) if ray else None
        kinds = cluster.kinds if cluster else [this_hardware()]
        for entry in entries:
            check_cores(entry, max(kind.cores for kind in kinds))
        earlier = None if dry_run else stack.enter_context(_claimed(folder))
        parts = Parts(destination, afresh=overwrite)
        plans = [_placed(entry, kinds, files, parts) for entry in entries]
        every = [plan for own in plans for plan in own]
        if sum(len(plan.keys) for plan in every) > MOST_MEASUREMENTS * len(kinds):
            raise _too_large(path)
        command = command_line(["run", shareable_path(path)], {})
        shares_work = any(key in parts.paths for plan in every for key in plan.keys)
        if earlier not in (None, command) and not (shares_work or overwrite):
            raise UsageError(
                f"{destination} holds another sweep, from: {earlier}. "
                "Choose another --out, or add --overwrite."
            )
        parts.forget([key for plan in every if not plan.can_be_remembered for key in plan.keys])
        tasks, units = _work(every, parts)
        if dry_run:
            return Worklist(tasks=tasks)
        for own in plans:
            for name in {own[0].entry.name, *folders_of(own)}:
                folder.below(name, _FILE_NAMES[own[0].entry.verb]).check()
        alone = ((unit, perform(unit, progress=progress)) for unit in units)
        errors = _gather(
            cluster.work(units, files) if cluster else alone, len(units), parts, progress
        )
        damaged = f"{parts.damaged} saved parts are damaged, and were left out or measured again."
        result = Sweep(
            command=command,
            started=watch.started,
            wall_s=watch.elapsed_s,
            measured=sum(task.missing for task in tasks),
            reused=sum(task.done for task in tasks),
            notices=[damaged] * bool(parts.damaged),
            outcomes=[x for own in plans for x in outcomes_of(own, parts, errors, command)],
        )
        result._save_in(folder)
    return result.kept_in(destination)


def _too_large(path: Path) -> UsageError:
    return UsageError(
        f"{path} has over {MOST_MEASUREMENTS:,} pairs of a model and a target, which is the limit. "
        "Split it."
    )


@contextlib.contextmanager
def _claimed(folder: OutputFolder) -> Iterator[str | None]:
    """Yields the command of the sweep that is there already."""
    destination, earlier = folder.path, None
    if (destination / PARTS).is_dir():
        try:
            earlier = load(destination)
        except NewerFormat:
            raise
        except UsageError:  # there is none yet, or it is damaged
            pass
    if isinstance(earlier, Sweep):
        for each in (folder, *(folder.below(x.folder, []) for x in earlier.outcomes)):
            each.mark_as_sweeps()
    folder.claimed().below(PARTS, []).claimed()
    try:
        held = filelock.FileLock(destination / PARTS / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"Another sweep is working in {destination}. Let it finish.") from None
    with held:
        yield earlier.command if isinstance(earlier, Sweep) else None


def _placed(entry: Entry, kinds: list[Hardware], files: Files, parts: Parts) -> list[Plan]:
    """Ratios from different hardware do not mix, so an entry stays with the kind that began it."""
    needs_gpu = any("cuda" in str(x).lower() for x in listed(entry.options.get("device")))
    kinds = [kind for kind in kinds if kind.cores >= max(Request.of(entry.options).threads or [1])]
    plans = plans_for(entry, [x for x in kinds if x.has_gpu or not needs_gpu] or kinds[:1], files)
    if entry.each_hardware:
        return plans
    return [max(plans, key=lambda plan: len(parts.done.intersection(plan.keys)))]


def _work(plans: Sequence[Plan], parts: Parts) -> tuple[list[Task], list[Unit]]:
    """What two entries share is measured once."""
    tasks: list[Task] = []
    units: list[Unit] = []
    covered = set(parts.done)
    for plan in plans:
        own = list(plan.missing(covered))
        covered.update(plan.keys)
        units += own
        for whole in plan.wholes:
            mine = [unit for unit in own if unit.target == whole.target]
            missing = sum(len(unit.members) for unit in mine)
            tasks.append(
                Task(
                    entry=plan.entry.name,
                    verb=plan.entry.verb,
                    hardware=plan.hardware.label,
                    target=whole.target,
                    done=len(whole.members) - missing,
                    missing=missing,
                    units=len(mine),
                )
            )
    return tasks, units


def _gather(
    finished: Iterable[tuple[Unit, Iterable[Part | Failed]]], count: int, parts: Parts, shown: bool
) -> dict[str, str]:
    """Saves each part as it comes. Returns why the others are missing, by key."""
    errors: dict[str, str] = {}
    for number, (unit, outcomes) in enumerate(finished, start=1):
        for each in outcomes:
            if isinstance(each, Part):
                parts.add(each)
            else:
                errors |= dict.fromkeys(each.keys, each.detail)
        if shown:
            failed = sum(key in errors or key not in parts.done for key in unit.keys)
            print(
                f"[{number}/{count}] {unit}{f', {failed} failed' * bool(failed)}", file=sys.stderr
            )
    return errors
