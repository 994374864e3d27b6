"""Which nodes get a kernel to begin with. It errs toward too many, which `merging` then joins."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Container

from metalcore.compiler.nodes import Node, NodeGraph, Sweep, is_leaf
from metalcore.compiler.tables import TABULATE
from metalcore.compiler.target import MAX_BUFFERS, settings
from metalcore.graph import dtypes
from metalcore.graph.boxes import box_of
from metalcore.graph.layout import Layout, dense
from metalcore.graph.listing import AGAIN, DATA, KEPT, NUMBER, WANTED
from metalcore.graph.operations import COSTLY
from metalcore.graph.primitives import (
    Apply,
    Concatenate,
    Convert,
    Empty,
    Gather,
    Iota,
    LibraryPrimitive,
    Pad,
    Reduce,
    Scatter,
    Update,
)

Reasons = dict[Node, str]
"""The nodes that are stored, and why."""

SHARED = "read in several places"
MOST_NODES = 192
_SPREAD = 8
"""How many times larger than its data a value must be for storing it to be a waste."""
_MOST_WORK = 320
_INLINED = Layout, Apply, Convert, Reduce, Pad, Concatenate


def operand_of(library: LibraryPrimitive, node: Node) -> Node:
    """The node whose memory a library's kernel reads for its input `node`."""
    op = node.op
    if not isinstance(op, Layout) or node.inputs[0].dtype is not node.dtype or node.shift:
        return node
    (base,) = node.inputs
    plain = op.contiguous and op.size == base.size
    worth = base.facts & (DATA | KEPT) or base.size <= 4 * node.size
    return base if plain or (library.strided and worth) else node


def layouts_of(library: LibraryPrimitive, node: Node) -> list[Layout]:
    """Where the inputs of a library's `node` lie in the memory that its kernel reads."""
    return [
        each.op
        if isinstance(each.op, Layout) and each is not operand_of(library, each)
        else dense(each.shape)
        for each in node.inputs
    ]


def _work_of_spread(nodes: list[Node]) -> dict[Node, float]:
    """The nodes that are computed from far less data than they hold, with what an element costs."""
    work: dict[Node, float] = {}
    # The work at one element's own coordinates, which is done once however often it is used.
    parts: dict[Node, dict[Node, float]] = {}
    data: dict[Node, int] = {}
    for node in nodes:
        op = node.op
        if node.facts & NUMBER or isinstance(op, Empty | Iota):
            own, size = dict[Node, float](), 0
        elif isinstance(op, Layout) and node.size >= _SPREAD * node.inputs[0].size:
            own, size = {node: 1}, node.inputs[0].size
        elif isinstance(op, _INLINED) and not node.replaces and all(e in work for e in node.inputs):
            own = {part: cost for each in node.inputs for part, cost in parts[each].items()}
            own[node] = op.cost if isinstance(op, Apply) else not isinstance(op, Layout)
            size = max(data[each] for each in node.inputs)
            if not isinstance(op, Apply | Convert):
                axes = op.axes if isinstance(op, Reduce) else ()
                own = {node: sum(own.values()) * math.prod(node.inputs[0].shape[a] for a in axes)}
        else:
            continue
        if (total := sum(own.values())) <= _MOST_WORK and node.size >= _SPREAD * size:
            work[node], parts[node], data[node] = total, own, size
    return work


def _only_moves(node: Node) -> bool:
    """Whether reading it costs no more than reading memory."""
    if isinstance(node.op, Layout | Empty | Iota):
        return True
    if isinstance(node.op, Pad) and node.op.mode != "constant":
        return True
    if isinstance(node.op, Convert) and node.nbytes > node.inputs[0].nbytes:
        return True
    return isinstance(node.op, Pad | Concatenate | Convert) and all(
        is_leaf(each.inputs[0] if isinstance(each.op, Layout) else each) for each in node.inputs
    )


def _forced(node: Node) -> str | None:
    if node.facts & WANTED:
        return "asked for"
    if isinstance(node.op, Sweep):
        return "a scan" if node.op.scan else "a long reduction"
    if node.op is TABULATE:
        return "a table for every byte"
    if isinstance(node.op, LibraryPrimitive):
        return "made by a library kernel"
    if isinstance(node.op, Update | Scatter):
        return "written in part"
    if not settings.fuse and node.slot >= 0 and not isinstance(node.op, Layout):
        return "fusion is off"
    return None


def _kept(nodes: list[Node], spread: dict[Node, float]) -> Reasons:
    """A value that an array still holds is likely to be used again."""
    reasons: Reasons = {}
    waited: set[Node] = set()
    reads: dict[Node, float] = {}
    for node in nodes:
        if is_leaf(node):
            reads[node] = node.nbytes if node.facts & DATA else 0
            continue
        if node.facts & AGAIN or any(each in waited for each in node.inputs):
            waited.add(node)
        slow = isinstance(node.op, Gather | Reduce) or getattr(node.op, "cost", 0) >= COSTLY
        own = sum(reads[each] for each in set(node.inputs))
        if isinstance(node.op, Layout):
            own *= min(1, node.nbytes / max(node.inputs[0].nbytes, 1))
        reads[node] = math.inf if slow or math.isnan(own) else own
        if node.facts & KEPT:
            if node in spread:
                worth = node in waited and (spread[node] >= COSTLY or node.size < settings.small)
            else:
                worth = node in waited or reads[node] > 2 * node.nbytes or bool(node.replaces)
            if worth:
                reasons[node] = "an array holds it"
        if node in reasons or _forced(node):
            waited.discard(node)
            reads[node] = node.nbytes
    return reasons


def cuts(graph: NodeGraph, also: Reasons) -> tuple[Reasons, list[Node]]:
    """The nodes to store, and those that stay pending although something holds them."""
    nodes = graph.nodes
    spread = _work_of_spread(nodes)
    reasons = _kept(nodes, spread) | also
    # For each node, the kernels that read it, each with the moves that lead from there to it.
    uses: dict[Node, set[object]] = defaultdict(set)
    repeated: set[Node] = set()
    live = []
    for node in reversed(nodes):
        held = node.facts & (KEPT | WANTED)
        if is_leaf(node) or not (held or node in uses or node in reasons):
            continue
        live.append(node)
        op, own = node.op, uses.get(node, set())
        reason = _forced(node) or reasons.get(node)
        if not reason and node not in spread and not _only_moves(node):
            if node in repeated:
                reason = "each element is read many times"
            elif len(own) > 1:
                reason = SHARED
        if reason:
            reasons[node], own = reason, {node}
            repeated.discard(node)
        if not node.size:
            continue
        for place, each in enumerate(node.inputs):
            if isinstance(op, LibraryPrimitive):
                each = operand_of(op, each)
                reasons.setdefault(each, "read by a library kernel")
            elif isinstance(op, Update | Scatter) and not place:
                while isinstance(each.op, Layout) and each.slot < 0:
                    (each,) = each.inputs
                reasons.setdefault(each, "written in part afterwards")
            elif isinstance(op, Layout) and node.shift:
                reasons.setdefault(each, "read at an offset that varies")
            elif isinstance(op, Layout) and not _converts(each, node):
                reasons.setdefault(each, "read as another dtype")
            elif isinstance(each.op, Pad) and _slides(node):
                reasons.setdefault(each, "read by a sliding window")
            same = isinstance(op, Apply | Convert) or own == {node}
            way = op if isinstance(op, Layout | Pad | Reduce) else (node, place)
            plain = same and not isinstance(op, Layout | Pad | Concatenate | Gather)
            uses[each] |= own if plain else {(use, way) for use in list(own)[:2]}
            grows = isinstance(op, Layout) and (op.repeats() or _slides(node))
            picks = isinstance(op, Gather) and node.size > each.size
            if node in repeated or grows or picks:
                repeated.add(each)
    live.reverse()
    reasons = {node: why for node, why in reasons.items() if not is_leaf(node)}
    _bound(live, reasons)
    return reasons, [node for node in live if node.facts & KEPT and node not in reasons]


def _slides(node: Node) -> bool:
    """Whether it is a view of long windows that overlap."""
    op = node.op
    return isinstance(op, Layout) and not op.repeats() and node.size > _SPREAD * node.inputs[0].size


def _converts(base: Node, view: Node) -> bool:
    """Whether a view's elements can be made from the values of `base`."""
    return dtypes.real_part(base.dtype) is dtypes.real_part(view.dtype)


def is_selectable(node: Node) -> bool:
    """Whether a write's result can be computed element by element."""
    if not isinstance(node.op, Update) or node.shift:
        return False
    box = box_of(node.op.region, node.shape)
    return box is not None and box.is_one_to_one()


def overwritten(node: Node, stored: Container[Node], skipped: Container[Node] = ()) -> Node | None:
    """For a write, the last value of its cell that is in memory."""
    old = node.replaces
    while old and not old.facts & DATA and (old in skipped or old not in stored):
        old = old.replaces
    return old


def _bound(live: list[Node], reasons: Reasons) -> None:
    """Stores more, so that kernels stay small and writes can be done in place."""
    last_use = {each: node.order for node in live for each in node.inputs}
    inlined: dict[Node, frozenset[Node]] = {}
    sources: dict[Node, frozenset[Node]] = {}
    readers: dict[Node, list[Node]] = defaultdict(list)

    def measure(node: Node) -> None:
        inside = [each for each in node.inputs if each in inlined and each not in reasons]
        outside = [e for e in node.inputs if e not in inside and not e.facts & NUMBER]
        own = [] if isinstance(node.op, Layout) else [node]
        inlined[node] = frozenset(own).union(*(inlined[each] for each in inside))
        sources[node] = frozenset(outside).union(*(sources[each] for each in inside))

    for node in live:
        measure(node)
        while len(inlined[node]) > MOST_NODES or len(sources[node]) > MAX_BUFFERS - 2:
            inside = [each for each in node.inputs if each in inlined and each not in reasons]
            if not inside:
                break
            heaviest = max(inside, key=lambda each: len(inlined[each]) + 8 * len(sources[each]))
            reasons[heaviest] = "the kernel would be too large"
            measure(node)
        if node.facts & KEPT and any(each.slot < 0 for each in sources[node]):
            reasons.setdefault(node, "an array holds it")
        for source in sources[node]:
            readers[source].append(node)
        if node in reasons and (old := overwritten(node, reasons)):
            for reader in readers.pop(old, ()):
                later = reader.facts & KEPT or last_use.get(reader, 0) > node.order
                if later and reader.nbytes <= old.nbytes:
                    reasons.setdefault(reader, "what it reads is overwritten")
