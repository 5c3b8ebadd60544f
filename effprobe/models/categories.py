"""The values that a classical pipeline knows for an input, so that made-up ones are valid."""

import random
from collections.abc import Iterator
from typing import Any

from effprobe.models.inputs import Input
from effprobe.models.onnx_proto import messages

_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "pool_strings")
# They hand a column on with its values as they are, or as words.
_PASSING = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "Gather", "Slice"),
    *("ArrayFeatureExtractor", "StringNormalizer", "Tokenizer"),
}
_MAX_CATEGORIES = 1000
_SENTENCES, _WORDS_IN_A_SENTENCE = 100, 12


def categories_of(spec: Input, graph: "messages.GraphProto") -> tuple[tuple[Any, ...], ...]:
    """Those of each encoder that the input reaches, which is one for each of its columns."""
    return tuple(_lists(spec, graph)) if spec.is_text or spec.integral else ()


def _lists(spec: Input, graph: "messages.GraphProto") -> Iterator[tuple[Any, ...]]:
    reached = {spec.name}
    for node in graph.node:
        if not node.input or node.input[0] not in reached:
            continue
        if node.op_type in _PASSING:
            reached.update(node.output)
        for each in (x for x in node.attribute if x.name in _LISTS):
            if spec.is_text and each.strings:
                words = tuple(x.decode(errors="replace") for x in each.strings[:_MAX_CATEGORIES])
                yield _sentences(words) if each.name == "pool_strings" else words
            elif spec.integral and each.ints:
                yield tuple(each.ints[:_MAX_CATEGORIES])


def _sentences(words: tuple[str, ...]) -> tuple[str, ...]:
    """With capitals and punctuation, which a pipeline has to deal with."""
    rng = random.Random(0)
    drawn = (" ".join(rng.choices(words, k=_WORDS_IN_A_SENTENCE)) for _ in range(_SENTENCES))
    return tuple(f"{each.capitalize()}." for each in drawn)
