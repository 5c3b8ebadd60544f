"""Checks the targets and builds the models, up to where each row is ready to be timed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from effprobe.backends.targets import Request, contradiction
from effprobe.comparison.layout import Seat, seats_for
from effprobe.errors import CannotRun, UsageError
from effprobe.models.subject import Subject
from effprobe.results.records import Failure
from effprobe.results.target import Target
from effprobe.timing.engine import Engine


def prepared_seats(
    engine: Engine, subjects: Sequence[Subject], targets: Sequence[Target], request: Request
) -> list[Seat]:
    subjects = [replace(each, keeps_precision=not request.precision) for each in subjects]
    staged = engine.stage(
        subjects, [*request.batch] or [None], on_cuda=any(x.on_cuda for x in targets)
    )
    return seated(engine, dict(zip(subjects, staged, strict=True)), targets, request)


def seated(
    engine: Engine,
    staged: Mapping[Subject, Subject | Failure],
    targets: Sequence[Target],
    request: Request,
) -> list[Seat]:
    targets = engine.as_run(targets)
    refusals = engine.refusals([each for each in targets if not contradiction(each)])
    seats = seats_for(staged, targets, request, refusals)
    ready = standing(seats)
    for seat, prepared in zip(ready, engine.prepare([x.case for x in ready]), strict=True):
        seat.prepared, seat.failure = prepared, prepared.failure
    return seats


def standing(seats: Sequence[Seat]) -> list[Seat]:
    return [seat for seat in seats if seat.failure is None]


def require_some(seats: Sequence[Seat]) -> None:
    """If no row is left, the first one's reason is the run's."""
    failures = [seat.failure for seat in seats if seat.failure]
    if len(failures) == len(seats):
        raise (UsageError if failures[0].kind == "wrong input" else CannotRun)(failures[0].detail)
