"""What only a fresh process shows of a case: start-up, memory and energy. And its outputs."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from effprobe import system
from effprobe.backends.base import Runner, session_type
from effprobe.results.comparison import Inspection
from effprobe.results.target import Target
from effprobe.timing import parity
from effprobe.timing.plan import Case
from effprobe.timing.worker import Supervision

# Memory pools stop growing by then.
_CALLS_FOR_PEAK = 3
# The energy counter moves about ten times a second, so this is good to about 5%.
_ENERGY_S = 2.0
_STRETCHES = 4
_SETTLING_S = 0.5


def inspect(job: tuple[Case, int], supervision: Supervision) -> Iterator[Inspection]:
    case, seed = job
    model, target = case.model, case.target
    kind = session_type(target.backend)
    # Imports and the runtime's own start are no part of the model's time or memory.
    kind.check(target)
    if target.backend == "torch" and model.scratch:
        model.network(seed)
    peak_so_far = _device_memory(target) if target.on_cuda else _host_memory()
    began = perf_counter()
    session = kind(model, target, seed)
    loaded = perf_counter()
    supervision.step(0)
    runner = session.runner(target.mode)
    runner.activate()
    runner.call()
    called = perf_counter()
    supervision.step(0)
    # Now, since later calls of a model with state would differ from the original's first.
    outputs = [each.copy() for each in session.outputs()]
    peak = peak_so_far(runner)
    held = 0 if target.on_cuda else sum(each.nbytes for each in outputs)
    found = {
        "load_ms": 1e3 * (loaded - began),
        "first_call_ms": 1e3 * (called - loaded),
        "peak_memory_bytes": peak and max(peak - held, 0),
        **(_card_readings(target, runner) if target.on_cuda else {}),
    }
    del session, runner
    supervision.step(0)
    yield Inspection.model_validate(found | parity.check(model, target, seed, outputs))


def _host_memory() -> Callable[[Runner], int | None]:
    before = system.restart_peak_memory()

    def peak(runner: Runner) -> int | None:
        if before is None:
            return None
        system.restart_peak_memory()  # what loading needed for a moment is not the model's
        _call_a_few_times(runner)
        return max(system.peak_memory() - before, 0)

    return peak


def _device_memory(target: Target) -> Callable[[Runner], int | None]:
    """Both runtimes keep what they once took, so the card's free memory shows their peak."""
    from effprobe.backends import cuda

    before = cuda.free_bytes(target)

    def peak(runner: Runner) -> int:
        cuda.release_memory()  # what cuDNN's search tried and dropped
        _call_a_few_times(runner)
        return max(before - cuda.free_bytes(target), 0)

    return peak


def _call_a_few_times(runner: Runner) -> None:
    for _ in range(_CALLS_FOR_PEAK):
        runner.call()


def _card_readings(target: Target, runner: Runner) -> dict[str, Any]:
    from effprobe.backends.card import Card

    card = Card.of(target)
    return {} if card is None else watch_card(card, runner.call)


def watch_card(card: Any, call: Callable[[], object]) -> dict[str, Any]:
    """Runs the model flat out. The card is read between stretches, as a reading takes time too."""

    def run_for(seconds: float) -> int:
        calls, deadline = 0, perf_counter() + seconds
        while not calls or perf_counter() < deadline:
            call()
            calls += 1
        return calls

    run_for(_SETTLING_S)  # the clocks and the power settle
    before, calls, throttled = card.energy_mj(), 0, []
    for _ in range(_STRETCHES):
        calls += run_for(_ENERGY_S / _STRETCHES)
        throttled.append(card.throttled())
    after = card.energy_mj()
    return {
        "energy_mj": (after - before) / calls if before and after and after > before else None,
        "throttled": any(throttled) if None not in throttled else None,
        "shared_gpu": card.shared(),
    }
