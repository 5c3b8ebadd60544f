"""Spaces out the saving of unfinished work, so that it takes a small share of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

_LEAST_PAUSE_S = 1.0
_PAUSE_OVER_SAVING = 20


class Pacer:
    def __init__(self) -> None:
        self._due = 0.0

    def is_due(self) -> bool:
        return monotonic() >= self._due

    @contextmanager
    def timed(self) -> Iterator[None]:
        began = monotonic()
        yield
        self._due = began + max(_PAUSE_OVER_SAVING * (monotonic() - began), _LEAST_PAUSE_S)
