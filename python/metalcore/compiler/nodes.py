"""The compiler's own copy of a graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from metalcore.compiler.target import Target
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense, layout_of, stretched
from metalcore.graph.listing import DATA, NUMBER
from metalcore.graph.primitives import Fold, Primitive

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Sweep:
    """A reduction or a scan that a kernel does in a loop.

    With `chunk`, each run of that many terms is folded alone. A reduction's result then has an
    axis for the runs, and a scan has a second input of that shape: the fold up to the end of each.
    """

    fold: Fold
    axes: Shape
    scan: bool
    across: bool
    """Whether neighbours in memory belong to different results."""
    chunk: int = 0
    name: ClassVar[str] = "sweep"

    def with_run(self, row: tuple[_T, ...], run: _T) -> tuple[_T, ...]:
        """The axis for the runs lies where neighbouring threads write neighbouring results."""
        return (run, *row) if self.across else (*row, run)

    def without_run(self, at: tuple[_T, ...]) -> tuple[tuple[_T, ...], _T]:
        return (at[1:], at[0]) if self.across else (at[:-1], at[-1])


class Node:
    """`slot` is its place in the listing, or -1 for a node that only the compiler knows."""

    __slots__ = (
        "dtype",
        "facts",
        "inputs",
        "op",
        "order",
        "replaces",
        "shape",
        "shift",
        "size",
        "slot",
    )

    def __init__(
        self, op: Primitive | Sweep | None, shape: Shape, dtype: DType, inputs: Sequence[Node]
    ) -> None:
        self.op = op
        self.shape = shape
        self.dtype = dtype
        self.inputs = list(inputs)
        self.size = math.prod(shape)
        self.slot = self.order = -1
        self.facts = 0
        self.replaces: Node | None = None
        """For a write, the value that its cell had."""
        self.shift: Node | None = None
        """For a view or an update, a number that is added to its offset."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class NodeGraph:
    """Nodes that come after their inputs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.nodes: list[Node] = []

    def add(self, op: Primitive | Sweep | None, shape: Shape, dtype: DType, *inputs: Node) -> Node:
        node = Node(op, shape, dtype, inputs)
        node.order = len(self.nodes)
        self.nodes.append(node)
        return node

    def view(self, node: Node, layout: Layout, dtype: DType | None = None) -> Node:
        dtype = node.dtype if dtype is None else dtype
        whole = layout.contiguous and not layout.offset and layout.size == node.size
        if whole and layout.shape == node.shape and dtype is node.dtype:
            return node
        return self.add(layout, layout.shape, dtype, node)

    def broadcast(self, node: Node, shape: Shape) -> Node:
        if node.shape == shape or node.facts & NUMBER:
            return node
        return self.view(node, layout_of(shape, stretched(dense(node.shape), shape), 0))


def is_leaf(node: Node) -> bool:
    return bool(node.facts & (DATA | NUMBER))


def widened(dtype: DType) -> DType:
    """The dtype in which values of `dtype` are held."""
    return dtypes.float32 if dtype is dtypes.float16 or dtype is dtypes.bfloat16 else dtype
