"""The nodes of a graph, in an order that can run, each with what the walk needs of it."""

import graphlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from effprobe.errors import UsageError
from effprobe.models.onnx_file import subgraphs
from effprobe.models.onnx_proto import messages

_SCOPES = "pkg.torch.onnx.name_scopes"
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings"}


@dataclass(frozen=True, slots=True)
class Step:
    node: "messages.NodeProto"
    op: str
    """With its domain, unless that is the standard one."""
    module: str
    folded: str | None
    """The module of a BatchNorm that the exporter folded into it."""
    attributes: dict[str, Any]
    signature: tuple[object, ...]
    """Equal for nodes that do the same."""


def steps_of(nodes: Sequence["messages.NodeProto"], outer_module: str) -> list[Step]:
    return [_step(node, outer_module) for node in _in_order(nodes)]


def with_attributes(
    nodes: Sequence["messages.NodeProto"], given: Mapping[str, "messages.AttributeProto"]
) -> list["messages.NodeProto"]:
    """The body of a function, with the caller's attributes where it refers to them."""
    body = messages.GraphProto(node=nodes)
    _substitute(body, given)
    return list(body.node)


def _substitute(graph: "messages.GraphProto", given: Mapping[str, Any]) -> None:
    for node in graph.node:
        for attribute in list(node.attribute):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference in given:
                attribute.CopyFrom(given[reference])
                attribute.name = name
            elif reference:
                node.attribute.remove(attribute)
        for subgraph in subgraphs(node):
            _substitute(subgraph, given)


def _step(node: "messages.NodeProto", outer_module: str) -> Step:
    op = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}::{node.op_type}"
    attributes = {each.name: _value(each) for each in node.attribute}
    settings = () if op == "Constant" else [each.SerializeToString() for each in node.attribute]
    signature = (op, *settings, *map(bool, node.output))
    module, folded = _module(node), None
    # A conv with a BatchNorm folded in has the BatchNorm's path, but its own weight.
    if node.metadata_props and op.startswith(("Conv", "Gemm")) and ".weight" in node.input[1]:
        module, scope = node.input[1].rpartition(".weight")[0], module
        folded = scope if any("BatchNorm" in each.value for each in node.metadata_props) else None
    return Step(node, op, module or outer_module, folded, attributes, signature)


def _value(attribute: "messages.AttributeProto") -> Any:
    value = getattr(attribute, _ATTRIBUTE_FIELDS.get(attribute.type, "sparse_tensor"))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return list(value) if attribute.type in (6, 7, 8) else value


def _module(node: "messages.NodeProto") -> str:
    """The path of the module that the node was exported from, as far as the file tells."""
    for entry in node.metadata_props:
        if entry.key == _SCOPES:
            return str(["", "", *re.findall(r"'([^']*)'", entry.value)][-2])
    path: list[str] = []
    for part in filter(None, node.name.split("/")[:-1]):
        # The older exporter repeats a container's name: /layer1/layer1.0/conv1/Conv
        if path and part.startswith(f"{path[-1]}."):
            path.pop()
        path.append(part)
    return ".".join(path)


def _in_order(nodes: Sequence["messages.NodeProto"]) -> Sequence["messages.NodeProto"]:
    """Files should be in order, but optimizers leave some that are not, and runtimes take them."""
    producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = {
        i: [producers[name] for name in _names_read(node) if name in producers]
        for i, node in enumerate(nodes)
    }
    if all(earlier < i for i, before in needs.items() for earlier in before):
        return nodes
    try:
        return [nodes[i] for i in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:
        raise UsageError("The graph has a cycle, so it cannot run. Export it again.") from None


def _names_read(node: "messages.NodeProto") -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        own = {name for inner in graph.node for name in inner.output}
        own |= {each.name for each in graph.input} | {each.name for each in graph.initializer}
        read = [name for inner in graph.node for name in _names_read(inner)]
        yield from {*read, *(each.name for each in graph.output)} - own
