"""Writes down what one ONNX node costs, once the shapes around it are known."""

from math import prod

from effprobe.cost import custom, formulas
from effprobe.cost.formulas import ELEMENT_KINDS, Work
from effprobe.cost.onnx import classical, kinds
from effprobe.cost.onnx.products import (
    EXPERT_LAYERS,
    PACKED_WEIGHTS,
    PRODUCTS,
    Node,
    expert_numbers,
)
from effprobe.cost.onnx.steps import Step
from effprobe.cost.onnx.values import Value
from effprobe.cost.tally import Tally
from effprobe.models.onnx_proto import CODES
from effprobe.results.counts import ConvShape

_INDEX_TYPES = (CODES["int64"], CODES["bool"], CODES["string"])
# More than any list of axes or sizes holds.
_LONGEST_SETTING = 16


class Costing:
    def __init__(self) -> None:
        self.tally = Tally()
        self.convs: dict[int, ConvShape] = {}
        """By the number of the operator."""
        self._counted: set[Value] = set()

    def add(self, step: Step, inputs: list[Value | None], outputs: list[Value]) -> None:
        given = [each for each in inputs if each]
        if all(each.static for each in outputs):
            self._pass_sources_on(step, inputs, outputs)
            if step.op in kinds.KINDS and step.op not in custom.FORMULAS:
                return  # a runtime does this once, when it loads the model
        elif step.op in kinds.VIEWS or _casts_to_itself(step, given, outputs):
            outputs[0].life = given[0].life
            return
        tally = self.tally
        for output in outputs:
            output.life = None if output.static else tally.allocate(output.nbytes)
        activation_bytes, weight_bytes = sum(each.nbytes for each in outputs), 0
        for slot, value in enumerate(inputs):
            if value is None or _is_a_setting(value):
                continue
            selected = slot in kinds.SELECTING.get(step.op, ())
            size = value.bytes_of(outputs[0].size) if selected else value.nbytes
            if step.op in EXPERT_LAYERS and slot > 1 and value.shape:
                size = size * _experts_read(step, given[0], value.shape[0]) // value.shape[0]
            if value.static:
                weight_bytes += size
            else:
                activation_bytes += size
            if value.life:
                tally.keep(value.life)
        kind, madds, element_ops, conv = self._work(step, inputs, outputs)
        if conv:
            self.convs[len(tally.rows)] = conv
        params = self._new_params(step, inputs)
        if stored := classical.stored_numbers(step.op, step.attributes):
            params += stored
            weight_bytes += 4 * stored
        row = (step.node.op_type, kind, params, madds, element_ops, activation_bytes, weight_bytes)
        tally.rows.append((step.module, *row))

    def add_idle(self, step: Step, inputs: list[Value | None]) -> Value:
        """A node that never runs has only parameters. Returns what stands for its outputs."""
        output = Value(static=all(each.static for each in inputs if each))
        if output.static and step.op in kinds.KINDS:
            output.sources = tuple(x for value in _learned(step, inputs) for x in value.sources)
        elif params := self._new_params(step, inputs):
            self.tally.add_unused(step.module, params)
        return output

    def _work(self, step: Step, inputs: list[Value | None], outputs: list[Value]) -> Work:
        given = [each for each in inputs if each]
        if all(each.known for each in given):
            if step.op in custom.FORMULAS:
                taken, made = ([x and x.shape for x in side] for side in (inputs, outputs))
                return custom.apply_formula(step.op, custom.Call(taken, made, step.attributes))
            if step.op in classical.FORMULAS:
                return classical.FORMULAS[step.op](Node(inputs, (), step.attributes))
            if step.op in PRODUCTS and outputs[0].known:
                return PRODUCTS[step.op].work(Node(inputs, outputs[0].sizes, step.attributes))
            if not all(each.known for each in outputs):
                self.tally.uncounted.add(step.op)
        kind = kinds.KINDS.get(step.op)
        if kind is None:
            self.tally.uncounted.add(step.op)
        touched = outputs if step.op in kinds.SELECTING else given + outputs
        return Work(
            kind or "other", 0, max(x.size for x in touched) if kind in ELEMENT_KINDS else 0
        )

    def _new_params(self, step: Step, inputs: list[Value | None]) -> int:
        layer = _is_a_layer(step)
        params = 0
        for value in _learned(step, inputs):
            for source in value.sources:
                if source in self._counted or not (
                    layer or (source.size > 1 and not source.filled)
                ):
                    continue
                self._counted.add(source)
                if step.op in PACKED_WEIGHTS and value is inputs[1]:
                    params += step.attributes["K"] * step.attributes["N"]
                elif step.op in EXPERT_LAYERS:
                    params += expert_numbers(source, step.attributes)
                else:
                    params += source.size
        return params

    @staticmethod
    def _pass_sources_on(step: Step, inputs: list[Value | None], outputs: list[Value]) -> None:
        first = inputs[0] if inputs else None
        if step.op == "ConstantOfShape" and first and not (first.origin and first.origin.inputs):
            outputs[0].filled, outputs[0].sources = True, (outputs[0],)
            return
        sources = dict.fromkeys(x for value in _learned(step, inputs) for x in value.sources)
        for output in outputs:
            output.sources = tuple(sources)
        if first and step.op in kinds.DEQUANTIZING:  # a runtime reads such a weight as it is stored
            outputs[0].stored_bits = first.bytes_of(8)


def may_be_a_parameter(value: Value) -> bool:
    return bool(value.shape) and value.dtype not in _INDEX_TYPES


def _experts_read(step: Step, tokens: Value, experts: int) -> int:
    choices = prod((tokens.shape or ())[:-1]) * step.attributes.get("k", 1)
    return formulas.experts_read(choices, experts)


def _learned(step: Step, inputs: list[Value | None]) -> list[Value]:
    slots = PRODUCTS[step.op].learned if step.op in PRODUCTS else kinds.LEARNED.get(step.op)
    return [x for slot, x in enumerate(inputs) if x and (slots is None or slot in slots)]


def _is_a_layer(step: Step) -> bool:
    return step.op in PRODUCTS or step.op == "PRelu" or kinds.KINDS.get(step.op) == "normalisation"


def _is_a_setting(value: Value) -> bool:
    """Scalars and lists of axes, which torch passes as plain numbers."""
    listed = value.dtype == CODES["int64"] and value.size <= _LONGEST_SETTING
    return value.static and (value.shape == () or listed)


def _casts_to_itself(step: Step, inputs: list[Value], outputs: list[Value]) -> bool:
    return step.op in ("Cast", "CastLike") and inputs[0].dtype == outputs[0].dtype
