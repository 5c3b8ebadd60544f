"""Collects the operators of one call, and follows how long each activation is needed."""

from itertools import accumulate
from typing import Any

from effprobe.results.counts import Operator

LAST_USE = 2


class Tally:
    def __init__(self) -> None:
        self.rows: list[tuple[Any, ...]] = []
        """The fields of each `Operator`, but for the last."""
        self.uncounted: set[str] = set()
        self.depends_on_values = False
        self._lives: list[list[int]] = []

    def allocate(self, size: int) -> list[int]:
        """A buffer that the next operator writes, as its size, first step and last step."""
        life = [size, len(self.rows), len(self.rows)]
        self._lives.append(life)
        return life

    def keep(self, life: list[int]) -> None:
        """The buffer is needed by the next operator or, after the last one, as a result."""
        life[LAST_USE] = len(self.rows)

    def add_unused(self, module: str, params: int) -> None:
        self.rows.append((module, "", "not run", params, 0, 0, 0, 0))

    def operators(self) -> list[Operator]:
        changes = [0] * (len(self.rows) + 2)
        for size, first, last in self._lives:
            changes[first] += size
            changes[last + 1] -= size
        return [
            Operator._make((*row, live if row[1] else 0))
            for row, live in zip(self.rows, accumulate(changes), strict=False)
        ]
