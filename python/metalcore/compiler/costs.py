"""What a kernel costs: the bytes that it moves, its arithmetic, and its launch."""

from __future__ import annotations

import math

from metalcore.compiler.bodies import Body, step_of
from metalcore.compiler.values import Index, Value

_LINE = 64
"""Bytes that are fetched together."""
_CPU_LANES = 8
_CPU_STREAMS, _CPU_LOADS = 7, 12
_HELD = 4
_EDGES = "at_least", "at_most", "mirrored", "remainder"
_WORTH_ESTIMATING = 1 << 20
_OPERATIONS_PER_BYTE = 12


def _footprint(body: Body, place: Index, width: int) -> int:
    """The bytes that one load or store brings in or sends out, over the whole kernel."""
    variables = body.variables + ([body.loop.term.terms[0][0]] if body.loop else [])
    moving = [variable for variable in variables if place.varies & variable.varies]
    gap = min((step_of(place, variable) or 1 for variable in moving), default=1)
    return math.prod(each.high + 1 for each in moving) * min(gap * width, max(width, _LINE))


def bytes_moved(body: Body) -> int:
    total = 0
    for (node, dtype), places in body.loads.items():
        # Loads that differ only in where they start mostly find each other's lines in the cache.
        low = min(place.range()[0] for place in places)
        high = max(place.range()[1] for place in places)
        touched = sum(_footprint(body, place, dtype.itemsize) for place in places)
        total += min(touched, (high - low + 1) * dtype.itemsize, node.nbytes)
    for node in body.outputs:
        places = [store.place for store in body.stores if store.node is node]
        total += min(sum(_footprint(body, p, node.dtype.itemsize) for p in places), node.nbytes)
    return total


def operations(body: Body) -> float:
    loop = body.loop
    looped = loop.term.varies if loop else 0
    trips = body.points // body.rows
    lanes: Value | None
    if loop and not loop.across:
        lanes, width = loop.term.terms[0][0], loop.terms
    else:
        lanes, width = body.axes[0] if body.axes else (None, 1)

    def is_scattered(term: tuple[Value, int]) -> bool:
        """A CPU takes a quotient lane by lane, and so an edge that moves with the loop as well."""
        atom = term[0]
        if not lanes or not atom.varies & lanes.varies:
            return False
        moves = atom.varies & looped and atom.varies.bit_count() > 1
        return atom.kind == "quotient" or bool(moves and atom.kind in _EDGES)

    def access(place: Index) -> float:
        """Neighbouring lanes are quick only where they reach neighbouring elements."""
        step = step_of(place, lanes) if lanes else 0
        if not body.target.gpu and any(map(is_scattered, place.terms)):
            return 4 * _CPU_LANES
        return (4 if body.target.gpu else 2) * min(max(step, 1), 8 if body.target.gpu else 3)

    # A GPU's thread takes several neighbours along the slowest axis, and they share.
    held = body.target.gpu and not loop and 1 < len(body.axes) <= 3 and len(body.loads) <= 4
    slowest = body.axes[-1].variable if held else None
    total = -6.0 * body.shared_along(slowest) * (1 - 1 / _HELD) if slowest else 0.0
    for value in body.values:
        cost = access(value.args[0]) if value.kind == "load" else value.cost  # type: ignore[arg-type]
        if not body.target.gpu and lanes and not value.varies & (lanes.varies | looped):
            cost /= min(width, 64) if value.kind != "total" else 1
        if slowest and not value.varies & slowest.varies:
            cost /= _HELD
        total += cost * (trips if value.varies & looped or value.kind == "total" else 1)
    for store in body.stores:
        total += access(store.place) * (trips if store.place.varies & looped else 1)
    idle = 1 if body.target.gpu else 1 + 3 * _CPU_LANES / width
    return total * body.rows * idle


def work_of(body: Body) -> float:
    """A launch's `estimated_work`, or 0 for one too small to matter."""
    if not body.target.gpu or body.points < _WORTH_ESTIMATING:
        return 0
    return max(operations(body), _OPERATIONS_PER_BYTE * bytes_moved(body))


def cost_of(body: Body) -> float:
    """In the time that it takes to move a byte."""
    moving, computing = float(bytes_moved(body)), operations(body) * body.target.operation
    if not body.target.gpu and not body.small:
        # Past these, a CPU's loop spills its addresses, and its arrays evict each other's lines.
        streams = sum(8 * node.size >= body.points for node in (*body.sources, *body.outputs))
        loads = sum(map(len, body.loads.values()))
        moving *= max(1, streams / _CPU_STREAMS) ** 2
        computing *= max(1, loads / _CPU_LOADS) ** 0.5
    overlap = 0.25 if body.target.gpu else 0.6
    return body.target.launch + max(moving, computing) + overlap * min(moving, computing)
