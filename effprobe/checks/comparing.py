"""Streams the samples through a model and through its references, side by side."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from time import monotonic

from effprobe.backends.base import original_target
from effprobe.checks.answering import Answer, Answerer, by_name
from effprobe.checks.criteria import Criteria
from effprobe.checks.evidence import Evidence, Faults, Reference
from effprobe.data.choosing import samples_of
from effprobe.data.samples import Batch, Samples
from effprobe.models.settling import Settled
from effprobe.models.subject import Subject
from effprobe.results.answers import Answers
from effprobe.results.target import Target
from effprobe.timing.worker import Supervision

_PROGRESS_S = 0.5


class Check:
    """The model and its references, loaded in a worker."""

    def __init__(
        self,
        subject: Subject,
        target: Target,
        references: Sequence[Reference],
        criteria: Criteria,
        seed: int,
        supervision: Supervision,
    ) -> None:
        self.subject, self._criteria, self._seed = subject, criteria, seed
        self._references = references
        self.model = Answerer(subject, target, seed, supervision)
        self.others = [
            Answerer(x.subject, _plain_target(x.subject, target), seed, supervision)
            for x in references
        ]

    def compare(self, samples: Samples) -> Generator[float, None, tuple[Answers, Faults]]:
        """Yields the share that is done, now and then."""
        evidence = Evidence(
            self.subject, self.model.target, self._references, self._criteria, samples
        )
        streams = [x.answers(self._batches_for(x, samples)) for x in self.others]
        own = self.model.answers(map(evidence.note_inputs, samples.batches()))
        told_at = monotonic()
        for *theirs, ours in zip(*self._naming(streams), own, strict=True):
            evidence.add(ours, theirs)
            if ours.problem and samples.real:
                break
            if monotonic() - told_at > _PROGRESS_S:
                told_at = monotonic()
                yield evidence.count / evidence.total
        return evidence.answers(self.others), evidence.faults

    def in_order_of(self, other: Answerer) -> Callable[[Batch], Batch]:
        """Hands the model's inputs to a reference."""
        ours = [x.name for x in self.subject.inputs(self.model.target.batch)]
        theirs = [x.name for x in other.model.inputs(other.target.batch)]
        return lambda batch: replace(batch, arrays=by_name(batch.arrays, ours, theirs))

    def _batches_for(self, other: Answerer, samples: Samples) -> Iterator[Batch]:
        """Each model gets raw samples through its own preprocessing."""
        if samples.real and other.model.dataset:
            return samples_of(other.model, other.target.batch, self._seed).batches()
        return map(self.in_order_of(other), samples.batches())

    def _naming(self, streams: list[Iterator[Answer]]) -> list[Iterator[Answer]]:
        """An export takes the names of its outputs from the model that it was made from."""

        def named(stream: Iterator[Answer], other: Answerer) -> Iterator[Answer]:
            for answer in stream:
                self.model.output_names = self.model.output_names or list(other.first or ())
                yield answer

        exported = self.model.target.backend != "torch" and not self.subject.onnx_file
        return [
            named(stream, other) if exported and other.model is self.subject else stream
            for stream, other in zip(streams, self.others, strict=True)
        ]


def _plain_target(subject: Subject, target: Target) -> Target:
    """At the model's batch if it can take that, and otherwise at its own."""
    batches = [x.batch for x in subject.settled.values() if isinstance(x, Settled)]
    batch = target.batch if target.batch in batches else batches[0]
    return original_target(subject, target.model_copy(update={"batch": batch}))
