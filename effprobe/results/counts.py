"""What counting finds. Plain classes: importing pydantic would take longer than most counts."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple, get_args

Kind = Literal[
    "dense conv",
    "pointwise conv",
    "grouped conv",
    "depthwise conv",
    "matmul",
    "attention",
    "recurrent",
    "element-wise",
    "normalisation",
    "reduction",
    "data movement",
    "other",
    "not run",
]


class ConvShape(NamedTuple):
    inputs: int
    outputs: int
    kernel: tuple[int, ...]
    groups: int
    pixels: int
    """Of the output, over the whole batch."""

    @property
    def depthwise(self) -> bool:
        return 1 < self.groups == self.inputs

    @property
    def pointwise(self) -> bool:
        return set(self.kernel) == {1}

    @property
    def madds(self) -> int:
        return self.pixels * self.inputs * self.outputs * prod(self.kernel) // self.groups

    def __str__(self) -> str:
        grouping = (
            " depthwise" if self.depthwise else f" in {self.groups} groups" * (self.groups > 1)
        )
        return f"{'x'.join(map(str, self.kernel))} from {self.inputs} to {self.outputs}{grouping}"


class Operator(NamedTuple):
    """One call of one operator. A parameter belongs to the first call that reads it."""

    module: str
    op: str
    kind: Kind
    params: int
    madds: int
    element_ops: int
    activation_bytes: int
    weight_bytes: int
    live_bytes: int
    """All activations that are in use while it runs."""


class Totals(NamedTuple):
    calls: int
    params: int
    madds: int
    element_ops: int
    activation_bytes: int
    weight_bytes: int
    peak_activation_bytes: int

    @classmethod
    def of(cls, operators: list[Operator]) -> "Totals":
        *added, live = list(zip(*operators, strict=True))[3:] or [(0,)] * 6
        calls = sum(operator.kind != "not run" for operator in operators)
        return cls._make((calls, *map(sum, added), max(live)))

    @property
    def memory_bytes(self) -> int:
        return self.activation_bytes + self.weight_bytes

    @property
    def madds_per_byte(self) -> float:
        return self.madds / self.memory_bytes if self.memory_bytes else 0.0

    def as_dict(self) -> dict[str, int | float]:
        derived = {"memory_bytes": self.memory_bytes, "madds_per_byte": self.madds_per_byte}
        return self._asdict() | derived


@dataclass(frozen=True)
class FvcoreRow:
    """One family of operators, as each counter sees it."""

    op: str
    madds: int
    fvcore: int
    reason: str


@dataclass(frozen=True, repr=False)
class Counted:
    """The cost of one call of a model, for the whole batch."""

    model: str
    backend: str
    inputs: list[str]
    assumed: list[str]
    operators: list[Operator]
    uncounted: list[str]
    depends_on_values: bool
    """A shape or a branch followed from values, so another input may cost something else."""
    fvcore: list[FvcoreRow] | None = field(default=None)

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.operators)

    @property
    def params(self) -> int:
        return self.totals.params

    @property
    def madds(self) -> int:
        return self.totals.madds

    @property
    def memory_bytes(self) -> int:
        return self.totals.memory_bytes

    @property
    def fvcore_flops(self) -> int | None:
        return None if self.fvcore is None else sum(row.fvcore for row in self.fvcore)

    @cached_property
    def by_kind(self) -> dict[str, Totals]:
        totals = _totals_by((operator.kind, operator) for operator in self.operators)
        return {kind: totals[kind] for kind in get_args(Kind) if kind in totals}

    @cached_property
    def by_module(self) -> dict[str, Totals]:
        """Each module with all below it. Parents come first, and siblings in the order they ran."""
        paths = {operator.module: _lineage(operator.module) for operator in self.operators}
        totals = _totals_by((name, op) for op in self.operators for name in paths[op.module])
        first = {name: position for position, name in enumerate(totals)}
        order = sorted(totals, key=lambda name: [first[each] for each in _lineage(name)])
        return {name: totals[name] for name in order}


def _lineage(module: str) -> list[str]:
    parts = module.split(".") if module else []
    return [".".join(parts[:end]) for end in range(1, len(parts) + 1)]


def _totals_by(keyed: Iterable[tuple[str, Operator]]) -> dict[str, Totals]:
    groups: dict[str, list[Operator]] = defaultdict(list)
    for key, operator in keyed:
        groups[key].append(operator)
    return {key: Totals.of(operators) for key, operators in groups.items()}
