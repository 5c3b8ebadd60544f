"""Takes the rows of a comparison through counting, checking and timing."""

from collections.abc import Sequence

from effprobe.comparison.layout import Seat
from effprobe.errors import CannotRun
from effprobe.results.records import Failure
from effprobe.timing.engine import Engine


def measure(
    engine: Engine, groups: Sequence[Sequence[Seat]]
) -> KeyboardInterrupt | CannotRun | None:
    """Fills the seats in. Returns what stopped the timing, if anything did."""
    seats = _standing([seat for group in groups for seat in group])
    for seat, prepared in zip(seats, engine.prepare([x.case for x in seats]), strict=True):
        seat.prepared, seat.failure = prepared, prepared.failure
    seats = _standing(seats)
    for seat, found in zip(seats, engine.inspect([x.case for x in seats]), strict=True):
        if isinstance(found, Failure):
            seat.failure = found
        else:
            seat.inspection = found
    # If the first model cannot run here, the first that can is the baseline.
    timed = [standing for group in groups if (standing := _standing(group))]
    if not timed:
        return None
    timings = engine.measure([[seat.case for seat in group] for group in timed])
    for group, measurements in zip(timed, timings.comparisons, strict=True):
        group[0].baseline = True
        for seat, measurement in zip(group, measurements, strict=True):
            seat.measurement = measurement
    return timings.stopped_by


def _standing(seats: Sequence[Seat]) -> list[Seat]:
    return [seat for seat in seats if seat.failure is None]
