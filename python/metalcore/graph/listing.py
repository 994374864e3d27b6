"""A graph as the core hands it to the compiler: its nodes, in the order in which they were made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Primitive

Entry = tuple[Primitive | None, Layout, DType, Sequence[int], int]
"""A node's primitive, dense layout and dtype, the places of its inputs, and the sum of its facts."""
Listing = Sequence[Entry]

DATA: Final = 1
"""It is in memory."""
NUMBER: Final = 2
"""It is a number that kernels take as an argument."""
WANTED: Final = 4
"""It must be in memory afterwards."""
KEPT: Final = 8
"""Something outside the graph can still read it."""
AGAIN: Final = 16
"""It has waited long, or an earlier program computed it without storing it."""
HOMED: Final = 32
"""Others know its memory, so a write that lands elsewhere has to be copied back."""
LENT: Final = 64
"""Its memory may be that of another lent node."""
