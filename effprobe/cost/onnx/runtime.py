"""Asks ONNX Runtime about one node at a time: the shapes that it gives, or its real results."""

import os
import re
from collections.abc import Sequence
from typing import Any

from effprobe.cost.onnx.steps import Step
from effprobe.cost.onnx.values import Unknowable, Value
from effprobe.errors import CannotRun, UsageError, described, first_line, onnx_runtime_cause
from effprobe.models.onnx_proto import CODES, messages

Inferred = tuple[int, tuple[int, ...] | None]

# The newest that all supported ONNX Runtimes read. One node needs nothing that came later.
_IR_VERSION = 10
# Before this opset, inference kept a last window that starts in the padding, which runs drop.
_POOLS_MENDED_AT = 22
_SMALL = 1024


class Runtime:
    def __init__(self, opsets: Sequence["messages.OperatorSetIdProto"]) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
        except ModuleNotFoundError:
            raise CannotRun(
                "ONNX files need ONNX Runtime. Add it with: pip install onnxruntime"
            ) from None
        self._ort = onnxruntime
        self._options = onnxruntime.SessionOptions()
        self._options.log_severity_level = 4
        self._options.intra_op_num_threads = 1
        self._options.enable_cpu_mem_arena = False
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._opsets = {"": _POOLS_MENDED_AT} | {
            "" if each.domain == "ai.onnx" else each.domain: each.version
            for each in reversed(opsets)
        }
        self._inferred: dict[object, list[Inferred]] = {}
        self._results: dict[object, list[Any]] = {}
        self._check_opsets()

    def infer(self, step: Step, inputs: Sequence[Value | None]) -> list[Inferred]:
        """The type and shape of each named output. Small inputs with contents pass those on."""
        key = _key(step, inputs)
        if key not in self._inferred:
            model = self._model(step, inputs, with_constants=True)
            if step.attributes.get("ceil_mode") and step.op in ("MaxPool", "AveragePool", "LpPool"):
                for opset in model.opset_import:
                    if not opset.domain:
                        opset.version = _POOLS_MENDED_AT
            try:
                self._inferred[key] = self._outputs(model)
            except Exception as error:
                raise _explained(step, inputs, error) from None
        return self._inferred[key]

    def run(self, step: Step, inputs: Sequence[Value | None]) -> list[Any]:
        key = _key(step, inputs) if all(x is None or _is_constant(x) for x in inputs) else None
        if key in self._results:
            return self._results[key]
        model = self._model(step, inputs, with_constants=False).SerializeToString()
        try:
            session = self._ort.InferenceSession(model, self._options, ["CPUExecutionProvider"])
            results: list[Any] = session.run(
                None, {f"i{n}": x.data for n, x in enumerate(inputs) if x}
            )
        except Exception as error:
            raise _explained(step, inputs, error) from None
        if key and all(getattr(each, "size", _SMALL) < _SMALL for each in results):
            self._results[key] = results
        return results

    def _outputs(self, model: "messages.ModelProto") -> list[Inferred]:
        found = {each.name: _inferred(each) for each in self._load(model).outputs_meta}
        # A scalar and a tensor of unknown rank both show no sizes. A Shape node tells them apart.
        if unsure := [name for name, (_, shape) in found.items() if shape == ()]:
            for name in unsure:
                model.graph.node.add(op_type="Shape", input=[name], output=[f"{name} rank"])
                model.graph.output.add(name=f"{name} rank")
            shapes = {each.name: each.shape for each in self._load(model).outputs_meta}
            found |= {x: (found[x][0], None) for x in unsure if shapes[f"{x} rank"] != [0]}
        return list(found.values())

    def _load(self, model: "messages.ModelProto") -> Any:
        """The public class goes on to look for kernels, which half precision often lacks."""
        session_type = self._ort.capi._pybind_state.InferenceSession
        return session_type(self._options, model.SerializeToString(), False, False)

    def _blank_model(self) -> "messages.ModelProto":
        model = messages.ModelProto(ir_version=_IR_VERSION)
        for domain, version in self._opsets.items():
            model.opset_import.add(domain=domain, version=version)
        model.graph.name = "node"
        return model

    def _check_opsets(self) -> None:
        try:
            self._load(self._blank_model())
        except Exception as error:
            limit = re.search(r"domain (\S+) is till opset ([0-9]+)", str(error))
            if not limit:
                raise UsageError(f"The file's opsets cannot be used: {first_line(error)}") from None
            asked = self._opsets.get(limit[1]) or self._opsets.get("")
            raise UsageError(
                f"The model uses opset {asked}, and ONNX Runtime {self._ort.__version__} stops at "
                f"{limit[2]}. Export it with opset {limit[2]} or lower, or upgrade ONNX Runtime."
            ) from None

    def _model(
        self, step: Step, inputs: Sequence[Value | None], *, with_constants: bool
    ) -> "messages.ModelProto":
        model = self._blank_model()
        graph = model.graph
        domain = step.op.rpartition("::")[0]
        node = graph.node.add(
            op_type=step.node.op_type, domain=domain, attribute=step.node.attribute
        )
        node.input.extend(f"i{n}" if value else "" for n, value in enumerate(inputs))
        node.output.extend(f"o{n}" if name else "" for n, name in enumerate(step.node.output))
        for name in filter(None, node.output):
            graph.output.add(name=name)
        for name, value in zip(node.input, inputs, strict=True):
            if value is None:
                continue
            if with_constants and _is_constant(value):
                raw = value.data.tobytes()
                graph.initializer.add(
                    name=name, data_type=value.dtype, dims=value.shape, raw_data=raw
                )
                continue
            kind = graph.input.add(name=name).type
            if value.shape is None:
                kind.sequence_type.elem_type.tensor_type.elem_type = value.dtype
                continue
            kind.tensor_type.elem_type = value.dtype
            kind.tensor_type.shape.SetInParent()
            for size in value.shape:
                kind.tensor_type.shape.dim.add(dim_value=size)
        return model


def _is_constant(value: Value) -> bool:
    has_numbers = value.data is not None and value.dtype != CODES["string"]
    return has_numbers and value.shape is not None and value.size <= _SMALL


def _key(step: Step, inputs: Sequence[Value | None]) -> object:
    given = [x and (x.dtype, x.shape, _is_constant(x) and x.data.tobytes()) for x in inputs]
    return (step.signature, *given)


def _inferred(output: Any) -> Inferred:
    kind = re.search(r"tensor\((\w+)\)", output.type)
    dtype = CODES[kind[1]] if kind else 0
    whole = output.type.startswith("tensor") and all(type(size) is int for size in output.shape)
    return dtype, tuple(output.shape) if whole else None


def _explained(step: Step, inputs: Sequence[Value | None], error: Exception) -> Exception:
    text = str(error)
    lacking = (
        "not a registered",
        "No Op registered",
        "NOT_IMPLEMENTED",
        "corresponding Numpy type",
    )
    if any(phrase in text for phrase in lacking):
        return Unknowable()
    if "Exception during initialization" in text:  # which no input has a part in
        return CannotRun(f"The {step.op} node cannot start. {described(error)}")
    cause = re.split(r"Error\] (?!:)|Status Message: |Error: ", text)[-1]
    return misfit(step, inputs, onnx_runtime_cause(cause))


def misfit(step: Step, inputs: Sequence[Value | None], cause: str) -> UsageError:
    name = step.node.name and f" {step.node.name}"
    shapes = " and ".join(str(list(x.shape)) for x in inputs if x and x.shape is not None)
    return UsageError(f"The {step.op} node{name} fails on {shapes}: {cause} Check --input.")
