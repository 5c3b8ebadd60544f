"""If, Loop and Scan. Only what runs is counted, as often as it runs."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from effprobe.cost.onnx.steps import Step
from effprobe.cost.onnx.values import Origin, Value
from effprobe.errors import UsageError

MOST_ITERATIONS = 20_000


Call = Callable[[str, Sequence[Value]], list[Value]]
"""Walks the graph that an attribute of the node holds."""
Decide = Callable[[Value], Any]
"""Gives the number in a value, on which what runs next depends."""


def _if(step: Step, inputs: list[Value | None], call: Call, decide: Decide) -> list[Value]:
    assert inputs[0] is not None
    return call("then_branch" if decide(inputs[0]) else "else_branch", [])


def _loop(step: Step, inputs: list[Value | None], call: Call, decide: Decide) -> list[Value]:
    limit, condition, *rest = [*inputs, None][: max(len(inputs), 2)]
    carried = [each for each in rest if each]
    trips = range(decide(limit)) if limit else itertools.count()
    going = condition or Value.holding(np.array(True), static=True)
    gathered: list[list[Value]] = [[] for _ in step.node.output[len(carried) :]]
    for trip in trips:
        if not decide(going):
            break
        _require_an_end(step, trip + 1)
        number = Value.holding(np.array(trip, np.int64), static=True)
        going, *results = call("body", [number, going, *carried])
        carried = results[: len(carried)]
        for parts, part in zip(gathered, results[len(carried) :], strict=False):
            parts.append(part)
    return [*carried, *(_stacked(parts, 0) for parts in gathered)]


def _scan(step: Step, inputs: list[Value | None], call: Call, decide: Decide) -> list[Value]:
    def setting(name: str, position: int) -> int:
        return int(step.attributes.get(name, [0] * (position + 1))[position])

    given = [each for each in inputs if each]
    states = len(given) - step.attributes["num_scan_inputs"]
    carried, sequences = given[:states], given[states:]
    length = sequences[0].sizes[setting("scan_input_axes", 0)]
    _require_an_end(step, length)
    gathered: list[list[Value]] = [[] for _ in step.node.output[states:]]
    for trip in range(length):
        elements = [
            _element(
                x,
                setting("scan_input_axes", n),
                ~trip if setting("scan_input_directions", n) else trip,
            )
            for n, x in enumerate(sequences)
        ]
        results = call("body", [*carried, *elements])
        carried = results[:states]
        for parts, part in zip(gathered, results[states:], strict=False):
            parts.append(part)
    return carried + [
        _stacked(
            parts[:: -1 if setting("scan_output_directions", n) else 1],
            setting("scan_output_axes", n),
        )
        for n, parts in enumerate(gathered)
    ]


def _require_an_end(step: Step, iterations: int) -> None:
    if iterations > MOST_ITERATIONS:
        raise UsageError(
            f"The {step.op} {step.node.name} runs over {MOST_ITERATIONS:,} times, which is the "
            "limit. Give a shorter input, or real values in an .npz file."
        )


def _derived(value: Value, parts: Sequence[Value], compute: Callable[[], Any]) -> Value:
    value.static = all(part.static for part in parts)
    value.origin = Origin(lambda: [np.asarray(compute())], parts, [value])
    return value


def _element(whole: Value, axis: int, index: int) -> Value:
    shape = tuple(n for i, n in enumerate(whole.sizes) if i != axis % len(whole.sizes))
    element = Value(whole.dtype, shape, sources=whole.sources, life=whole.life)
    return _derived(element, [whole], lambda: whole.data.take(index, axis))


def _stacked(parts: list[Value], axis: int) -> Value:
    if not parts or parts[0].shape is None:
        return Value()
    shape = list(parts[0].shape)
    shape.insert(axis % (len(shape) + 1), len(parts))
    whole = Value(parts[0].dtype, tuple(shape))
    return _derived(whole, parts, lambda: np.stack([part.data for part in parts], axis))


CONTROL_FLOW = {"If": _if, "Loop": _loop, "Scan": _scan}
