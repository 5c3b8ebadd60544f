"""`effprobe.count`: the parameters, FLOPs and memory access of any model."""

import math
from dataclasses import replace
from os import PathLike

from effprobe.cost.tally import Tally
from effprobe.errors import UsageError
from effprobe.models.inputs import Input, given_inputs
from effprobe.models.memory import require_memory
from effprobe.models.reference import OnnxModel, TorchModel, resolve
from effprobe.models.settling import Settled, settle
from effprobe.options import MAX_SEED, whole_number
from effprobe.report.count import FILE_NAMES, Count
from effprobe.report.folder import OutputFolder

_MOST_BATCH = 2**31


def count(
    model: object,
    inputs: object = None,
    *,
    batch: int | None = None,
    classes: int | None = None,
    weights: str | PathLike[str] | None = None,
    trust: bool = False,
    fvcore: bool = False,
    seed: int = 0,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Count:
    """Count one call of a model, which is left as it was.

    `model` is a `torch.nn.Module`, or any MODEL of the command line. `inputs` are tensors or arrays
    (one, a tuple, or a dict of keywords), a shape, or text as `--input` takes it.
    """
    seed = whole_number("--seed", seed, 0, MAX_SEED)
    if batch is not None:
        batch = whole_number("--batch", batch, 1, _MOST_BATCH)
    source = resolve(model, weights=weights, classes=classes, trust=trust)
    folder = None
    if out is not None:
        folder = OutputFolder(
            out, FILE_NAMES, overwrite=overwrite, reads=[model, weights]
        ).claimed()
    if isinstance(source, OnnxModel):
        if fvcore:
            raise UsageError("fvcore counts PyTorch models only. Leave --fvcore out.")
        result = _count_onnx(source, given_inputs(inputs), batch, seed)
    else:
        result = _count_torch(source, inputs, batch, seed, fvcore=fvcore)
    if folder:
        result._save_in(folder)
    return result


def _count_onnx(source: OnnxModel, given: list[Input], batch: int | None, seed: int) -> Count:
    from effprobe.cost.onnx import counter
    from effprobe.models.onnx_file import OnnxFile

    file = OnnxFile.read(source.path)
    settled = settle(file.inputs, given, batch)
    return _result(source.name, "onnx", settled, counter.count(file, settled.inputs, seed))


def _count_torch(
    source: TorchModel, inputs: object, batch: int | None, seed: int, *, fvcore: bool
) -> Count:
    from effprobe.cost.pytorch import counter

    def attempt(*, blank: bool) -> Count:
        network, settled = source.build(seed, blank=blank).fed(inputs, batch)
        try:
            tally = counter.count(network, settled.inputs, seed)
        except counter.NeedsWeights:
            if not (blank and source.can_be_blank):
                raise
            size = sum(parameter.nbytes for parameter in network.module.parameters())
            require_memory(size, "Shapes alone do not settle this count, and the model", "")
            return attempt(blank=False)
        result = _result(source.name, "torch", settled, tally)
        if not fvcore:
            return result
        from effprobe.cost.pytorch.fvcore import beside_fvcore

        return replace(
            result, fvcore=beside_fvcore(network, settled.inputs, seed, result.operators)
        )

    return attempt(blank=not fvcore)


def _deciding_values(settled: Settled, tally: Tally) -> list[str]:
    """A made-up number or flag may be what chose a branch."""
    made_up = [x for x in settled.inputs if x.values is None and not (x.role or x.is_sample_rate)]
    single = [x for x in made_up if x.integral and x.name and math.prod(x.sizes) == 1]
    return [f"a made-up {each.name}" for each in single] if tally.depends_on_values else []


def _result(name: str, backend: str, settled: Settled, tally: Tally) -> Count:
    return Count(
        model=name,
        backend=backend,
        inputs=[str(each) for each in settled.inputs],
        assumed=[*settled.assumed, *_deciding_values(settled, tally)],
        operators=tally.operators(),
        uncounted=sorted(tally.uncounted),
        depends_on_values=tally.depends_on_values,
    )
