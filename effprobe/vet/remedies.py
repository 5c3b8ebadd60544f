"""Times the convs of a finding beside alternatives of equal FLOPs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from effprobe.backends.cache import digest
from effprobe.models.inputs import Input
from effprobe.models.stack import Block, Conv, Stack
from effprobe.results import statistics
from effprobe.results.counts import ConvShape
from effprobe.results.records import Ratio
from effprobe.results.target import DTYPE_NAMES, Target
from effprobe.results.vetting import Remedy
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Case, Settings
from effprobe.timing.worker import Supervision
from effprobe.vet.findings import Suspect

if TYPE_CHECKING:
    from effprobe.models.network import Network

_SHAPES_PER_FINDING = 2
# Alone, a conv would mostly show the changes of layout around it.
_PAIRS_IN_A_CHAIN = 3


@dataclass(frozen=True)
class _Chain:
    """Through ONNX Runtime it is a file of its own, so that an ONNX model's vet needs no torch."""

    stack: Stack
    onnx_file: Path | None
    scratch: Path
    dtype: str

    dataset = None

    def network(self, seed: int) -> "Network":
        return self.stack.network(seed)

    def inputs(self, batch: int) -> list[Input]:
        return [Input("x" if self.onnx_file else None, self.stack.input_shape(batch), self.dtype)]

    def fingerprint(self) -> str:
        return repr(self.stack)


def remedies_for(
    engine: Engine, suspects: Sequence[Suspect], target: Target, scratch: Path
) -> dict[str, dict[ConvShape, Remedy]]:
    """By the finding's code, for its slowest shapes."""
    trials = [
        (each.code, shape, each.check.alternative(shape))
        for each in suspects
        if each.check.alternative
        for shape in list(filter(_can_be_chained, each.by_shape()))[:_SHAPES_PER_FINDING]
    ]
    pairs = [[_chain(shape, target, scratch) for shape in trial[1:]] for trial in trials]
    found: dict[str, dict[ConvShape, Remedy]] = {each.code: {} for each in suspects}
    if not pairs:
        return found
    engine.run(_write, ([chain for pair in pairs for chain in pair], target))
    cases = [[Case(chain, target) for chain in pair] for pair in pairs]
    pace = Settings(engine.settings.seed, engine.settings.allocator, max_time_s=0)
    for (code, shape, other), (_, timed) in zip(trials, engine.measure(cases, pace), strict=True):
        if timed.ratio and timed.ratio.low and timed.ratio.high:
            flops = other.madds / shape.madds
            low, value, high = (
                x / flops for x in (timed.ratio.low, timed.ratio.value, timed.ratio.high)
            )
            ratio = Ratio(value=value, low=low, high=high, verdict=statistics.verdict(low, high))
            found[code][shape] = Remedy(
                layer=str(shape), alternative=str(other), flops_ratio=flops, ratio=ratio
            )
    return found


def _can_be_chained(shape: ConvShape) -> bool:
    square = len(shape.kernel) == 2 and len(set(shape.kernel)) == 1 and shape.kernel[0] % 2 == 1
    return shape.pointwise or square


def _chain(shape: ConvShape, target: Target, scratch: Path) -> _Chain:
    """The conv and its mirror image in turn, on a square map of as many pixels."""
    there, back = (
        Conv(*widths, shape.kernel[0], shape.groups)
        for widths in ((shape.inputs, shape.outputs), (shape.outputs, shape.inputs))
    )
    side = max(round(math.sqrt(shape.pixels / target.batch)), 1)
    stack = Stack(Block((there, back)), _PAIRS_IN_A_CHAIN, side)
    file = scratch / f"{digest(stack)}.onnx" if target.backend == "onnxruntime" else None
    return _Chain(stack, file, scratch, DTYPE_NAMES[target.precision] if file else "float32")


def _write(job: tuple[list[_Chain], Target], supervision: Supervision) -> Iterator[None]:
    chains, target = job
    for chain in chains:
        if chain.onnx_file:
            from effprobe.backends.onnx_graphs import write_convs

            convs = chain.stack.block.chain * chain.stack.depth
            write_convs(
                chain.onnx_file, convs, chain.stack.input_shape(target.batch), target.precision
            )
    yield None
