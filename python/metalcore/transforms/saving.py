"""Chooses the values to keep for a derivative, where others are cheap to make again from them.

A derivative may read three float32 values that all come from one of 16 bits. The choice is a
minimum cut, in bytes, between the values that are read and those that are dear to make.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Apply, Convert, LibraryPrimitive
from metalcore.transforms.rules.table import Entry

SMALLEST = 1 << 13
"""In elements. A smaller value is simply kept."""
_LONGEST_CHAIN = 24
_LARGEST_OPERAND = 1 << 25
"""In bytes. To make a library kernel's operand again costs a pass, so only a larger one is."""

_Vertex = tuple[int, bool]
"""A slot, and whether the way has passed it on to its inputs."""


def _cheap(entries: Sequence[Entry]) -> set[int]:
    """Elementwise values and views, except those that are broadcast or read by a stencil."""
    spread = {
        each
        for entry in entries
        if isinstance(entry.op, Layout | Apply | Convert)
        for each in entry.inputs
        if entries[each].layout.size != entry.layout.size
    }
    depths: dict[int, int] = {}
    for slot, (op, layout, _, inputs, *_) in enumerate(entries):
        if isinstance(op, Layout | Apply | Convert) and slot not in spread:
            depth = 1 + max(depths.get(each, 0) for each in inputs)
            if layout.size >= SMALLEST and depth <= _LONGEST_CHAIN:
                depths[slot] = depth
    return set(depths)


def _reachable(
    room: dict[_Vertex, dict[_Vertex, float]], starts: Iterable[_Vertex]
) -> dict[_Vertex, _Vertex | None]:
    """Each with the vertex before it."""
    found: dict[_Vertex, _Vertex | None] = dict.fromkeys(starts)
    for vertex in (queue := list(found)):
        for other, left in room[vertex].items():
            if left and other not in found:
                found[other] = vertex
                queue.append(other)
    return found


def fewest_bytes(entries: Sequence[Entry], needs: Sequence[int]) -> list[int]:
    """Followed values from which `needs` can be made. Of equal choices, it takes the nearest."""
    cheap, stored, free = _cheap(entries), set[int](), set[int]()

    def nbytes(slot: int) -> int:
        return entries[slot].layout.size * entries[slot].dtype.itemsize

    def base(slot: int) -> int:
        """A tape keeps a view of most of a value as that value."""
        op, _, _, inputs, *_ = entries[slot]
        return inputs[0] if isinstance(op, Layout) and 2 * nbytes(slot) >= nbytes(*inputs) else slot

    for entry in entries:
        if isinstance(entry.op, LibraryPrimitive):
            stored.update(map(base, entry.inputs))
            free.update(base(each) for each in entry.needs if nbytes(each) <= _LARGEST_OPERAND)

    room: dict[_Vertex, dict[_Vertex, float]] = defaultdict(dict)
    end = -1, True
    for slot in (queue := list(needs)):
        if (slot, True) in room:
            continue
        # What the forward pass would not store is written as well as read.
        weight = nbytes(slot) * (2 if slot in cheap and slot not in stored else 1)
        viewing = slot in cheap and base(slot) != slot
        room[slot, False][slot, True] = math.inf if viewing else 0 if slot in free else weight
        inputs = [each for each in entries[slot].inputs if entries[each].followed]
        onward = [(each, False) for each in inputs] if slot in cheap else [end]
        room[slot, True] = dict.fromkeys(onward, math.inf)
        queue += inputs if slot in cheap else ()

    for slot in needs:
        while end in (before := _reachable(room, [(slot, False)])):
            path, vertex = [], end
            while (earlier := before[vertex]) is not None:
                path.append((earlier, vertex))
                vertex = earlier
            flow = min(room[a][b] for a, b in path)
            for a, b in path:
                room[a][b] -= flow
                if b != end:
                    room[b][a] = room[b].get(a, 0) + flow
    near = _reachable(room, [(slot, False) for slot in needs])
    return sorted(slot for slot, passed in near if not passed and (slot, True) not in near)
