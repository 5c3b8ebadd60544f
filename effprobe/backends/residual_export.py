"""Writes the ONNX graph of a built-in residual network without torch's exporter.

A search needs hundreds of graphs, and the exporter takes seconds for each. The nodes are the ones
that it would write, which a test checks.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, fx, nn

from effprobe.models.builtin.residual import Residual

_MOST_BYTES_IN_ONE_FILE = 2**30


def takes(module: nn.Module) -> bool:
    if not isinstance(module, Residual):
        return False
    weights = list(module.parameters())
    small = sum(each.nbytes for each in weights) < _MOST_BYTES_IN_ONE_FILE
    return small and weights[0].dtype != torch.bfloat16  # which NumPy lacks


def write(module: nn.Module, example: Tensor, opset: int, path: Path) -> None:
    graph = _Graph(module)
    first, *steps, last = fx.Tracer().trace(module).nodes
    for step in steps:
        graph.add(step)
    with torch.inference_mode():
        output = module(example)
    element = helper.np_dtype_to_tensor_dtype(example.numpy().dtype)
    x, y = (
        helper.make_tensor_value_info(node.name, element, value.shape)
        for node, value in ((first, example), (last.all_input_nodes[0], output))
    )
    whole = helper.make_graph(graph.nodes, "main_graph", [x], [y], graph.weights)
    opsets = [helper.make_opsetid("", opset)]
    onnx.save(helper.make_model(whole, ir_version=10, opset_imports=opsets), path)


class _Graph:
    def __init__(self, module: nn.Module) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._module = module

    def add(self, step: fx.Node) -> None:
        layer, path = self._layer(step), str(step.target)
        match layer:
            case None:
                self._node("Add", step, next(reversed(step.meta.get("nn_module_stack") or [""])))
            case nn.Conv2d() if not self._folds(step):
                self._conv(step, step, layer)
            case nn.BatchNorm2d() if self._folds(source := step.all_input_nodes[0]):
                self._conv(source, step, nn.utils.fuse_conv_bn_eval(self._layer(source), layer))
                self.nodes[-1].metadata_props.add(key="folded", value="BatchNorm")
            case nn.BatchNorm2d():
                held = self._held(path, layer, "weight", "bias", "running_mean", "running_var")
                self._node("BatchNormalization", step, path, held, epsilon=layer.eps)
            case nn.ReLU():
                self._node("Relu", step, path)
            case nn.MaxPool2d():
                self._node("MaxPool", step, path, **_window(layer))
            case nn.AdaptiveAvgPool2d():
                self._node("ReduceMean", step, path, [self._constant(f"{path}.axes", [-1, -2])])
            case nn.Flatten():
                self._node("Reshape", step, path, [self._constant(f"{path}.shape", [0, -1])])
            case nn.Linear():
                self._node("Gemm", step, path, self._held(path, layer, "weight", "bias"), transB=1)

    def _layer(self, step: fx.Node) -> Any:
        return self._module.get_submodule(str(step.target)) if step.op == "call_module" else None

    def _folds(self, step: fx.Node) -> bool:
        """It is a conv that feeds one BatchNorm and nothing else."""
        following = [type(self._layer(each)) for each in step.users]
        return isinstance(self._layer(step), nn.Conv2d) and following == [nn.BatchNorm2d]

    def _conv(self, first: fx.Node, last: fx.Node, conv: Any) -> None:
        held = self._held(str(first.target), conv, "weight", *["bias"] * (conv.bias is not None))
        self._node("Conv", last, str(last.target), held, group=conv.groups, **_window(conv))
        self.nodes[-1].input[0] = first.all_input_nodes[0].name

    def _node(self, op: str, step: fx.Node, path: str, held: Any = (), **attributes: Any) -> None:
        inputs = [*(each.name for each in step.all_input_nodes), *held]
        node = helper.make_node(op, inputs, [step.name], f"node_{step.name}", **attributes)
        scopes = itertools.accumulate(path.split("."), "{}.{}".format)
        node.metadata_props.add(
            key="pkg.torch.onnx.name_scopes", value=repr(["", *scopes, step.name])
        )
        self.nodes.append(node)

    def _held(self, path: str, layer: nn.Module, *names: str) -> list[str]:
        return [self._constant(f"{path}.{x}", getattr(layer, x).numpy(force=True)) for x in names]

    def _constant(self, name: str, values: Any) -> str:
        self.weights.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def _window(layer: Any) -> dict[str, list[int]]:
    kernel, stride, padding = (
        np.broadcast_to(x, 2).tolist() for x in (layer.kernel_size, layer.stride, layer.padding)
    )
    return {"kernel_shape": kernel, "strides": stride, "pads": padding * 2}
