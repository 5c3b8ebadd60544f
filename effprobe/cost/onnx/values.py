"""A tensor on its way through a graph. Its contents are worked out only if someone asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from effprobe.models.memory import require_memory
from effprobe.models.onnx_proto import CODES, TYPES

_BY_NUMPY_NAME = {kind.name: code for code, kind in TYPES.items()} | {"object": CODES["string"]}


class Unknowable(Exception):
    """ONNX Runtime cannot run an operator on the way to this value."""


@dataclass(eq=False, slots=True)
class Value:
    dtype: int = 0
    shape: tuple[int, ...] | None = None
    """None for a sequence, and for a tensor of which nothing is known."""
    static: bool = False
    """It follows from weights and shapes alone, so a runtime works it out once, beforehand."""
    data: Any = None
    origin: "Origin | None" = None
    sources: tuple["Value", ...] = ()
    """The stored tensors that a static value is made of."""
    filled: bool = False
    """One number, repeated to a stored shape: a weight only where a layer takes it as one."""
    stored_bits: int | None = None
    life: list[int] | None = field(default=None)

    @classmethod
    def holding(cls, data: Any, *, static: bool) -> "Value":
        value = cls(static=static)
        value.take(data)
        return value

    def take(self, data: Any) -> None:
        self.data = data
        if isinstance(data, np.ndarray):
            self.dtype, self.shape = _BY_NUMPY_NAME[data.dtype.name], data.shape
        elif data and isinstance(data[0], np.ndarray):
            self.dtype = _BY_NUMPY_NAME[data[0].dtype.name]

    @property
    def known(self) -> bool:
        return self.shape is not None or self.data is not None

    @property
    def sizes(self) -> tuple[int, ...]:
        assert self.shape is not None
        return self.shape

    @property
    def size(self) -> int:
        return 0 if self.shape is None else prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.bytes_of(self.size)

    def bytes_of(self, elements: int) -> int:
        return -(-elements * (self.stored_bits or TYPES[self.dtype].bits) // 8)


@dataclass(eq=False, slots=True)
class Origin:
    """How to get the contents of some values from those of others."""

    compute: Callable[[], Sequence[Any]]
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]


def contents(value: Value) -> Any:
    """Runs what it depends on, once."""
    if value.data is None:
        origins = _pending(value)
        require_memory(
            sum(each.nbytes for origin in origins for each in origin.outputs),
            "Shapes alone do not settle this count, and a real run",
        )
        for origin in origins:
            for output, data in zip(origin.outputs, origin.compute(), strict=True):
                output.take(data)
    return value.data


def _pending(value: Value) -> list[Origin]:
    """Producers first. Graphs are too deep for recursion."""
    ordered: dict[Origin, None] = {}
    stack = [value]
    while stack:
        origin = stack[-1].origin
        if origin is None:
            raise Unknowable
        waiting = [x for x in origin.inputs if x and x.data is None and x.origin not in ordered]
        if waiting:
            stack += waiting
        else:
            ordered[origin] = None
            stack.pop()
    return list(ordered)
