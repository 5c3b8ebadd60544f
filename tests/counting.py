"""What the counter's tests share."""

import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from effprobe.cost.pytorch.counter import count_real_run
from effprobe.models.network import Network


class Applies(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs) if self._has_parts() else self.function(*inputs)

    def _has_parts(self):
        return bool(self._modules or self._parameters or self._buffers)


def shared_three_times():
    layer = nn.Linear(14, 14)
    return nn.Sequential(*(nn.Sequential(layer) for _ in range(3)))


def randn(*shapes):
    generator = torch.Generator().manual_seed(0)
    return tuple(torch.randn(shape, generator=generator) for shape in shapes)


def operators_of_a_real_run(module, inputs):
    network, settled = Network(module).fed(inputs, None)
    return count_real_run(network, settled.inputs, seed=0).operators()


def export(module, inputs, path, **options):
    """With the older exporter, which takes a tenth of the time."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), inputs, path, dynamo=False, **options)
    return path


def weight(name, *shape, dtype=np.float32):
    values = np.random.default_rng(0).uniform(0, 3, shape)
    return numpy_helper.from_array(values.astype(dtype), name)


def constant(name, values, dtype=np.int64):
    return numpy_helper.from_array(np.array(values, dtype), name)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by spaces, and `_` is an input that is left out."""
    domain, _, op_type = op.rpartition("::")
    names = ["" if name == "_" else name for name in inputs.split()]
    return helper.make_node(op_type, names, outputs.split(), domain=domain, **attributes)


def graph(nodes, inputs, weights=(), outputs="y"):
    """`inputs` maps each name to a shape of floats, or to a type and a shape."""
    typed = {
        n: s if isinstance(s, tuple) else (onnx.TensorProto.FLOAT, s) for n, s in inputs.items()
    }
    return helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, *kind) for name, kind in typed.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs.split()],
        weights,
    )


def saved(path, graph, opset=21, functions=()):
    domains = {each.domain for each in graph.node} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(x, 1) for x in domains)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=functions)
    onnx.save(model, path)
    return path
