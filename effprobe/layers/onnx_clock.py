"""Times each node that ONNX Runtime runs, under the names of the nodes that it was made from."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from effprobe.backends import export
from effprobe.backends.onnx_runtime import OrtSession, stated_inputs
from effprobe.cost.onnx.counter import Visit, count_by_node
from effprobe.garbage import no_collections
from effprobe.layers import fusion
from effprobe.layers.clock import GpuTrace, LayerClock, layer_of, summed, timed
from effprobe.layers.kernels import kernel_times_ms, stray_kernels
from effprobe.models.base import Model
from effprobe.models.onnx_file import OnnxFile
from effprobe.results.profile import Layer
from effprobe.results.target import Target
from effprobe.workloads.forward import runner_for

Event = dict[str, Any]

_NODE_EVENT = "_kernel_time"


class OrtClock(LayerClock):
    def __init__(self, model: Model, target: Target, seed: int, scratch: Path) -> None:
        self.plain = runner_for(model, OrtSession(model, target, seed), target, seed, target.mode)
        # Names change between sessions, so the graph and the profile come from the same one.
        self._optimized = scratch / "optimized.onnx"
        eager = target.model_copy(update={"mode": "eager"})
        self._session = OrtSession(model, eager, seed, profile_as=self._optimized)
        self.profiled = runner_for(model, self._session, target, seed, "eager")
        if target.on_cuda:  # uploads would show in the trace as kernels of no layer
            self.profiled = replace(self.profiled, prepare=None)
        self.profiled.call()
        file = OnnxFile.read(export.graph_path(model, target, seed))
        inputs = stated_inputs(file, model, target)
        self._visits = count_by_node(file, inputs, seed)
        self._inputs = [str(each.name) for each in inputs]
        self._exported = not model.onnx_file

    @no_collections()  # a large graph leaves millions of objects in its profile
    def layers(self, trace: GpuTrace) -> list[Layer]:
        path, began_ns = self._session.end_profile()
        calls = calls_in(json.loads(path.read_bytes()))[1:]
        stray = 0.0
        if trace is not None:
            calls, stray = in_kernel_time(calls, trace, began_ns)
        nodes = [_node(each) for each in OnnxFile.read(self._optimized).model.graph.node]
        layers = attributed(
            self._visits, nodes, calls, exported=self._exported, inputs=self._inputs
        )
        if stray:
            layers.append(stray_kernels(stray))
        return layers


def calls_in(events: Sequence[Event]) -> list[list[Event]]:
    """The node events of each call, less those inside an If or a Loop, which that one includes."""
    calls: list[list[Event]] = []
    nodes: list[Event] = []
    for event in events:  # each is written when it ends
        if event["cat"] == "Node" and event["name"].endswith(_NODE_EVENT):
            inside = event["args"]["op_name"] in ("If", "Loop", "Scan")
            while inside and nodes and nodes[-1]["ts"] + nodes[-1]["dur"] > event["ts"]:
                nodes.pop()
            nodes.append(event)
        elif event["name"] == "model_run":
            calls.append(nodes)
            nodes = []
    return calls


def in_kernel_time(
    calls: list[list[Event]], trace: dict[str, Any], began_ns: int
) -> tuple[list[list[Event]], float]:
    """On CUDA a node's own event times its launch. Also gives the stray kernels' time per call."""
    shift_us = (began_ns - trace["baseTimeNanoseconds"]) / 1e3
    starts = [(each["ts"] + shift_us, each["dur"]) for call in calls for each in call]
    times_ms, stray = kernel_times_ms([(ts, ts + length + 1) for ts, length in starts], trace)
    remaining = iter(times_ms)
    timed_calls = [[each | {"dur": 1e3 * next(remaining)} for each in call] for call in calls]
    return timed_calls, stray / len(calls)


def attributed(
    visits: Sequence[Visit],
    nodes: Sequence[fusion.Node],
    calls: list[list[Event]],
    *,
    exported: bool,
    inputs: Sequence[str] = (),
) -> list[Layer]:
    original = [_node(each.step.node, calls_function=each.calls_function) for each in visits]
    groups, events = fusion.groups_of(original, nodes), _events_by_node(nodes, calls)
    writers = dict.fromkeys(inputs, -1) | {
        x: place for place, own in enumerate(groups) for n in own.nodes for x in nodes[n].outputs
    }
    layers: list[Layer] = []
    for group in groups:
        node, own = nodes[group.nodes[0]], [visits[n] for n in group.members]
        sizes = next(iter(events[group.nodes[0]]), {}).get("args", {})
        moved = sum(int(sizes.get(key, 0)) for key in ("activation_size", "output_size"))
        if own:
            ops = [nodes[n].op for n in group.nodes if nodes[n].op not in fusion.RESHAPES]
            op = own[0].step.node.op_type if len(ops) > 1 else next(iter(ops), node.op)
            layer = _fused(own, op, moved if ops else 0, exported)
        elif fusion.is_conversion(node):
            layer = Layer(name="", op=node.op, kind="layout conversion", memory_bytes=moved)
        else:
            layer = Layer(name="", op=node.op, kind="no layer")
        parts = [[event["dur"] / 1e3 for event in events[n]] for n in group.nodes]
        taken = (writers[x] for n in group.nodes for x in nodes[n].inputs if x and x in writers)
        flow = {
            "conv": next((each.conv for each in own if each.conv), None),
            "reads": [place for place in dict.fromkeys(taken) if place != len(layers)],
        }
        layers.append(timed(layer, summed([x for x in parts if x])).model_copy(update=flow))
    claimed = {n for group in groups for n in group.members}
    gone = (x for n, x in enumerate(visits) if n not in claimed and x.operators)
    return layers + [_fused([each], "no node", 0, exported) for each in gone]


def _events_by_node(nodes: Sequence[fusion.Node], calls: list[list[Event]]) -> list[list[Event]]:
    """Nodes without a name are told apart by their order."""
    named = {node.name: place for place, node in enumerate(nodes)}
    unnamed = defaultdict(list)
    for place, node in enumerate(nodes):
        if not node.name:
            unnamed[node.op].append(place)
    events: list[list[Event]] = [[] for _ in nodes]
    for call in calls:
        waiting = {op: iter(places) for op, places in unnamed.items()}
        for event in call:
            name = event["name"].removesuffix(_NODE_EVENT)
            events[
                named[name] if name in named else next(waiting[event["args"]["op_name"]])
            ].append(event)
    return events


def _fused(visits: Sequence[Visit], op: str, moved_bytes: int, exported: bool) -> Layer:
    """`moved_bytes` are those of the activations that the runtime's node takes and gives."""

    def shown(module: str) -> str:
        """An export's paths start at the wrapper that flattens its inputs."""
        return module.removeprefix("model").removeprefix(".") if exported else module

    counted = [each for each in visits if each.operators]
    if not counted:
        first = visits[0].step
        return Layer(
            name=shown(first.module) if exported else first.node.name, op=op, kind="data movement"
        )
    members = []
    for step in (each.step for each in counted):
        name = shown(step.module) if exported else step.node.name
        members.append(f"{name} ({step.node.op_type})".lstrip())
        members += [f"{shown(step.folded)} (BatchNorm)"] if step.folded else []
    layer = layer_of([x for each in counted for x in each.operators], op, members)
    # The runtime's figures omit packed weights, and have all of an input that is read in part.
    if len(counted) > 1 or not moved_bytes:
        weights = sum(x.weight_bytes for each in counted for x in each.operators)
        layer = layer.model_copy(update={"memory_bytes": moved_bytes and moved_bytes + weights})
    main = max(
        counted,
        key=lambda x: any(y.kind == layer.kind and y.module == layer.name for y in x.operators),
    )
    name = shown(layer.name) if exported else main.step.node.name or main.step.node.output[0]
    if "Normalization" in op and len(counted) > 1:  # spelt out in the file, as a run of arithmetic
        name = name if exported else name.rpartition("/")[0] or name
        return layer.model_copy(update={"name": name, "kind": "normalisation"})
    return layer.model_copy(update={"name": name})


def _node(node: Any, *, calls_function: bool = False) -> fusion.Node:
    op = fusion.FUNCTION if calls_function else node.op_type
    return fusion.Node(node.name, op, list(node.input), list(node.output))
