"""Works out what each output is, from its name, type, shape and values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from effprobe.backends.base import Outputs
from effprobe.checks.criteria import EVERY_OUTPUT, OutputKind
from effprobe.checks.detections import Layout, joint_layout, separate_layout
from effprobe.data.label_forms import LabelForm
from effprobe.errors import UsageError
from effprobe.options import suggestion

_SCORES = re.compile(r"logit|prob|score|class|softmax|chance", re.IGNORECASE)
_PIXEL_SCORES = re.compile(r"logit|seg", re.IGNORECASE)
_EMBEDDING = re.compile(r"embed|hidden|pool|feature", re.IGNORECASE)
_CACHE = re.compile(r"present|past|cache", re.IGNORECASE)
# Between the classes of a tagger and the vocabulary of a language model. Of one row of scores,
# more than ImageNet's 21,843 classes.
_MIN_VOCABULARY, _MIN_VOCABULARY_IN_ONE_ROW = 5000, 25_000
# Embeddings are mostly 128, 384, 768 or the like wide, and sets of classes seldom are.
_MIN_EMBEDDING, _EMBEDDING_STEP = 128, 64
# For an output with as many values as a label.
_KIND_BY_LABELS: dict[object, OutputKind] = {
    "one-hot": "classes",
    "multi-hot": "multilabel",
    "numbers": "tensor",
}


@dataclass(frozen=True)
class Reading:
    kind: OutputKind
    guessed: bool = False
    """Nothing but its shape speaks for it."""
    stated: bool = False
    """The user said so."""
    layout: Layout | None = None


def read_outputs(
    outputs: Outputs,
    other_names: Mapping[str, str],
    stated: Mapping[str, OutputKind],
    labels: LabelForm | None,
) -> dict[str, Reading]:
    """From one sample. `other_names` are what the other model calls the outputs."""

    def stated_for(name: str) -> OutputKind | None:
        return stated.get(name) or stated.get(other_names.get(name, name))

    named = {other_names.get(name, name): name for name in outputs}
    layout = separate_layout(outputs) or _renamed(outputs, named)
    readings = {}
    for name, values in outputs.items():
        kind = stated_for(name) or stated.get(EVERY_OUTPUT)
        if layout and name in layout.outputs and kind in (None, "detections"):
            readings[name] = Reading("detections", layout=layout)
        elif values.dtype.kind != "f":
            readings[name] = Reading("ignore" if kind == "ignore" else "tensor")
        elif kind in (None, "detections") and (
            own := joint_layout(name, values, insist=bool(kind))
        ):
            readings[name] = Reading("detections", layout=own)
        elif kind == "detections":
            raise UsageError(
                f"The output {name} holds no boxes that effprobe can read. Score it with --metric."
            )
        elif kind:
            readings[name] = Reading(kind, stated=True)
        else:
            readings[name] = _guess(f"{name} {other_names.get(name, '')}", values, labels)
    return readings


def require_known(stated: Mapping[str, OutputKind], names: list[str]) -> None:
    for name in stated.keys() - {EVERY_OUTPUT, *names}:
        raise UsageError(
            f"--output-kind: there is no output called {name}. "
            f"There are {', '.join(names[:10])}.{suggestion(name, names)}"
        )


def is_cache(name: str) -> bool:
    return bool(_CACHE.search(name))


def _renamed(outputs: Outputs, named: Mapping[str, str]) -> Layout | None:
    """A layout that only the other model's names show."""
    found = separate_layout({theirs: outputs[ours] for theirs, ours in named.items()})
    if found is None:
        return None
    return Layout(
        tuple(named[name] for name in found.outputs),
        lambda each: found.read({name: each[named[name]] for name in found.outputs}),
    )


def _guess(names: str, values: NDArray[Any], labels: LabelForm | None) -> Reading:
    if is_cache(names):
        return Reading("tensor")
    form = labels.kind if labels else None
    if values.size == 1:  # it could as well be a score to rank by
        return Reading("classes", guessed=True) if form == "binary" else Reading("tensor")
    if labels and labels.size == values.size and form in _KIND_BY_LABELS:
        return Reading(_KIND_BY_LABELS[form])
    if values.ndim == 3 and _PIXEL_SCORES.search(names):
        return Reading("classes")
    if values.ndim > 2 or not values.size:
        return Reading("tensor")
    width = values.shape[-1]
    if _EMBEDDING.search(names):
        return Reading("embedding")
    known = bool(_SCORES.search(names)) or _are_probabilities(values)
    if width >= (_MIN_VOCABULARY if values.ndim == 2 else _MIN_VOCABULARY_IN_ONE_ROW):
        # Without a name, it could as well be a waveform.
        has_tokens = values.ndim == 2 and len(values) > 2
        return Reading("language", not known) if known or has_tokens else Reading("tensor")
    if known:
        return Reading("classes")
    if np.allclose(np.linalg.norm(values, axis=-1), 1, atol=1e-2):
        return Reading("embedding")
    if width >= _MIN_EMBEDDING and width % _EMBEDDING_STEP == 0:
        return Reading("embedding", guessed=True)
    if width == 1:
        return Reading("tensor")
    return Reading("classes", guessed=form not in ("binary", "classes"))


def _are_probabilities(values: NDArray[Any]) -> bool:
    """Or their logarithms."""
    chances = values if values.min() >= 0 else np.exp(values.clip(max=1))
    return bool(np.allclose(chances.sum(axis=-1), 1, atol=1e-2))
