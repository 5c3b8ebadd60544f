"""What only a fresh process shows of a case: start-up, memory and energy."""

from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from effprobe import system
from effprobe.backends.base import Runner, Session, is_finite, session_type
from effprobe.data.choosing import samples_of
from effprobe.results.comparison import Inspection
from effprobe.results.target import Target
from effprobe.timing.plan import Case
from effprobe.timing.worker import Supervision
from effprobe.workloads.forward import Forward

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
    imported_bytes = 0
    if kind.runs_python and model.scratch:
        before = kind.tensor_bytes()
        model.network(seed)
        imported_bytes = max(kind.tensor_bytes() - before, 0)  # but the tensors that they load are
    samples = samples_of(model, target.batch, seed)
    largest = samples.largest()
    if target.on_cuda:
        peak_so_far = _torch_memory(kind, target) if kind.runs_python else _process_memory(target)
    else:
        peak_so_far = _host_memory(imported_bytes)
    began = perf_counter()
    session = kind(model, target, seed)
    load_ms = 1e3 * (perf_counter() - began)
    supervision.step(0)
    forward = Forward(samples, session)
    began = perf_counter()
    runner = session.runner(target.mode)
    runner.activate()
    runner.call()
    first_call_ms = 1e3 * (perf_counter() - began)
    supervision.step(0)
    finite = all(map(is_finite, session.outputs().values()))

    def call_a_few_times() -> None:
        # A replay asks the allocator for nothing, though it uses what an eager call does.
        call = session.runner("eager").call if target.mode == "graph" else runner.call
        for _ in range(_CALLS_FOR_PEAK):
            supervision.step(0)
            forward.feed(largest)
            call()

    yield Inspection(
        load_ms=load_ms,
        first_call_ms=first_call_ms,
        peak_memory_bytes=peak_so_far(call_a_few_times),
        finite=finite,
        **(_card_readings(target, runner) if target.on_cuda else {}),
    )


_Peak = Callable[[Callable[[], None]], int | None]
"""Makes some calls, and gives the most memory that the model took in them."""


def _host_memory(imported_bytes: int) -> _Peak:
    before = system.restart_peak_memory()

    def peak(calls: Callable[[], None]) -> int | None:
        if before is None:
            return None
        system.restart_peak_memory()  # what loading needed for a moment is not the model's
        calls()
        return max(system.peak_memory() - before, 0) + imported_bytes

    return peak


def _torch_memory(kind: type[Session], target: Target) -> _Peak:
    """From torch's own allocator, which knows nothing of other processes."""
    import torch

    kind.start_libraries(target)
    before = torch.cuda.memory_allocated(target.device_index)

    def peak(calls: Callable[[], None]) -> int:
        torch.cuda.reset_peak_memory_stats(target.device_index)  # cuDNN's search is over
        calls()
        return torch.cuda.max_memory_allocated(target.device_index) - before

    return peak


def _process_memory(target: Target) -> _Peak:
    """ONNX Runtime keeps what it once took, so the process's share of the card shows its peak."""
    from effprobe.backends import cuda
    from effprobe.backends.card import Card

    cuda.free_bytes(target)  # which starts CUDA, or the card would not know this process yet
    card = Card.of(target)
    before = card and card.own_bytes()

    def peak(calls: Callable[[], None]) -> int | None:
        cuda.release_memory()
        calls()
        after = card and card.own_bytes()
        return after - before if before and after and after >= before else None

    return peak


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
