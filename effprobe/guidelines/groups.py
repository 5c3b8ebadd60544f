"""Lays the experiments out as groups: a baseline and its variants, at one width on one target."""

from collections.abc import Sequence
from dataclasses import dataclass

from effprobe.errors import UsageError
from effprobe.guidelines.guideline import PAPER_DEPTH, PAPER_SIZE, Guideline, Variant, Width
from effprobe.models.stack import Stack
from effprobe.options import whole_number, whole_numbers
from effprobe.results.records import Measurement, Row
from effprobe.results.target import Target
from effprobe.timing.plan import Case

# At 128 channels this batch keeps an H100 busy. At the paper's widest it would take over 5 GB for
# one variant, so by default it runs at one width only.
FILLING_BATCH = 32
_FILLING_CHANNELS = 128

WIDTH_STEP, MAX_WIDTH = 16, 2048
MAX_SIZE = 1024
MAX_DEPTH = 50


@dataclass(frozen=True)
class Scope:
    """How large the networks are. No widths means the paper's."""

    widths: list[int]
    size: int
    depth: int
    quick: bool

    @classmethod
    def parse(cls, width: object, size: object, depth: object, *, quick: bool) -> "Scope":
        widths = sorted(whole_numbers("--width", width, WIDTH_STEP, MAX_WIDTH))
        if odd := [each for each in widths if each % WIDTH_STEP]:
            raise UsageError(
                f"--width takes a multiple of {WIDTH_STEP}, not {odd[0]}: an unaligned baseline "
                "would hide the guidelines. `effprobe guidelines align` times the widths between."
            )
        return cls(
            widths,
            whole_number("--size", size, 1, MAX_SIZE),
            whole_number("--depth", depth, 1, MAX_DEPTH),
            quick,
        )

    def as_options(self) -> dict[str, object]:
        return {
            "quick": self.quick,
            "width": self.widths,
            "size": None if self.size == PAPER_SIZE else self.size,
            "depth": None if self.depth == PAPER_DEPTH else self.depth,
        }


@dataclass(frozen=True)
class Group:
    guideline: Guideline
    width: Width
    target: Target
    scope: Scope

    @property
    def name(self) -> str:
        return f"{self.guideline.name} c={self.width.channels}"

    @property
    def controls(self) -> list[Variant]:
        return [] if self.scope.quick else self.guideline.controls(self.width)

    @property
    def variants(self) -> list[Variant]:
        """A control that is also one of the paper's variants is timed once."""
        return list(dict.fromkeys(self.guideline.variants(self.width) + self.controls))

    @property
    def probes(self) -> list[Variant]:
        return [self.guideline.variants(self.width)[place] for place in self.guideline.probes]

    def comparison(self) -> list[Case]:
        decisive = self.probes + self.controls[-1:]
        depth, size = self.scope.depth, self.scope.size
        return [
            Case(Stack(v.block, depth, size, v.stem), self.target, decisive=v in decisive)
            for v in self.variants
        ]

    def rows(self, measurements: Sequence[Measurement]) -> list[Row]:
        baseline, base = self.variants[0], measurements[0].cost
        return [
            Row(
                **dict(measurement),
                experiment=self.guideline.name,
                group=self.name,
                name=variant.name,
                label=variant.label,
                target=self.target,
                baseline=variant == baseline,
                control=variant in self.controls,
                madds_ratio=cost.madds / base.madds if cost and base else None,
                memory_ratio=cost.memory_bytes / base.memory_bytes if cost and base else None,
                published_gpu_ratio=self._published_ratio("gpu", variant),
                published_arm_ratio=self._published_ratio("arm", variant),
            )
            for variant, measurement in zip(self.variants, measurements, strict=True)
            for cost in [measurement.cost]
        ]

    def _published_ratio(self, platform: str, variant: Variant) -> float | None:
        """The paper's latency ratio at the same step of its own three widths."""
        published, widths = self.guideline.published, _paper_widths(self.guideline, self.target)
        if variant.label not in published or self.width not in widths:
            return None
        baseline_rate, rate = (
            float(getattr(published[each.label], platform)[widths.index(self.width)])
            for each in (self.variants[0], variant)
        )
        return baseline_rate / rate


def lay_out(
    guidelines: Sequence[Guideline], targets: Sequence[Target], scope: Scope, *, batch_given: bool
) -> list[Group]:
    groups = []
    for guideline in guidelines:
        for target in targets:
            paper = {width.channels: width for width in _paper_widths(guideline, target)}
            widths = [paper.get(channels, Width(channels)) for channels in scope.widths or paper]
            if scope.quick and not scope.widths:
                widths = widths[:1]
            if target.batch == FILLING_BATCH and not (batch_given or scope.widths):
                widths = [min(widths, key=lambda width: abs(width.channels - _FILLING_CHANNELS))]
            groups += [Group(guideline, width, target, scope) for width in widths]
    return groups


def _paper_widths(guideline: Guideline, target: Target) -> list[Width]:
    base = guideline.gpu_base if target.on_cuda else guideline.cpu_base
    return [Width(base, scale) for scale in guideline.scales]
