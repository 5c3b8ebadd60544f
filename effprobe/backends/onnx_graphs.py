"""Reading what ONNX Runtime's optimizer did, and plain graphs to try a target with."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from effprobe.backends.export import opset_for
from effprobe.models.stack import Conv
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


def write_convs(
    path: Path, convs: Sequence[Conv], shape: Sequence[int], precision: Precision
) -> None:
    """A chain that ends as wide as it starts, with weights that keep the size of its input."""
    element, rng = _ELEMENT_TYPES[precision], np.random.default_rng(0)
    maps = ["x", *(f"map{number}" for number in range(len(convs)))]
    nodes, weights = [], []
    for conv, (source, result) in zip(convs, itertools.pairwise(maps), strict=True):
        values = rng.standard_normal((conv.outputs, conv.inputs // conv.groups, *[conv.kernel] * 2))
        values = (values / math.sqrt(values[0].size)).astype(
            helper.tensor_dtype_to_np_dtype(element)
        )
        weights.append(numpy_helper.from_array(values, f"{result}.weight"))
        settings: Any = {"group": conv.groups, "pads": [conv.kernel // 2] * 4}
        nodes.append(helper.make_node("Conv", [source, weights[-1].name], [result], **settings))
    x, y = (helper.make_tensor_value_info(name, element, shape) for name in (maps[0], maps[-1]))
    graph = helper.make_graph(nodes, "convs", [x], [y], weights)
    # make_model's default versions are newer than ONNX Runtime accepts.
    opsets = [helper.make_opsetid("", opset_for(precision))]
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=opsets), path)


def _count_operators(graph: onnx.GraphProto) -> Counter[str]:
    # A FusedConv is still a conv: what it swallowed shows up as removed.
    return Counter(
        "Conv" if node.op_type.endswith("FusedConv") else node.op_type for node in graph.node
    )
