"""Reads a listing into simpler nodes: broadcasts are views, and long folds come in stages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from metalcore.compiler.nodes import Node, NodeGraph, Sweep, widened
from metalcore.compiler.tables import Tables
from metalcore.compiler.target import Target, settings
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense
from metalcore.graph.listing import NUMBER, Listing
from metalcore.graph.primitives import (
    CONVERT,
    Apply,
    Convert,
    Fold,
    Gather,
    Primitive,
    Reduce,
    Scan,
    Scatter,
    Update,
)

SHORT = 4
"""A reduction of this many terms is always written out."""
SHORT_ACROSS = 27
_WINDOW = 81
"""The same for a window that slides, whose neighbours then share their loads."""
MOST_TERMS = 128
"""What one accumulator adds up, so that a sum's error grows with the logarithm of its length."""
_GPU_THREADS = 1 << 17
CACHED_TERMS = 1 << 19


def simplified(
    listing: Listing, target: Target, shifted: Sequence[Sequence[int]] = ()
) -> NodeGraph:
    """Each set of `shifted` slots has offsets that move together, by a number whose slot is the
    complement of the set's place."""
    graph = NodeGraph(target)
    shifts = {}
    for number, slots in enumerate(shifted):
        shift = Node(None, (), dtypes.int64, ())
        shift.slot, shift.facts = ~number, NUMBER
        shifts.update(dict.fromkeys(slots, shift))
    known: list[Node] = []
    tables = Tables(graph)
    for slot, (op, layout, dtype, places, facts) in enumerate(listing):
        shape, inputs = layout.shape, [known[place] for place in places]
        if isinstance(op, Apply | Convert):
            inputs = [graph.broadcast(each, shape) for each in inputs]
            node = tables.node(CONVERT if isinstance(op, Convert) else op, shape, dtype, inputs)
        else:
            node = _node(graph, op, shape, dtype, inputs)
        node.slot, node.facts, node.shift = slot, facts, shifts.get(slot)
        known.append(node)
    return graph


def _node(
    graph: NodeGraph, op: Primitive | None, shape: Shape, dtype: DType, inputs: list[Node]
) -> Node:
    if isinstance(op, Reduce):
        return _reduction(graph, op.fold, inputs[0], op.axes, dtype)
    if isinstance(op, Scan):
        return _scan(graph, "cumsum" if op.fold == "sum" else op.fold, inputs[0], op.axis, dtype)
    if not isinstance(op, Update | Scatter):
        return graph.add(op, shape, dtype, *inputs)
    region = op.region
    old, *given = inputs
    given = [graph.broadcast(each, region.shape) for each in given]
    if isinstance(op, Update) and region.contiguous and region.size == math.prod(shape):
        value = given[0] if given[0].facts & NUMBER else graph.view(given[0], dense(shape))
        node = graph.add(CONVERT, shape, dtype, value)
    else:
        node = graph.add(op, shape, dtype, graph.view(old, dense(shape), dtype), *given)
    node.replaces = old
    return node


def _strides(node: Node, depth: int = 0) -> Shape | None:
    """Those of the largest array that `node` reads element for element; `None` if all that it
    reads is broadcast, and so lies in a cache."""
    seen, stack = 0, [node]
    while stack and (seen := seen + 1) < 32:
        each = stack.pop()
        if isinstance(each.op, Apply | Convert):
            stack += [i for i in reversed(each.inputs) if not i.facts & NUMBER]
        elif (
            isinstance(each.op, Reduce)
            and depth < 2
            and _strides(each.inputs[0], depth + 1) is None
        ):
            continue
        elif not isinstance(each.op, Layout):
            return dense(node.shape).strides
        elif not each.op.repeats() or each.inputs[0].size * 8 > node.size:
            source = each.inputs[0]
            inner = _strides(source, depth + 1) if depth < 2 else dense(source.shape).strides
            if inner is not None:
                return _transposed(each.op, source.shape, inner) or each.op.strides
    return dense(node.shape).strides if stack else None


def _transposed(view: Layout, shape: Shape, inner: Shape) -> Shape | None:
    """If `view` only reorders the axes of `shape`, their strides `inner` in its order."""
    axes = {(n, step): own for n, step, own in zip(shape, dense(shape).strides, inner, strict=True)}
    pairs = list(zip(view.shape, view.strides, strict=True))
    if view.size != math.prod(shape) or any(pair[0] > 1 and pair not in axes for pair in pairs):
        return None
    return tuple(axes.get(pair, 0) for pair in pairs)


def _is_across(target: Target, x: Node, axes: Shape, strides: Shape | None) -> bool:
    long = [a for a, n in enumerate(x.shape) if n > 1]
    if strides is None:
        long = [a for a in long if x.shape[a] > SHORT or a in axes]
        rows = x.size // math.prod(x.shape[a] for a in axes)
        many = rows >= _GPU_THREADS if target.gpu else rows >= 256 and x.size <= rows * MOST_TERMS
        return many or (bool(long) and long[-1] not in axes)
    moving = [a for a in long if strides[a]]
    # In a sliding window, both a term's neighbour and a result's are the next element.
    moving.sort(key=lambda a: (abs(strides[a]), a in axes or x.shape[a] < 256, -a))
    return bool(moving) and moving[0] not in axes


def _steps_across(x: Node, strides: Shape, axes: Shape) -> set[int]:
    """From one result's terms to the next one's."""
    return {step for a, step in enumerate(strides) if step and a not in axes and x.shape[a] > 1}


def _chunk(target: Target, rows: int, terms: int, across: bool, scan: bool) -> int:
    """The length of the runs into which a fold is cut, or 0."""
    if across:
        chunk = MOST_TERMS
        while target.gpu and chunk > 16 and rows * terms < chunk * _GPU_THREADS:
            chunk //= 2
        # A scan is sequential by its definition, so it is cut only to have more threads.
        busy = rows >= (1 << 15 if target.gpu else 64)
        whole = terms <= MOST_TERMS or (scan and busy)
        chunk *= 1 if target.gpu or not scan else 32
        return 0 if whole or terms <= chunk else chunk
    if not target.gpu:
        return 0 if terms <= (1 << 16 if rows >= 8 else 1 << 14) else 1 << 13
    if scan:
        return 0 if terms <= 2048 or (rows >= 2048 and terms <= 1 << 16) else 1024
    if terms <= (1024 * MOST_TERMS if rows >= 256 else 1 << 14):
        return 0
    return 1 << (14 if rows * terms >= 1 << 25 else 12)


def is_in_turn(shape: Shape, axes: Shape) -> bool:
    """Whether a small reduction takes its terms one by one. Its order depends on its shape alone."""
    terms = math.prod(shape[axis] for axis in axes)
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    return terms <= SHORT or (terms <= 64 and long[-1] not in axes)


def _reduction(graph: NodeGraph, fold: Fold, x: Node, axes: Shape, dtype: DType) -> Node:
    shape = tuple(n for a, n in enumerate(x.shape) if a not in axes)
    terms, rows = math.prod(x.shape[a] for a in axes), math.prod(shape)
    if terms > SHORT and x.size < settings.small:
        return graph.add(Sweep(fold, axes, False, is_in_turn(x.shape, axes)), shape, dtype, x)
    strides = _strides(x)
    across = _is_across(graph.target, x, axes, strides)
    short = SHORT_ACROSS if across or strides is None else SHORT
    if across and strides and {strides[a] for a in axes} <= _steps_across(x, strides, axes):
        short = _WINDOW
    if terms <= short:
        return graph.add(Reduce(fold, axes), shape, dtype, x)

    if graph.target.gpu and terms > 64 and x.size <= CACHED_TERMS:
        # Teams along the terms waste most of each line, but need no second kernel.
        across = False
    locates = fold.startswith("arg")
    partial = widened(x.dtype)
    long = [a for a in axes if x.shape[a] > 1]
    if not locates and not across and len(long) > 1:
        # Row by row, the terms need no division to be found, and other work on the rows can join.
        inner = min(reversed(long), key=lambda a: abs(strides[a]) or math.inf if strides else 0)
        if x.shape[inner] >= (512 if graph.target.gpu else 32) and _moves(x):
            first = _reduction(graph, fold, x, (inner,), partial)
            rest = tuple(a - (a > inner) for a in axes if a != inner)
            return _reduction(graph, fold, first, rest, dtype)

    if not locates and not across and not graph.target.gpu:
        # The same for the axes at the end, where others lie between them and the rest.
        tail = tuple(a for a in axes if all(b in axes for b in range(a, len(x.shape))))
        if tail and long[0] < tail[0] and math.prod(x.shape[a] for a in tail) >= 32:
            first = _reduction(graph, fold, x, tail, partial)
            return _reduction(graph, fold, first, axes[: -len(tail)], dtype)

    chunk = _chunk(graph.target, rows, terms, across, scan=False)
    if not chunk:
        return graph.add(Sweep(fold, axes, False, across), shape, dtype, x)
    sweep = Sweep(fold, axes, False, across, chunk)
    runs, last = sweep.with_run(shape, -(-terms // chunk)), (0 if across else len(shape),)
    if not locates:
        return _reduction(graph, fold, graph.add(sweep, runs, partial, x), last, dtype)
    extreme = replace(sweep, fold="max" if fold == "argmax" else "min")
    values, places = graph.add(extreme, runs, partial, x), graph.add(sweep, runs, dtypes.int64, x)
    best = _reduction(graph, fold, values, last, dtypes.int64)
    return graph.add(PICK_FIRST if across else PICK_LAST, shape, dtype, places, best)


PICK_FIRST, PICK_LAST = Gather(-1), Gather(-2)
"""From each line of the first input along its first or its last axis, the element at the place that
the second input gives for that line."""


def _moves(node: Node) -> bool:
    """Whether `node` is more than a function of dense arrays of its own shape."""
    seen, stack = set[Node](), [node]
    while stack and len(seen) < 64:
        each = stack.pop()
        if each not in seen:
            seen.add(each)
            if isinstance(each.op, Apply | Convert):
                stack += each.inputs
            elif each.op is not None and not (isinstance(each.op, Layout) and each.size == 1):
                return True
    return bool(stack)


def _scan(graph: NodeGraph, fold: Fold, x: Node, axis: int, dtype: DType) -> Node:
    terms = x.shape[axis]
    if terms == 1:
        return graph.add(CONVERT, x.shape, dtype, x)
    across = _is_across(graph.target, x, (axis,), _strides(x) or dense(x.shape).strides)
    chunk = _chunk(graph.target, x.size // terms, terms, across, scan=True)
    if not chunk:
        return graph.add(Sweep(fold, (axis,), True, across), x.shape, dtype, x)
    sweep, partial = Sweep(fold, (axis,), False, across, chunk), widened(x.dtype)
    runs = sweep.with_run((*x.shape[:axis], *x.shape[axis + 1 :]), -(-terms // chunk))
    totals = graph.add(sweep, runs, partial, x)
    running = _scan(graph, fold, totals, 0 if across else len(runs) - 1, partial)
    return graph.add(Sweep(fold, (axis,), True, across, chunk), x.shape, dtype, x, running)
