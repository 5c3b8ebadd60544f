"""Finds which nodes of a graph each node of ONNX Runtime's optimized graph stands for.

The optimizer renames nodes and drops their metadata, but it derives new names from old ones, and
keeps the names of weights and of most tensors between its nodes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# What the runtime adds of its own accord, unless the graph had such a node there.
_CONVERSIONS = {
    "ReorderInput",
    "ReorderOutput",
    "Transpose",
    "Cast",
    "MemcpyFromHost",
    "MemcpyToHost",
}
FUNCTION = "function"
"""Stands for the operator of a node that calls one of the file's own functions."""
RESHAPES = {"Reshape", "Squeeze", "Unsqueeze", "Flatten"}
_PRODUCT = re.compile(r"Conv|MatMul|Gemm|Attention|Einsum|LSTM|GRU|RNN|^If$|^Loop$|^Scan$")
# The shortest suffix comes off first: a tensor's own name may hold slashes.
_SUFFIXED = re.compile(r"(.*)(_token_[0-9]+|_nchwc|_bn|_mul|_quant|_q_to_dq|/[^/]*)")
_CAST_PREFIX = re.compile(r"^(InsertedPrecisionFreeCast_|FusedBack_)+")


class Node(NamedTuple):
    name: str
    op: str
    inputs: Sequence[str]
    outputs: Sequence[str]


class Group(NamedTuple):
    nodes: list[int]
    """Positions in the optimized graph. After the first come those that only serve it."""
    members: list[int]
    """Positions in the original graph. Empty for a node that stands for nothing there."""


def is_conversion(node: Node) -> bool:
    """For a node that stands for none of the original ones."""
    return node.op in _CONVERSIONS


def groups_of(original: Sequence[Node], optimized: Sequence[Node]) -> list[Group]:
    """Every optimized node is in one. Both graphs are in running order."""
    members = _Matching(original, [*map(_as_before_casts, optimized)]).members()
    by_output = {
        x: place for place, own in enumerate(members) for n in own for x in original[n].outputs
    }
    by_input: dict[str, int] = {}
    groups = [Group([place], own) for place, own in enumerate(members)]
    # What the runtime adds, such as the inside of a function, serves whoever takes its result.
    for place, node in reversed(list(enumerate(optimized))):
        hosts = [found[x] for found in (by_output, by_input) for x in node.outputs if x in found]
        host = hosts[0] if hosts and not members[place] else place
        in_a_function = any(original[n].op == FUNCTION for n in members[host])
        if _PRODUCT.search(node.op) and not in_a_function:
            host = place
        by_input |= dict.fromkeys(node.inputs, host)
        if host != place and members[host] and not is_conversion(node):
            groups[host].nodes.append(groups[place].nodes.pop())
    return [group for group in groups if group.nodes]


def _as_before_casts(node: Node) -> Node:
    """Where a CPU lacks an fp16 kernel, the runtime adds casts and renames the tensors between."""
    if node.op == "Cast" and _CAST_PREFIX.match(node.name):
        return Node("", node.op, (), ())
    inputs, outputs = (
        [_CAST_PREFIX.sub("", x) for x in own] for own in (node.inputs, node.outputs)
    )
    return Node(_CAST_PREFIX.sub("", node.name), node.op, inputs, outputs)


def _swallows(node: Node, current: Node, earlier: Node) -> bool:
    if node.op == "FusedMatMul":
        return earlier.op in ("Transpose", "Mul", "Div", "MatMul")
    at_its_core = node.op.endswith(current.op) or _PRODUCT.search(current.op)
    return not at_its_core and earlier.op != "Add"  # which would be in the conv before it


class _Matching:
    def __init__(self, original: Sequence[Node], optimized: Sequence[Node]) -> None:
        self._original, self._optimized = original, optimized
        self._named = {node.name: n for n, node in enumerate(original) if node.name}
        self._producer = {
            name: n for n, node in enumerate(original) for name in node.outputs if name
        }
        self._readers: dict[str, list[int]] = defaultdict(list)
        for n, node in enumerate(original):
            for name in filter(None, node.inputs):
                self._readers[name].append(n)
        self._computed = {name for node in optimized for name in node.outputs}
        self._owner: dict[int, int] = {}

    def members(self) -> list[list[int]]:
        for clue in (self._same_node, self._same_output, self._derived_name, self._same_weight):
            for place, node in enumerate(self._optimized):
                for found in clue(node):
                    self._claim(found, place)
        for place, node in enumerate(self._optimized):
            self._claim_backwards(place, node)
        self._pass_on_the_rest()
        members: list[list[int]] = [[] for _ in self._optimized]
        for found in sorted(self._owner):
            members[self._owner[found]].append(found)
        return members

    def _same_node(self, node: Node) -> Iterator[int]:
        if node.name in self._named:
            yield self._named[node.name]

    def _same_output(self, node: Node) -> Iterator[int]:
        return (self._producer[name] for name in node.outputs if name in self._producer)

    def _derived_name(self, node: Node) -> Iterator[int]:
        """Blocked-layout nodes are named after a tensor, and fused ones after a node."""
        name = node.name.removeprefix("fused ")
        while name not in self._named and name not in self._producer:
            if not (shorter := _SUFFIXED.fullmatch(name)):
                return
            name = shorter[1]
        found = (self._producer if "nchwc" in node.name else self._named).get(name)
        if found is not None:
            yield found

    def _same_weight(self, node: Node) -> Iterator[int]:
        for name in node.inputs[1:]:
            if name not in self._computed and len(self._readers.get(name, ())) == 1:
                yield self._readers[name][0]

    @staticmethod
    def _may_stand_for(node: Node, original: Node) -> bool:
        if _PRODUCT.search(original.op):
            return bool(_PRODUCT.search(node.op))
        return node.op == original.op or node.op not in _CONVERSIONS | RESHAPES

    def _claim_backwards(self, place: int, node: Node) -> None:
        """All between its inputs and what it is known to stand for."""
        renamed = any(x in self._computed and x not in self._readers for x in node.inputs)
        pending = [n for name in node.outputs if (n := self._producer.get(name)) is not None]
        pending = [n for n in (*pending, *self._derived_name(node)) if self._owner.get(n) == place]
        while pending:
            current = self._original[pending.pop()]
            for name in current.inputs:
                earlier = None if name in self._computed else self._producer.get(name)
                if earlier is None:
                    continue
                # With renamed inputs there is no telling where it starts, except by what it is.
                reaches = not renamed or _swallows(node, current, self._original[earlier])
                if reaches and self._claim(earlier, place):
                    pending.append(earlier)

    def _claim(self, found: int, place: int) -> bool:
        free = found not in self._owner
        if free and self._may_stand_for(self._optimized[place], self._original[found]):
            self._owner[found] = place
        return free and found in self._owner

    def _pass_on_the_rest(self) -> None:
        """What follows a node went into it. Of an addition's two, that is the later one."""
        passed: dict[int, int] = {}
        for n, node in enumerate(self._original):
            earlier = [self._producer.get(name, -1) for name in node.inputs]
            places = [
                x for each in earlier if (x := passed.get(each, self._owner.get(each))) is not None
            ]
            if places and n in self._owner and self._optimized[self._owner[n]].op in RESHAPES:
                passed[n] = max(places)  # nothing is fused into a view
            elif places and n not in self._owner:
                passed[n] = max(places)
                # A product that found no node is never hidden in another's row.
                if not _PRODUCT.search(node.op):
                    self._owner[n] = passed[n]
