"""From the options of a vet to its models: the vetted one, its baseline and its original."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from effprobe.backends.targets import Request
from effprobe.checks.answering import by_name
from effprobe.comparison.entrants import Field, input_sizes
from effprobe.comparison.layout import Seat
from effprobe.errors import CannotRun, UsageError
from effprobe.models import git
from effprobe.models.files import file_named
from effprobe.models.inputs import Input, given_inputs, is_description
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.reference import (
    PRETRAINED,
    OnnxModel,
    TorchModel,
    names_published_weights,
    resolve,
    takes_word,
    weights_word,
)
from effprobe.models.subject import Subject
from effprobe.results.records import Failure
from effprobe.timing.engine import Engine

ROLES = ("baseline", "original")


def cast(
    model: object, asked: Mapping[str, Any], scratch: Path
) -> tuple[Field, dict[str, Subject]]:
    """The subjects by their roles."""
    models = {"model": model} | {role: asked[role] for role in ROLES if asked[role] is not None}
    if any(isinstance(each, list | tuple | Mapping) for each in models.values()):
        raise UsageError("vet takes one model, one baseline and one original.")
    if len(input_sizes(asked["inputs"])) > 1:
        raise UsageError("vet works at one size. Give each --input once.")
    options = {"classes": asked["classes"], "trust": asked["trust"]}
    commits = {role: str(x) for role, x in models.items() if role in ROLES and _is_commit(x)}
    weights = _weights({k: x for k, x in models.items() if k not in commits}, asked["weights"])
    for role, commit in commits.items():
        models[role] = _at_commit(model, weights["model"], commit, scratch / role, options)
    field = Field.of(
        [*models.values()], None, [weights.get(x, "") for x in models], scratch, **options
    )
    pairs = zip(models, field.references, strict=True)
    field = replace(field, references=[commits.get(role, reference) for role, reference in pairs])
    subjects = field.subjects(asked["inputs"], scratch, asked["data"], asked["preprocess"])
    if any(each.onnx_file for each in subjects):
        subjects = [replace(each, as_written=True) for each in subjects]
    return field, dict(zip(models, subjects, strict=True))


def staged_original(
    engine: Engine, original: Subject | None, seat: Seat, request: Request
) -> Subject | None:
    if original is None or seat.settled is None:
        return None
    ours = seat.settled.inputs
    batches: list[int | None] = [*request.batch] or [None]
    if original.data:  # it goes through the samples at its own batch if it takes no other
        batches = [seat.settled.batch, None]
    elif _leaves_inputs_out(original.given, len(ours)):
        original = replace(original, given=_shapes_for(original, ours))
    try:
        (staged,) = engine.stage([original], batches, on_cuda=seat.asked.on_cuda)
    except UsageError as error:
        raise UsageError(f"The original, {original.name}: {error}") from None
    if isinstance(staged, Failure):
        raise CannotRun(f"{original.name} cannot be built. {staged.detail}")
    theirs = staged.inputs_at_any_batch()
    if not original.data and sorted(x.sizes for x in theirs) != sorted(x.sizes for x in ours):
        raise UsageError(f"{original.name} takes other inputs than {seat.subject.name}.")
    return staged


def _leaves_inputs_out(given: object, count: int) -> bool:
    return given is None or (is_description(given) and len(given_inputs(given)) < count)


def _shapes_for(original: Subject, ours: list[Input]) -> list[Input]:
    if original.onnx_file:
        theirs = [each.name for each in OnnxFile.read(original.onnx_file).inputs]
        return [Input(None, x.sizes) for x in by_name(ours, [x.name for x in ours], theirs)]
    # transformers takes its inputs by keyword, and only states the first.
    keyed = getattr(original.source, "library", None) == "transformers"
    return [
        Input(x.name if keyed else None, x.sizes, x.dtype if x.integral else None) for x in ours
    ]


def _weights(models: Mapping[str, object], given: object) -> dict[str, Any]:
    """A file goes to the first PyTorch model, and a word to every model that is named."""
    found = {role: PRETRAINED if names_published_weights(x) else "" for role, x in models.items()}
    if word := weights_word(given):
        takers = [role for role, model in models.items() if takes_word(model, word)]
        return found | dict.fromkeys(takers or ["model"], word)
    if given:
        # An ONNX file has its own, so they are then those of what it was exported from.
        roles = (x for x in ("model", "original", "baseline") if x in models)
        taker = next((x for x in roles if not isinstance(resolve(models[x]), OnnxModel)), "model")
        return found | {taker: given}
    return found


def _is_commit(model: object) -> bool:
    return isinstance(model, str) and model.lower().startswith(git.PREFIX) and not file_named(model)


def _at_commit(
    model: object, weights: Any, commit: str, folder: Path, options: Mapping[str, Any]
) -> TorchModel | OnnxModel:
    """The same MODEL, with its files as they are at that commit."""
    now = resolve(model)
    code, file = getattr(now, "code", None), file_named(model)
    text = os.fspath(model) if isinstance(model, str | os.PathLike) else ""
    if text.startswith("hf:") and Path(text[3:]).is_dir():
        file = Path(text[3:])
    if not (code or file):
        raise UsageError(f"{commit} needs a MODEL that is a file or a factory in the repository.")
    if code and code.home.endswith(".py"):
        file = Path(code.home).expanduser()
    main = file.parent.resolve() / file.name if file else None
    ref = commit[len(git.PREFIX) :].strip()
    checkout = git.Checkout.of(ref, main.parent if main else Path.cwd(), folder)
    checkout.fetch(main.parent if main and not code else checkout.repository)
    if main and not checkout.place_of(main).exists():
        raise UsageError(f"{commit} has no {main.relative_to(checkout.repository)}.")
    if weights and not weights_word(weights):
        own = Path(weights).expanduser().absolute()
        if own.is_relative_to(checkout.repository):
            checkout.fetch(own)
        weights = checkout.place_of(own) if checkout.place_of(own).exists() else own
    if main and not code:
        text = ("hf:" if main.is_dir() else "") + str(checkout.place_of(main))
    then = resolve(text, weights=weights or None, checkout=checkout, **options)
    return replace(then, name=f"{now.name} at {ref}")
