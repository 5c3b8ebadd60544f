"""Reading what ONNX Runtime's optimizer did, and a tiny graph to try a target with."""

from collections import Counter
from pathlib import Path

import onnx
from onnx import TensorProto, helper

from effprobe.backends.export import opset_for
from effprobe.results.records import Rewrite
from effprobe.results.target import Precision

_ELEMENT_TYPES: dict[Precision, int] = {
    "fp32": TensorProto.FLOAT,
    "fp16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "int8": TensorProto.FLOAT,
}

_BLOCKED_DOMAIN = "com.microsoft.nchwc"


def rewrite_between(exported: Path, optimized: Path) -> Rewrite:
    before, after = (
        onnx.load(path, load_external_data=False).graph for path in (exported, optimized)
    )
    operators = _count_operators(after)
    return Rewrite(
        operators=dict(operators),
        removed=dict(_count_operators(before) - operators),
        blocked_layout=any(node.domain == _BLOCKED_DOMAIN for node in after.node),
    )


def write_one_conv(path: Path, precision: Precision) -> None:
    element = _ELEMENT_TYPES[precision]
    x, y = (helper.make_tensor_value_info(name, element, [1, 8, 4, 4]) for name in "xy")
    weight = helper.make_tensor("w", element, [8, 8, 1, 1], [1.0] * 64)
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["y"])], "probe", [x], [y], [weight]
    )
    # make_model's default versions are newer than ONNX Runtime accepts.
    opsets = [helper.make_opsetid("", opset_for(precision))]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)


def _count_operators(graph: onnx.GraphProto) -> Counter[str]:
    # A FusedConv is still a conv: what it swallowed shows up as removed.
    return Counter(
        "Conv" if node.op_type.endswith("FusedConv") else node.op_type for node in graph.node
    )
