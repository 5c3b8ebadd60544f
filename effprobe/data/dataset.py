"""The samples of `--data`, as one model takes them.

A seeded choice of them is preprocessed once and kept on disk, for timing. The checks on answers
stream through all of them, so memory does not grow with their number.
"""

import functools
import math
import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.data.fitting import Signature
from effprobe.data.label_forms import LabelForm, form_of
from effprobe.data.preprocessing import AS_IT_IS, PADDING_MASK, Preprocessor, preprocessor
from effprobe.data.raw import Kind, RawSamples
from effprobe.data.readers import read_samples
from effprobe.data.samples import Arrays, Batch, Sample, mask_in
from effprobe.errors import EffprobeError, UsageError, described
from effprobe.models.inputs import Input
from effprobe.models.reference import OnnxModel, TorchModel
from effprobe.results.privacy import anonymous

_MAX_TIMED: dict[Kind, int] = {"text": 512, "arrays": 512, "images": 128, "audio": 128}
_MAX_TIMED_ARRAY_BYTES = 2**28
# With its batch axis. A row of an archive has none yet.
_USUAL_RANK: dict[Kind, int | None] = {"text": 2, "arrays": None, "images": 4, "audio": 2}


@dataclass(frozen=True)
class DataSource:
    """What the user asked for."""

    path: Path
    preprocess: str | None = None
    trust: bool = False
    lenders: tuple[TorchModel | OnnxModel, ...] = ()
    """The models of the run. One with no preprocessing takes the first that another has."""


@dataclass(frozen=True)
class Dataset:
    """It goes to every worker, so it holds no sample."""

    source: DataSource
    signature: Signature
    preprocess: str | None
    folder: Path
    kind: Kind
    count: int
    labels: LabelForm | None
    timed: Mapping[int, int]
    """The raw size of each sample that is kept for timing, by its index, in a shuffled order."""
    classes: Mapping[str, int] = field(default_factory=dict)
    label_names: Sequence[str] = ()
    varying: Sequence[tuple[int, ...]] = ()
    """For each input, the axes whose size differs between samples."""
    batchable: bool = True
    """Otherwise a sample is a whole call."""


@dataclass(frozen=True)
class _Prepared:
    inputs: list[Input]
    mask: NDArray[np.bool_] | None


def prepare_dataset(
    source: DataSource, signature: Signature, own: str | None, folder: Path, seed: int
) -> Dataset:
    """`own` is the model's preprocessing, if it has any."""
    raw = read_samples(source.path, None if source.preprocess else signature)
    preprocess = source.preprocess or (None if raw.kind == "arrays" else own)
    if raw.kind == "text" and not source.preprocess and signature.takes_text:
        preprocess = AS_IT_IS
    if not preprocess and raw.kind != "arrays":
        raise UsageError(
            f"{source.path} holds {raw.kind}, and the model brings no way to preprocess that. "
            "Add --preprocess hf:NAME, timm:NAME, a folder or file.py:function."
        )
    most = _MAX_TIMED[raw.kind]
    if raw.kind == "arrays":
        most = min(most, max(int(_MAX_TIMED_ARRAY_BYTES / (fmean(raw.sizes) or 1)), 2))
    chosen = random.Random(seed).sample(range(len(raw)), min(len(raw), most))
    timed = {index: raw.sizes[index] for index in chosen}
    labels = form_of([*map(raw.label, sorted(chosen))], raw.label_names) if raw.label else None
    dataset = Dataset(source, signature, preprocess, folder, raw.kind, len(raw), labels, timed)
    samples = DatasetSamples(dataset, 1, raw)
    folder.mkdir(parents=True)
    shapes = []
    for index in sorted(chosen):
        prepared = samples.prepared(index)
        (folder / str(index)).write_bytes(pickle.dumps(prepared))
        shapes.append([each.sizes for each in prepared.inputs])
        if [*map(len, shapes[-1])] != [*map(len, shapes[0])]:
            raise UsageError(f"{samples.place(index)} has other inputs or axes than the others.")
    first = shapes[0][0]
    has_batch_axis = not signature.stated or signature.has_batch_axis(signature.stated[0])
    return replace(
        dataset,
        classes=samples.preprocessor.classes,
        label_names=raw.label_names,
        varying=[_varying_axes(own) for own in zip(*shapes, strict=True)],
        batchable=has_batch_axis and first[:1] == (1,) and all(x[0][0] == 1 for x in shapes),
    )


class DatasetSamples:
    real = True

    def __init__(self, dataset: Dataset, batch: int, raw: RawSamples | None = None) -> None:
        self._dataset = dataset
        self._rows = batch if dataset.batchable else 1
        self._raw = raw
        order = list(dataset.timed)
        groups = [_filled(order, start, self._rows) for start in range(0, len(order), self._rows)]
        if len(groups) == 1 and len(order) > 1:
            groups.append(_filled(order, 1, self._rows))
        self._groups = sorted(groups, key=lambda group: max(dataset.timed[x] for x in group))

    @property
    def raw(self) -> RawSamples:
        if self._raw is None:
            source, signature = self._dataset.source, self._dataset.signature
            self._raw = read_samples(source.path, None if source.preprocess else signature)
        return self._raw

    @functools.cached_property
    def preprocessor(self) -> Preprocessor:
        dataset = self._dataset
        if dataset.preprocess is None:
            return Preprocessor(lambda arrays: arrays)
        trust = dataset.source.trust
        return preprocessor(dataset.preprocess, dataset.kind, dataset.signature, trust=trust)

    def __len__(self) -> int:
        return math.ceil(self._dataset.count / self._rows)

    def batches(self) -> Iterator[Batch]:
        everything = range(self._dataset.count)
        for start in everything[:: self._rows]:
            yield self.batch_of(everything[start : start + self._rows])

    def batch_of(self, indices: Sequence[int]) -> Batch:
        raw, prepared = self.raw, [self.prepared(index) for index in indices]
        inputs = self._joined([prepared[row % len(indices)] for row in range(self._rows)])
        samples = [
            Sample(anonymous(raw.name(n)), n, raw.label and raw.label(n), _mask(each, inputs))
            for n, each in zip(indices, prepared, strict=True)
        ]
        return Batch([each.values for each in inputs], self._rows, samples)

    def for_call(self, position: int) -> Arrays:
        return [x.values for x in self._inputs(int(_quantile(position) * len(self._groups)))]

    def largest(self) -> Arrays:
        return [x.values for x in self._inputs(-1)]

    def typical(self) -> list[Input]:
        """The batch of median size, which counts and exports rest on."""
        return self._inputs(len(self._groups) // 2)

    def place(self, index: int) -> str:
        return f"{self._dataset.source.path}, {self.raw.name(index)}"

    def prepared(self, index: int) -> _Prepared:
        kept = self._dataset.folder / str(index)
        if index in self._dataset.timed and kept.exists():
            found: _Prepared = pickle.loads(kept.read_bytes())
            return found
        apply, place, sample = self.preprocessor.apply, self.place(index), self.raw.read(index)
        try:
            offered = {name: np.asarray(values) for name, values in apply(sample).items()}
        except EffprobeError:
            raise
        except Exception as error:
            raise UsageError(f"{place}: preprocessing it raised {described(error)}") from None
        hidden = offered.pop(PADDING_MASK, None)
        masks = mask_in([Input(name) for name in offered], list(offered.values()))
        masks = masks if hidden is None else hidden.astype(bool)
        mask = None if masks is None else masks[0]
        rank = _USUAL_RANK[self._dataset.kind]
        inputs = self._dataset.signature.fitted(offered, mask, place, rank)
        if mask is None and (masks := mask_in(inputs, [x.values for x in inputs])) is not None:
            mask = masks[0]
        return _Prepared(inputs, mask)

    def _inputs(self, group: int) -> list[Input]:
        return self._joined([self.prepared(index) for index in self._groups[group]])

    def _joined(self, samples: Sequence[_Prepared]) -> list[Input]:
        """Shorter samples are padded at their ends."""
        if len(samples) == 1:
            return samples[0].inputs
        signature, joined = self._dataset.signature, []
        for place, parts in enumerate(zip(*(each.inputs for each in samples), strict=True)):
            stated = signature.stated[place] if place < len(signature.stated) else Input()
            if not signature.has_batch_axis(stated) or parts[0].sizes[:1] != (1,):
                joined.append(parts[0])
                continue
            longest = np.max([part.sizes for part in parts], axis=0)
            filler = "padding_mask" in (parts[0].name or "").lower()
            values = np.concatenate([_padded(part.values, longest, filler) for part in parts])
            joined.append(replace(parts[0], shape=values.shape, values=values))
        return joined


def _quantile(position: int) -> float:
    """Van der Corput's sequence in base 3.

    Three calls in a row get a short, a typical and a long sample, nine get one from each ninth, and
    so on. So the median of a few calls is near that of all the samples.
    """
    quantile, step = 0.0, 1.0
    while position:
        position, digit = divmod(position, 3)
        step /= 3
        quantile += digit * step
    return quantile


def _filled(order: Sequence[int], start: int, size: int) -> list[int]:
    return [order[(start + row) % len(order)] for row in range(size)]


def _padded(values: NDArray[Any], shape: Sequence[int], filler: bool = False) -> NDArray[Any]:
    gaps = [(0, size - own) for size, own in zip(shape, values.shape, strict=True)]
    return np.pad(values, gaps, constant_values=filler)


def _mask(sample: _Prepared, batch: Sequence[Input]) -> NDArray[np.bool_] | None:
    """With the padding that its batch has added."""
    own, padded = sample.inputs[0].sizes, batch[0].sizes
    if own[1:2] == padded[1:2]:
        return sample.mask
    return _padded(np.ones(own[1], bool) if sample.mask is None else sample.mask, padded[1:2])


def _varying_axes(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len({*sizes}) > 1)
