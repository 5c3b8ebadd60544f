"""Counts an ONNX graph by following shapes. A node runs only if a shape depends on it."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from effprobe.cost import custom
from effprobe.cost.onnx.control import CONTROL_FLOW
from effprobe.cost.onnx.costing import Costing, may_be_a_parameter
from effprobe.cost.onnx.nodes import Nodes
from effprobe.cost.onnx.steps import Step, steps_of, with_attributes
from effprobe.cost.onnx.values import Origin, Unknowable, Value, contents
from effprobe.cost.tally import Tally
from effprobe.errors import UsageError
from effprobe.models.inputs import Input, array, sequence_length
from effprobe.models.onnx_file import OnnxFile
from effprobe.models.onnx_proto import TYPES, messages
from effprobe.results.counts import ConvShape, Operator

Scope = ChainMap[str, Value]

MOST_NODES = 1_000_000
MOST_NESTING = 64

# More than any list of sizes holds.
_MAX_SIZES = 64

Listener = Callable[[Step, list[Value | None], list[Value]], None]
"""Hears each ordinary node that runs, with its inputs and outputs."""


def count(file: OnnxFile, inputs: list[Input], seed: int) -> Tally:
    return _Walk(file, inputs, seed).tally()


@dataclass(frozen=True)
class Visit:
    """One node of the main graph, with all that it calls."""

    step: Step
    operators: list[Operator]
    calls_function: bool
    conv: ConvShape | None


def count_by_node(file: OnnxFile, inputs: list[Input], seed: int) -> list[Visit]:
    walk = _Walk(file, inputs, seed)
    operators = walk.tally().operators()
    starts = [0, *(end for _, end in walk.finished)]
    pairs = zip(starts, walk.finished, strict=False)
    functions = {(each.domain, each.name) for each in file.model.functions}
    return [
        Visit(
            step,
            operators[start:end],
            (step.node.domain, step.node.op_type) in functions,
            walk.convs.get(start) if end == start + 1 else None,
        )
        for start, (step, end) in pairs
    ]


def size_nodes_of(file: OnnxFile, inputs: list[Input], seed: int) -> list[tuple[str, str, bool]]:
    """The name and the operator of each node, and whether it only works out sizes.

    A node in a branch that is not taken does no work.
    """
    working: set[tuple[str, ...]] = set()

    def note(step: Step, taken: list[Value | None], made: list[Value]) -> None:
        if not (
            all(map(_holds_sizes, made)) and all(x.static or _holds_sizes(x) for x in taken if x)
        ):
            working.add(tuple(step.node.output))

    _Walk(file, inputs, seed, note).tally()
    return [(x.name, x.op_type, tuple(x.output) not in working) for x in file.nodes()]


def _holds_sizes(value: Value) -> bool:
    is_short = value.shape is not None and value.size <= _MAX_SIZES
    return is_short and (value.static or TYPES[value.dtype].name in ("int32", "int64", "bool"))


@dataclass(frozen=True)
class _Body:
    """A graph or a function, made ready once however often it runs."""

    steps: list[Step]
    constants: dict[str, Value]
    inputs: list[str]
    outputs: list[str]


class _Walk:
    def __init__(
        self, file: OnnxFile, inputs: list[Input], seed: int, listener: Listener | None = None
    ) -> None:
        self._file, self._listener = file, listener
        self._branching: dict[int, tuple[Step, Scope]] = {}
        self._costing = Costing()
        self.convs = self._costing.convs
        self._nodes = Nodes(file, inputs, self._costing.tally)
        self._functions = {(f.domain, f.name, f.overload): f for f in file.model.functions}
        self._bodies: dict[tuple[int, str], _Body] = {}
        self._visited = self._depth = 0
        self.finished: list[tuple[Step, int]] = []
        """Each node of the main graph, and the number of operators by its end."""
        declared = {each.name: each.type.tensor_type.elem_type for each in file.model.graph.input}
        self._inputs = {
            str(each.name): self._input(
                each, declared[str(each.name)], seed + n, sequence_length(inputs)
            )
            for n, each in enumerate(inputs)
        }

    def tally(self) -> Tally:
        body = self._body(self._file.model.graph, "")
        for output in self._run(body, ChainMap(self._inputs)):
            if output.life:
                self._costing.tally.keep(output.life)
        for step, scope in self._branching.values():
            self._add_idle_parameters(step, scope)
        return self._costing.tally

    def _add_idle_parameters(self, step: Step, outer: Scope, depth: int = 0) -> None:
        """Those of a node's branches that never ran, which are the model's all the same."""
        for name, graph in step.attributes.items():
            has_run = (id(step), name) in self._bodies and not depth
            if has_run or not isinstance(graph, messages.GraphProto) or depth > MOST_NESTING:
                continue
            body = self._body(graph, step.module)
            scope = outer.new_child(dict(body.constants))
            for inner in body.steps:
                inputs = [scope.get(x, Value()) if x else None for x in inner.node.input]
                scope.update(
                    dict.fromkeys(inner.node.output, self._costing.add_idle(inner, inputs))
                )
                self._add_idle_parameters(inner, scope, depth + 1)

    def _input(self, spec: Input, dtype: int, seed: int, length: int) -> Value:
        def make() -> list[Any]:
            try:
                return [array(spec, seed, length).astype(object if spec.is_text else spec.dtype)]
            except TypeError:
                raise Unknowable from None

        value = Value(dtype, spec.sizes)
        value.origin, value.life = (
            Origin(make, [], [value]),
            self._costing.tally.allocate(value.nbytes),
        )
        return value

    def _body(self, graph: "messages.GraphProto", module: str) -> _Body:
        constants = {each.name: self._stored(each) for each in graph.initializer}
        for sparse in graph.sparse_initializer:
            constants[sparse.values.name] = Value(sparse.values.data_type, tuple(sparse.dims), True)
        inputs, outputs = ([x.name for x in side] for side in (graph.input, graph.output))
        self._nodes.declare(graph)
        return self._prepared(steps_of(graph.node, module), constants, inputs, outputs)

    def _prepared(
        self, steps: list[Step], constants: dict[str, Value], inputs: list[str], outputs: list[str]
    ) -> _Body:
        constants |= {x.node.output[0]: self._constant(x) for x in steps if x.op == "Constant"}
        return _Body([x for x in steps if x.op != "Constant"], constants, inputs, outputs)

    def _stored(self, tensor: "messages.TensorProto") -> Value:
        def read() -> list[Any]:
            try:
                return [self._file.array(tensor)]
            except TypeError:
                raise Unknowable from None

        value = Value(tensor.data_type, tuple(tensor.dims), static=True)
        value.origin = Origin(read, [], [value])
        value.sources = (value,) if may_be_a_parameter(value) else ()
        return value

    def _constant(self, step: Step) -> Value:
        ((name, given),) = step.attributes.items()
        if name == "value":
            return self._stored(given)
        if name == "sparse_value":
            return Value(given.values.data_type, tuple(given.dims), static=True)
        dtype = np.float32 if "float" in name else np.int64 if "int" in name else object
        return Value.holding(np.array(given, dtype), static=True)

    def _run(
        self, body: _Body, outer: Scope, arguments: Sequence[Value | None] = ()
    ) -> list[Value]:
        self._visited += len(body.steps)
        if self._visited > MOST_NODES or self._depth > MOST_NESTING:
            raise UsageError(
                f"The graph runs over {MOST_NODES:,} nodes or nests over {MOST_NESTING} deep, "
                "which are the limits. Give a shorter input, or count a part of the model."
            )
        self._depth += 1
        own: dict[str, Any] = {
            "": None,
            **body.constants,
            **dict(zip(body.inputs, arguments, strict=False)),
        }
        scope = outer.new_child(own)
        try:
            for step in body.steps:
                inputs = [own[x] if x in own else _find(scope, x) for x in step.node.input]
                names = [name for name in step.node.output if name]
                own.update(zip(names, self._step(step, inputs, scope), strict=False))
                if self._depth == 1:
                    self.finished.append((step, len(self._costing.tally.rows)))
            return [_find(scope, name) for name in body.outputs]
        finally:
            self._depth -= 1

    def _step(self, step: Step, inputs: list[Value | None], scope: Scope) -> list[Value]:
        node = step.node
        function = self._functions and self._functions.get(
            (node.domain, node.op_type, node.overload)
        )
        if function and step.op not in custom.FORMULAS:
            missing = [None] * (len(function.input) - len(inputs))
            results = self._run(self._function(step, function), ChainMap(), inputs + missing)
        elif step.op in CONTROL_FLOW:
            results = self._control(step, inputs, scope)
        elif step.op in ("Shape", "Size") and inputs[0] and inputs[0].shape is not None:
            sizes = inputs[0].sizes[step.attributes.get("start") : step.attributes.get("end")]
            answer = inputs[0].size if step.op == "Size" else sizes
            measured = Value.holding(np.array(answer, np.int64), static=True)
            measured.origin = Origin(list, inputs, [measured])
            return [measured]
        else:
            outputs = self._nodes.outputs(step, inputs)
            if step.op not in ("Shape", "Size"):
                self._costing.add(step, inputs, outputs)
                if self._listener:
                    self._listener(step, inputs, outputs)
            return outputs
        return [value for name, value in zip(node.output, results, strict=False) if name]

    def _function(self, step: Step, function: "messages.FunctionProto") -> _Body:
        key = (id(step), "")
        if key not in self._bodies:
            given = {x.name: x for x in (*function.attribute_proto, *step.node.attribute)}
            steps = steps_of(with_attributes(function.node, given), step.module)
            self._bodies[key] = self._prepared(
                steps, {}, list(function.input), list(function.output)
            )
        return self._bodies[key]

    def _control(self, step: Step, inputs: list[Value | None], scope: Scope) -> list[Value]:
        tally = self._costing.tally
        self._branching[id(step)] = step, scope

        def call(attribute: str, arguments: Sequence[Value]) -> list[Value]:
            key = (id(step), attribute)
            if key not in self._bodies:
                self._bodies[key] = self._body(step.attributes[attribute], step.module)
            return self._run(self._bodies[key], scope, arguments)

        def decide(value: Value) -> Any:
            tally.depends_on_values |= not value.static
            return contents(value).item()

        try:
            if not all(each.known for each in inputs if each):
                raise Unknowable
            results = CONTROL_FLOW[step.op](step, inputs, call, decide)
        except Unknowable:
            tally.uncounted.add(step.op)
            return [self._nodes.declared(name) for name in step.node.output]
        for value in results:
            if not value.static and value.life is None:
                value.life = tally.allocate(value.nbytes)
        return results


def _find(scope: Scope, name: str) -> Value:
    if name not in scope:
        raise UsageError(f"The graph reads {name}, which nothing produces. Export it again.")
    return scope[name]
