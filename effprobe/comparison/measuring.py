"""Takes the rows of a comparison through checking and timing."""

import functools
from collections.abc import Sequence

from effprobe.backends.base import original_target, own_precision
from effprobe.checks.criteria import Criteria
from effprobe.checks.evidence import Reference
from effprobe.checks.jobs import AnswersJob, check_answers, run_check
from effprobe.comparison.layout import Seat
from effprobe.comparison.preparing import standing
from effprobe.results import agreement
from effprobe.results.records import Failure
from effprobe.timing.engine import Engine, Timings
from effprobe.timing.plan import Settings

# Two made-up inputs show an error, and how far another input moves the outputs.
_QUICK_LOOK = 2


def inspect(engine: Engine, seats: Sequence[Seat]) -> None:
    seats = standing(seats)
    for seat, found in zip(seats, engine.inspect([x.case for x in seats]), strict=True):
        if isinstance(found, Failure):
            seat.failure = found
        else:
            seat.inspection = found


def check(engine: Engine, seats: Sequence[Seat], criteria: Criteria) -> None:
    """Holds each converted row to its model as it was written, and scores those with labels."""
    for seat in standing(seats):
        subject, target = seat.subject, seat.case.target
        references = []
        if target != original_target(subject, target):
            references = [
                Reference(
                    subject, "the original", agreement.tolerance(target, own_precision(subject))
                )
            ]
        if not (references or criteria.metric or (subject.dataset and subject.dataset.labels)):
            continue
        job = AnswersJob(subject, target, references, criteria, engine.settings.seed, _QUICK_LOOK)
        found = run_check(engine, check_answers, job)
        if isinstance(found, Failure):
            seat.failure = found
        elif found.answers.real and found.faults.crashes:
            name, problem = found.faults.crashes[0]
            seat.failure = Failure(kind="failed", detail=f"On {name}: {problem}")
        elif seat.inspection:
            seat.answers, own = found.answers, next(iter(found.answers.agreements), None)
            seat.inspection = seat.inspection.model_copy(
                update={
                    "finite": seat.inspection.finite and not found.faults.on_valid_input,
                    "output_error": own and (agreement.UNRELATED if own.problem else own.error),
                    "input_effect": own and own.input_effect,
                }
            )


def measure(
    engine: Engine, groups: Sequence[Sequence[Seat]], settings: Settings | None = None
) -> None:
    """Fills the seats in as it goes, so they hold what was finished if it is stopped."""
    # The first model that can run is the baseline. If it then fails, the others start again.
    waiting = list(filter(None, map(standing, groups)))
    while waiting:
        cases = [[seat.case for seat in group] for group in waiting]
        engine.measure(cases, settings, functools.partial(_fill_in, waiting))
        waiting = [rest for group in waiting if group[0].failure and (rest := standing(group))]


def _fill_in(groups: Sequence[Sequence[Seat]], timings: Timings) -> None:
    for group, measurements in zip(groups, timings, strict=True):
        for seat, measurement in zip(group, measurements, strict=True):
            seat.measurement, seat.failure = measurement, measurement.failure
        group[0].baseline = not group[0].failure
