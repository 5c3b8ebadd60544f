"""One call of a model, on the next of its samples."""

from dataclasses import replace

import numpy as np

from effprobe.backends.base import Runner, Session
from effprobe.data.choosing import samples_of
from effprobe.data.dataset import DatasetSamples
from effprobe.data.samples import Arrays, Samples
from effprobe.models.base import Model
from effprobe.models.subject import Subject
from effprobe.results.target import Mode, Target


class Forward:
    def __init__(self, samples: Samples, session: Session) -> None:
        self._samples = samples
        self._session = session
        self._last: Arrays = []

    def runner(self, mode: Mode) -> Runner:
        varies = isinstance(self._samples, DatasetSamples)
        return replace(self._session.runner(mode), prepare=self.prepare, work_varies=varies)

    def prepare(self, position: int) -> None:
        self.feed(self._samples.for_call(position))

    def feed(self, values: Arrays) -> None:
        if self._session.runs_python:
            if self._last and all(map(np.array_equal, values, self._last)):
                values = _nearly(values)  # or it could answer from memory
            self._last = values
        self._session.feed(values)


def runner_for(model: Model, session: Session, target: Target, seed: int, mode: Mode) -> Runner:
    """effprobe's own networks neither change nor remember their input, so theirs stays."""
    if not isinstance(model, Subject):
        return session.runner(mode)
    return Forward(samples_of(model, target.batch, seed), session).runner(mode)


def _nearly(values: Arrays) -> Arrays:
    """With the least change that keeps them valid: to one number of each float input, or one id."""
    changed = [each.copy() for each in values]
    floats = [each for each in changed if each.dtype.kind == "f" and each.size]
    for each in floats:
        place = np.isfinite(each).argmax()
        each.flat[place] += np.spacing(each.flat[place])
    mixed = (each for each in changed if each.size and (each != each.flat[0]).any())
    if not floats and (ids := next(mixed, None)) is not None:
        place = (ids != ids.flat[0]).argmax()
        ids.flat[place] = ids.flat[0]
    return changed
