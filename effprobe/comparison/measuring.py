"""Takes the rows of a comparison through checking and timing."""

from collections.abc import Sequence

from effprobe.comparison.layout import Seat
from effprobe.comparison.preparing import standing
from effprobe.errors import CannotRun
from effprobe.results.records import Failure
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Settings


def inspect(engine: Engine, seats: Sequence[Seat]) -> None:
    seats = standing(seats)
    for seat, found in zip(seats, engine.inspect([x.case for x in seats]), strict=True):
        if isinstance(found, Failure):
            seat.failure = found
        else:
            seat.inspection = found


def measure(
    engine: Engine, groups: Sequence[Sequence[Seat]], settings: Settings | None = None
) -> KeyboardInterrupt | CannotRun | None:
    """Fills the seats in. Returns what stopped the timing, if anything did."""
    # The first model that can run is the baseline. If it then fails, the others start again.
    waiting = list(filter(None, map(standing, groups)))
    while waiting:
        timings = engine.measure([[seat.case for seat in group] for group in waiting], settings)
        for group, measurements in zip(waiting, timings.comparisons, strict=True):
            for seat, measurement in zip(group, measurements, strict=True):
                seat.measurement, seat.failure = measurement, measurement.failure
            group[0].baseline = not group[0].failure
        if timings.stopped_by:
            return timings.stopped_by
        waiting = [rest for group in waiting if group[0].failure and (rest := standing(group))]
    return None
