"""The samples that a model has: those of `--data`, those of `--input`, or made-up ones."""

from effprobe.data.dataset import DatasetSamples
from effprobe.data.generated import Generated, Given, are_real
from effprobe.data.samples import Samples
from effprobe.models.base import Model


def samples_of(model: Model, batch: int, seed: int) -> Samples:
    if model.dataset:
        return DatasetSamples(model.dataset, batch)
    inputs = model.inputs(batch)
    return Given(inputs, batch, seed) if are_real(inputs) else Generated(inputs, batch, seed)
