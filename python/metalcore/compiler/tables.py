"""A costly function of one array of bytes is computed for the 256 values, and looked up."""

from __future__ import annotations

from typing import NamedTuple

from metalcore.compiler.nodes import Node, NodeGraph
from metalcore.compiler.target import settings
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Shape
from metalcore.graph.listing import NUMBER
from metalcore.graph.operations import COSTLY
from metalcore.graph.primitives import CONVERT, Apply, Convert, Gather, Iota

_BYTES = (256,)
TABULATE = Convert()
"""A copy that is always stored."""


class _OfBytes(NamedTuple):
    argument: Node
    values: Node
    """For each byte."""
    cost: float


class Tables:
    def __init__(self, graph: NodeGraph) -> None:
        self.graph = graph
        self.least = settings.small * (128 if graph.target.gpu else 4)
        self.functions: dict[Node, _OfBytes] = {}

    def _of(self, node: Node) -> _OfBytes | None:
        if node not in self.functions and node.dtype is dtypes.uint8 and node.size >= self.least:
            every = self.graph.add(Iota(), _BYTES, dtypes.int64)
            self.functions[node] = _OfBytes(
                node, self.graph.add(CONVERT, _BYTES, node.dtype, every), 0
            )
        return self.functions.get(node)

    def node(self, op: Apply | Convert, shape: Shape, dtype: DType, inputs: list[Node]) -> Node:
        """The node for an elementwise operation, whose inputs have its shape or are numbers."""
        graph = self.graph
        found = [self._of(each) for each in inputs if not each.facts & NUMBER]
        parts = [each for each in found if each]
        if not settings.fuse or len(parts) < len(found) or len({p.argument for p in parts}) != 1:
            return graph.add(op, shape, dtype, *inputs)
        small = [each if each.facts & NUMBER else self.functions[each].values for each in inputs]
        cost = getattr(op, "cost", 0) + max(part.cost for part in parts)
        function = _OfBytes(parts[0].argument, graph.add(op, _BYTES, dtype, *small), cost)
        if cost < COSTLY:
            node = graph.add(op, shape, dtype, *inputs)
        else:
            table = graph.add(TABULATE, _BYTES, dtype, function.values)
            node = graph.add(Gather(0), shape, dtype, table, function.argument)
        self.functions[node] = function
        return node
