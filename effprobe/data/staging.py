"""Builds a user's model once, to learn what every worker needs: its inputs and its samples."""

import contextlib
import functools
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from effprobe.data.dataset import DatasetSamples, prepare_dataset
from effprobe.data.fitting import Signature
from effprobe.data.generated import is_placeholder
from effprobe.data.preprocessing import PLAIN_PIXELS, folder_beside
from effprobe.errors import UsageError
from effprobe.models.files import FileKind, kind_of
from effprobe.models.inputs import Input, given_inputs, is_description
from effprobe.models.reference import OnnxModel, TorchModel
from effprobe.models.settling import Settled, overlaid, settle, with_batch_named
from effprobe.models.subject import Subject
from effprobe.models.vocabulary import onnx_vocabularies, torch_vocabularies

if TYPE_CHECKING:
    from torch import nn

    from effprobe.models.network import Network

Settle = Callable[[object, int | None], Settled]
"""From the given inputs and a batch to the inputs in full."""

# BatchNorm after global pooling needs several examples.
_CALIBRATION_BATCH = 4


def staged(subject: Subject, batches: list[int | None], seed: int) -> Subject:
    if subject.onnx_file:
        return _staged_file(subject, subject.onnx_file, batches, seed)
    return _staged_module(subject, batches, seed)


def _own_preprocessing(source: TorchModel | OnnxModel) -> str | None:
    """What can be known without building the model."""
    if isinstance(source, OnnxModel):
        return str(folder_beside(source.path) or "") or None
    for file in filter(None, (source.file, source.weights)):
        if file.is_file() and kind_of(file) is FileKind.PICKLE:
            from effprobe.models.checkpoint import Checkpoint

            if Checkpoint.read(file):
                return str(file)
    beside = (folder_beside(file) for file in (source.file, source.weights) if file)
    return source.preprocess or next(map(str, filter(None, beside)), None)


def _staged_file(subject: Subject, path: Path, batches: list[int | None], seed: int) -> Subject:
    from effprobe.models.onnx_file import OnnxFile

    file = OnnxFile.read(path)
    stated = file.inputs

    def at(given: object, batch: int | None) -> Settled:
        return settle(stated, given_inputs(given), batch)

    if subject.data:
        signature = _signature(stated, subject.given, [])
        subject = _with_samples(subject, signature, None, at, batches, seed)
    else:
        subject = replace(subject, settled=_at_each(batches, lambda x: at(subject.given, x)))
    subject = _with_vocabularies(subject, onnx_vocabularies(file))
    return replace(subject, stored_precision=file.precision)


def _staged_module(subject: Subject, batches: list[int | None], seed: int) -> Subject:
    import torch

    from effprobe.models.calibration import measure_statistics
    from effprobe.models.network import parameters_of

    torch.set_num_threads(1)  # models are built side by side, and waiting threads spin
    network = subject.built(seed)
    subject = _with_repeatable_weights(subject, network.module, seed)
    if subject.given is not None and not is_description(subject.given) and subject.data:
        network = network.fed(subject.given, None)[0]

    def at(given: object, batch: int | None) -> Settled:
        return network.fed(given, batch)[1]

    if subject.data:
        parameters = parameters_of(network.module).values()
        optional = [x.name for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
        signature = _signature(network.stated, subject.given, optional)
        own = _preprocessing_of(network.module)
        subject = _with_samples(subject, signature, own, at, batches, seed)
    else:
        subject = replace(subject, settled=_at_each(batches, lambda x: at(subject.given, x)))
    network = network.fed(subject.given, None)[0]
    if inputs := subject.inputs_at_any_batch():
        subject = _with_vocabularies(subject, torch_vocabularies(network, inputs, seed))
    statistics = {}
    if not subject.as_written or getattr(subject.source, "recipe", None):
        with contextlib.suppress(Exception):  # then timing says what is wrong with the input
            several = network.fed(subject.given, _CALIBRATION_BATCH)[1]
            statistics = measure_statistics(network, _without_placeholders(several.inputs), seed)
    precision = _precision_of(network)
    # A library's model is named and not given, so the type of its checkpoint is no one's choice.
    if subject.keeps_precision and not getattr(subject.source, "library", None):
        precision = precision or _half_precision_of(network.module)
    return replace(subject, statistics=statistics, stored_precision=precision)


def _signature(stated: list[Input], given: object, optional: list[str]) -> Signature:
    described = given_inputs(given) if given is None or is_description(given) else []
    inputs = overlaid([with_batch_named(each) for each in stated], described)
    return Signature(inputs, [name for name in optional if name not in {x.name for x in inputs}])


def _with_samples(
    subject: Subject,
    signature: Signature,
    own: str | None,
    at: Settle,
    batches: list[int | None],
    seed: int,
) -> Subject:
    """`own` is the preprocessing that the built model names."""
    assert subject.data
    borrowed = filter(None, map(_own_preprocessing, subject.data.lenders))
    own = _own_preprocessing(subject.source) or own or next(borrowed, None)
    if own is None and getattr(subject.source, "architecture", None) and subject.random_weights:
        own = PLAIN_PIXELS
    source = replace(subject.data, lenders=())  # it goes to every worker
    dataset = prepare_dataset(source, signature, own, _new_path(subject), seed)
    first = next(iter(signature.stated), Input())
    fixed_batch = first.shape[0] if first.fixed and first.shape else None
    usual = fixed_batch if isinstance(fixed_batch, int) and dataset.batchable else 1

    def at_batch(batch: int | None) -> Settled:
        if batch not in (None, 1) and not dataset.batchable:
            raise UsageError("Each sample is a whole call of this model. Leave --batch out.")
        settled = at(DatasetSamples(dataset, batch or usual).typical(), None)
        pairs = zip(settled.inputs, dataset.varying, strict=True)
        inputs = [replace(each, varying=axes) for each, axes in pairs]
        return replace(settled, inputs=inputs, batch=batch or usual)

    is_call = subject.given is not None and not is_description(subject.given)
    given = subject.given if is_call else at_batch(None).inputs
    return replace(
        subject, data=source, dataset=dataset, given=given, settled=_at_each(batches, at_batch)
    )


def _at_each(
    batches: list[int | None], settle_at: Callable[[int | None], Settled]
) -> dict[int | None, Settled | str]:
    settle_at(None)  # what is wrong at every batch is the user's to mend
    found: dict[int | None, Settled | str] = {}
    for batch in batches:
        try:
            found[batch] = settle_at(batch)
        except UsageError as error:
            found[batch] = str(error)
    return found


def _with_vocabularies(subject: Subject, sizes: Mapping[int, int]) -> Subject:
    def informed(settled: Settled | str) -> Settled | str:
        if isinstance(settled, str):
            return settled
        inputs = [
            replace(each, vocabulary=each.vocabulary or sizes.get(place))
            for place, each in enumerate(settled.inputs)
        ]
        return replace(settled, inputs=inputs)

    return replace(subject, settled={batch: informed(x) for batch, x in subject.settled.items()})


def _without_placeholders(inputs: list[Input]) -> list[Input]:
    return [replace(each, values=None) if is_placeholder(each) else each for each in inputs]


def _with_repeatable_weights(subject: Subject, module: "nn.Module", seed: int) -> Subject:
    """A factory may draw its weights, and from a generator that no seed reaches."""
    import torch

    from effprobe.models.identity import torch_weights_digest

    if not getattr(subject.source, "code", None):
        return subject
    digest = functools.partial(torch_weights_digest, every_one=True)
    first = digest(module)
    if digest(subject.built(seed + 1).module) == first:
        return subject
    if digest(subject.built(seed).module) == first:
        return replace(subject, drawn_by_code=True)
    torch.save(module.state_dict(), path := _new_path(subject))
    return replace(subject, drawn_by_code=True, kept_weights=path)


def _new_path(subject: Subject) -> Path:
    return subject.folder / uuid.uuid4().hex


def _preprocessing_of(module: "nn.Module") -> str | None:
    """A module from timm or transformers knows where it came from."""
    settings = getattr(module, "pretrained_cfg", None) or {}
    if "architecture" in settings:
        return "timm:" + ".".join(filter(None, [settings["architecture"], settings.get("tag")]))
    name = getattr(module, "name_or_path", None)
    return f"hf:{name}" if name else None


def _half_precision_of(module: "nn.Module") -> str | None:
    elements: Counter[str] = Counter()
    for weight in module.parameters():
        elements[str(weight.dtype).removeprefix("torch.")] += weight.numel()
    commonest = max(elements, key=elements.__getitem__, default=None)
    return {"float16": "fp16", "bfloat16": "bf16"}.get(commonest or "")


def _precision_of(network: "Network") -> str | None:
    module = network.module
    homes = [type(each).__module__ for each in (*module.modules(), *module.parameters())]
    if any(".quantized." in home or home.startswith("torchao.") for home in homes):
        return "int8"
    graph = str(getattr(module, "inlined_graph", None) or getattr(module, "graph", ""))
    stored = [*module.parameters(), *module.buffers()]
    in_bytes = sum(x.numel() for x in stored if str(x.dtype) in ("torch.int8", "torch.uint8"))
    mostly_bytes = 2 * in_bytes > sum(x.numel() for x in stored) and any(
        x.is_floating_point() for x in stored
    )
    return "int8" if mostly_bytes or "quantized::" in graph or "quantize_per" in graph else None
