"""Finds the outputs of one ordinary node: by inference if it can, and by running it if not."""

import functools
from typing import Any

from effprobe.cost.onnx import kinds
from effprobe.cost.onnx.runtime import Runtime, misfit
from effprobe.cost.onnx.steps import Step
from effprobe.cost.onnx.values import Origin, Unknowable, Value, contents
from effprobe.cost.tally import Tally
from effprobe.models.inputs import Input
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.onnx_proto import CODES, messages

# The longest integer inputs that may set a shape. Quantized biases are int32 too.
_LONGEST_SIZES = {CODES["int64"]: 1024, CODES["int32"]: 8}


class Nodes:
    def __init__(self, file: OnnxFile, inputs: list[Input], tally: Tally) -> None:
        functions = file.model.functions
        opsets = [*file.model.opset_import, *(x for each in functions for x in each.opset_import)]
        self._runtime = Runtime(opsets)
        self._tally = tally
        self._graphs: list[messages.GraphProto] = []
        self._declared: dict[str, Any] = {}
        self._symbols = {
            symbol: size
            for stated, settled in zip(file.inputs, inputs, strict=True)
            for symbol, size in zip(stated.shape or (), settled.sizes, strict=False)
        }

    def outputs(self, step: Step, inputs: list[Value | None]) -> list[Value]:
        """Those that have a name. What neither way finds is as the file declares it, or unknown."""
        given = [each for each in inputs if each]
        try:
            if not all(each.known for each in given):
                raise Unknowable
            for value in given:
                if value.static and _may_set_a_shape(step, value):
                    contents(value)
            static = all(each.static for each in given) and step.op not in kinds.RANDOM
            outputs = [Value(*found, static) for found in self._runtime.infer(step, inputs)]
            origin = Origin(functools.partial(self._runtime.run, step, inputs), inputs, outputs)
            for output in outputs:
                output.origin = origin
            if not all(each.known for each in outputs):
                contents(outputs[0])
            deciding = inputs[kinds.SHAPING_FROM.get(step.op, len(inputs)) :]
            self._tally.depends_on_values |= any(x and not x.static for x in deciding)
        except Unknowable:
            return [self.declared(name) for name in step.node.output if name]
        _check(step, inputs, outputs)
        return outputs

    def declare(self, graph: "messages.GraphProto") -> None:
        self._graphs.append(graph)

    def declared(self, name: str) -> Value:
        while self._graphs:
            graph = self._graphs.pop()
            self._declared |= {
                x.name: x.type.tensor_type for x in (*graph.value_info, *graph.output)
            }
        tensor = self._declared.get(name)
        if tensor is None or not tensor.HasField("shape"):
            return Value()
        sizes = [dim.dim_value or self._symbols.get(dim.dim_param, 0) for dim in tensor.shape.dim]
        return Value(tensor.elem_type, tuple(sizes)) if min(sizes, default=1) > 0 else Value()


def _may_set_a_shape(step: Step, value: Value) -> bool:
    if step.op in kinds.SIZED_BY_FLOATS:
        return value.size <= 16
    return value.size <= _LONGEST_SIZES.get(value.dtype, -1) and (
        kinds.KINDS.get(step.op) != "element-wise"
    )


def _check(step: Step, inputs: list[Value | None], outputs: list[Value]) -> None:
    """What inference lets through, and a run would not."""
    first, out = inputs[0] if inputs else None, outputs[0]
    if first is None or first.shape is None or out.shape is None:
        return
    if min(out.shape, default=0) < 0 or ("Conv" in step.op and first.size and not out.size):
        raise misfit(step, inputs, "the input is too small.")
    if step.op == "Reshape" and first.size != out.size:
        raise misfit(step, inputs[:1], f"it cannot become {list(out.shape)}.")
    if step.op in ("Conv", "ConvInteger") and inputs[1]:
        channels = inputs[1].sizes[1] * step.attributes.get("group", 1)
        if first.shape[1] != channels:
            raise misfit(step, inputs[:1], f"it takes {channels} channels.")
