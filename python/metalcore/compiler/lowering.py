"""Each primitive's rule: the value of one element, from those of its inputs.

Where a node chooses between inputs, all are computed and one is selected. So coordinates may lie
outside a node. They stay as they are, which lets equal loads be found, and a load clamps them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from metalcore.compiler import scalars
from metalcore.compiler.nodes import Node, Sweep
from metalcore.compiler.scalars import value_type
from metalcore.compiler.simplify import PICK_FIRST, PICK_LAST
from metalcore.compiler.target import Target
from metalcore.compiler.values import ZERO, Index, Value, Values, depends
from metalcore.graph import dtypes
from metalcore.graph.boxes import Box, box_of, frame_of
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, dense
from metalcore.graph.listing import NUMBER
from metalcore.graph.primitives import (
    Apply,
    Concatenate,
    Convert,
    Empty,
    Gather,
    Iota,
    Pad,
    Place,
    Reduce,
    Update,
)

Coordinates = tuple[Index, ...]
Rule = Generator[tuple[Node, Coordinates], Value, Value]
"""It yields the elements that it needs, so that a long chain needs no deep stack."""

MOST_VALUES = 6000
_JOINS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


class Unfit(Exception):
    """One kernel cannot compute these nodes."""


class Loop(NamedTuple):
    """A kernel's one loop, over `terms` terms or, with `chunk`, over the `run`th run of them."""

    term: Index
    terms: int
    chunk: int
    run: Index
    across: bool


class Lowering(Values):
    def __init__(
        self, target: Target, loaded: Callable[[Node], bool], most: int = MOST_VALUES
    ) -> None:
        super().__init__()
        self.most = most
        self.target = target
        self.loaded = loaded
        """Whether a node is read from memory."""
        self.loop: Loop | None = None
        self.elements: dict[tuple[Node, Coordinates], Value] = {}

    def element(self, node: Node, at: Coordinates) -> Value:
        wanted, waiting = (node, at), []
        while True:
            value = self.elements.get(wanted)
            if value is None:
                node, at = wanted
                if node.facts & NUMBER:
                    value = self.make("number", value_type(node.dtype), "", detail=node, cost=0)
                elif self.loaded(node):
                    value = self._load(node, self._place(node, at), node.dtype)
                elif len(self.elements) > 2 * MOST_VALUES or len(self.known) > self.most:
                    raise Unfit
                else:
                    rule = _RULES.get(type(node.op))
                    if rule is None:
                        raise Unfit
                    waiting.append((wanted, rule(self, node, node.op, at)))
            while waiting:
                try:
                    wanted = waiting[-1][1].send(value)  # type: ignore[arg-type]
                    break
                except StopIteration as done:
                    value = self.elements[waiting.pop()[0]] = done.value
            else:
                assert value is not None
                return value

    def inside(self, shape: tuple[int, ...], at: Coordinates) -> Coordinates:
        return tuple(map(self.clamped, at, shape))

    def shifted(self, place: Index, node: Node) -> Index:
        """A shift has no range, since places are compared only where they move together."""
        if node.shift is None:
            return place
        shift = self.atom("shift", 0, 0, self.element(node.shift, ()))
        return self.combined(0, [(place, 1), (shift, 1)])

    def _place(self, node: Node, at: Coordinates) -> Index:
        return self.flat(self.inside(node.shape, at), dense(node.shape).strides)

    def _load(self, node: Node, place: Index, dtype: DType) -> Value:
        kind = scalars.memory_type(dtype)
        value = self.make("load", kind, "", place, detail=(node, dtype), cost=2)
        return scalars.from_memory(self, value, dtype)

    def _select(self, condition: Value, a: Value, b: Value) -> Value:
        return (
            a if a is b else self.make("select", a.type, "ops::where({}, {}, {})", condition, a, b)
        )

    def _as(self, node: Node, at: Coordinates, dtype: DType) -> Rule:
        value = yield node, () if node.facts & NUMBER else at
        return scalars.converted(self, value, node.dtype, dtype)

    def _weight(self, dtype: DType) -> float:
        wide = dtypes.real_part(dtype).itemsize == 8
        return (4 if dtype.kind == "c" else 1) * (
            1 if not wide else self.target.wide if dtype.kind in "fc" else 2
        )

    def _empty(self, node: Node, op: Empty, at: Coordinates) -> Rule:
        yield from ()
        return self.make("plain", value_type(node.dtype), f"{value_type(node.dtype)}(0)", cost=0)

    def _iota(self, node: Node, op: Iota, at: Coordinates) -> Rule:
        yield from ()
        return self.make("iota", "long", "long({})", self._place(node, at), detail=node.size)

    def _convert(self, node: Node, op: Convert, at: Coordinates) -> Rule:
        return self._as(node.inputs[0], at, node.dtype)

    def _apply(self, node: Node, op: Apply, at: Coordinates) -> Rule:
        args = []
        for each, dtype in zip(node.inputs, op.inputs, strict=True):
            value = yield each, () if each.facts & NUMBER else at
            args.append(scalars.converted(self, value, each.dtype, dtype))
        text = f"{op.callee}({', '.join(['{}'] * len(args))})"
        cost = op.cost * self._weight(op.inputs[-1])
        value = self.make("apply", value_type(node.dtype), text, *args, detail=op.name, cost=cost)
        return scalars.rounded(self, value, node.dtype)

    def _within(self, box: Box, at: Coordinates) -> Coordinates:
        parts: list[list[tuple[Index, int]]] = [[] for _ in box.corner]
        for index, move in zip(at, box.moves, strict=True):
            if move:
                parts[move[0]].append((index, move[1]))
        return tuple(map(self.combined, box.corner, parts))

    def _view(self, node: Node, layout: Layout, at: Coordinates) -> Rule:
        (base,) = node.inputs
        if node.shift and not self.loaded(base):
            raise Unfit
        if base.dtype is node.dtype and not node.shift:
            frame = frame_of(layout, dense(base.shape))
            if (own := box_of(layout, base.shape)) and own.is_one_to_one():
                return (yield base, self._within(own, at))
            if (box := box_of(layout, frame.shape)) and box.is_one_to_one():
                place = self.flat(self.inside(frame.shape, self._within(box, at)), frame.strides)
                if self.loaded(base):
                    return self._load(base, place, node.dtype)
                return (yield base, self.unflat(place, base.shape))
            if own:
                return (yield base, self._within(own, self.inside(layout.shape, at)))
        place = self.flat(self.inside(layout.shape, at), layout.strides, layout.offset)
        if self.loaded(base):
            return self._load(base, self.shifted(place, node), node.dtype)
        if base.dtype is node.dtype:
            return (yield base, self.unflat(place, base.shape))
        kind = value_type(node.dtype)
        if dtypes.real_part(base.dtype) is node.dtype:
            place, half = self.divmod(place, 2)
            whole = yield base, self.unflat(place, base.shape)
            real, imaginary = (self.make("plain", kind, f"{{}}.{p}", whole) for p in ("re", "im"))
            first = self.below(half, 1)
            if isinstance(first, Value):
                return self._select(first, real, imaginary)
            return real if first else imaginary
        if dtypes.real_part(node.dtype) is not base.dtype:
            raise Unfit
        real = yield base, self.unflat(self.combined(0, [(place, 2)]), base.shape)
        imaginary = yield base, self.unflat(self.combined(1, [(place, 2)]), base.shape)
        return self.make("plain", kind, f"{kind}({{}}, {{}})", real, imaginary)

    def _between(
        self, index: Index, first: int, last: int, extent: int
    ) -> list[tuple[Value | bool, bool]]:
        """The conditions for a coordinate, of an axis of `extent`, to lie from `first` to `last`."""
        return [
            (first > 0 and self.below(index, first), False),
            (last >= extent - 1 or self.below(index, last + 1), True),
        ]

    def _either(
        self, condition: Value | bool, a: Callable[[], Rule], b: Callable[[], Rule]
    ) -> Rule:
        if not isinstance(condition, Value):
            return (yield from (a if condition else b)())
        return self._select(condition, (yield from a()), (yield from b()))

    def _pad(self, node: Node, op: Pad, at: Coordinates) -> Rule:
        x = node.inputs[0]
        moved, conditions = [], []
        for index, before, extent, padded in zip(at, op.before, x.shape, node.shape, strict=True):
            if before or extent != padded:
                if op.mode == "constant":
                    conditions += self._between(index, before, before + extent - 1, padded)
                index = self._beyond(index.plus(-before), extent, op)
            moved.append(index)
        return self._either(
            self.both(conditions),
            lambda: self._as(x, tuple(moved), node.dtype),
            lambda: self._as(node.inputs[1], (), node.dtype),
        )

    def _beyond(self, index: Index, extent: int, op: Pad) -> Index:
        if op.mode == "constant":
            return index
        if op.mode == "edge" or extent == 1:
            return self.clamped(index, extent)
        if op.mode == "wrap":
            return self.wrapped(index, extent)
        # Mirrored about the last element, or just past it, and so again about the first.
        gap = op.mode == "symmetric"
        low, high = index.range()
        if low < 1 - extent - gap or high > 2 * (extent - 1) + gap:
            index = self.wrapped(index, 2 * (extent - 1 + gap))
        elif low < 0:
            index = self.atom("mirrored", 0, max(high, -low - gap), index, 0, -gap)
        if index.range()[1] < extent:
            return index
        flipped = self.combined(0, [(index, -1)])
        mirror = self.atom("mirrored", 1 - extent, 0, flipped, 1 - extent, 2 - 2 * extent - gap)
        return self.combined(0, [(mirror, -1)])

    def _concatenate(self, node: Node, op: Concatenate, at: Coordinates) -> Rule:
        axis, start = op.axis, 0
        low, high = (min(max(end, 0), node.shape[axis] - 1) for end in at[axis].range())
        value = None
        for piece in node.inputs:
            end = start + piece.shape[axis]
            if start <= high and low < end:
                within = (*at[:axis], at[axis].plus(-start), *at[axis + 1 :])
                own = yield from self._as(piece, within, node.dtype)
                earlier = self.below(at[axis], start)
                value = self._select(earlier, value, own) if value else own  # type: ignore[arg-type]
            start = end
        assert value is not None
        return value

    def _update(self, node: Node, op: Update, at: Coordinates) -> Rule:
        old, new = node.inputs
        box = box_of(op.region, node.shape)
        if box is None or not box.is_one_to_one() or node.shift:
            raise Unfit
        runs = {move[0]: (own, move[1]) for own, move in enumerate(box.moves) if move}
        within, conditions = [ZERO] * len(box.moves), []
        for axis, (index, corner) in enumerate(zip(at, box.corner, strict=True)):
            own, step = runs.get(axis, (-1, 0))
            far = corner + step * (op.region.shape[own] - 1) if step else corner
            conditions += self._between(index, min(corner, far), max(corner, far), node.shape[axis])
            if step:
                distance = self.combined(0, [(index.plus(-corner), 1 if step > 0 else -1)])
                within[own], rest = self.divmod(distance, abs(step))
                conditions.append((self.below(rest, 1), True))
        return self._either(
            self.both(conditions),
            lambda: self._as(new, tuple(within), node.dtype),
            lambda: self._as(old, at, node.dtype),
        )

    def _checked(self, node: Node, op: Place, at: Coordinates) -> Rule:
        (given,) = node.inputs
        # Only indices that are really there may be reported.
        value = yield given, self.inside(node.shape, at)
        text = f"checked_place(long({{}}), {op.axis}, {{}}, {{}}, status)"
        if given.dtype is dtypes.uint64:
            value = self.make("plain", "ulong", "metal::min({}, ulong(1) << 62)", value)
        return self.make("place", "long", text, value, op.extent, op.otherwise, cost=4)

    def _gather(self, node: Node, op: Gather, at: Coordinates) -> Rule:
        x, *picks = node.inputs
        rank = len(picks[0].shape)
        before = max(op.before, 0)
        places = []
        for pick, extent in zip(picks, x.shape[-1:] if op is PICK_LAST else x.shape, strict=False):
            value = yield pick, at[before : before + rank]
            places.append(self.atom("given", 0, extent - 1, value))
        if op is PICK_FIRST or op is PICK_LAST:
            return (yield x, (*places, *at) if op is PICK_FIRST else (*at, *places))
        value = yield x, (*places, *at[:before], *at[before + rank :])
        for place in places:
            # An index is checked even where every place holds the same value.
            if not depends(value, place.terms[0][0]):
                value = self.make("plain", value.type, "((void)({}), {})", place, value, cost=0)
        return value

    def _unrolled(self, node: Node, op: Reduce, at: Coordinates) -> Rule:
        (x,) = node.inputs
        kind, weight = value_type(x.dtype), self._weight(x.dtype)
        total = best = None
        for number, term in enumerate(itertools.product(*(range(x.shape[a]) for a in op.axes))):
            value = yield x, spread(at, op.axes, tuple(map(Index, term)))
            if op.fold.startswith("arg"):
                place = self.make("plain", "long", f"{number}l", cost=0)
                if total and best:
                    text = f"fold::{op.fold}<{kind}>::beats({{}}, {{}})"
                    beats = self.make("apply", "bool", text, value, total, detail=op.fold, cost=3)
                    value, place = (
                        self._select(beats, value, total),
                        self._select(beats, place, best),
                    )
                total, best = value, place
            elif total:
                text = f"ops::{_JOINS.get(op.fold, op.fold)}({{}}, {{}})"
                total = self.make("apply", kind, text, total, value, detail=op.fold, cost=weight)
            else:
                total = value
        assert total is not None
        if op.fold == "sum" and dtypes.kind_of(x.dtype) in "fc":
            # A sum of negative zeros is positive.
            total = self.make("plain", kind, f"{{}} + {kind}(0)", total)
        return best or scalars.rounded(self, total, node.dtype)

    def _sweep(self, node: Node, op: Sweep, at: Coordinates) -> Rule:
        x, loop = node.inputs[0], self.loop
        extents = tuple(x.shape[axis] for axis in op.axes)
        if loop is None or (loop.terms, loop.chunk) != (math.prod(extents), op.chunk):
            raise Unfit
        if op.scan:
            row, own = (*at[: op.axes[0]], *at[op.axes[0] + 1 :]), at[op.axes[0]] == loop.term
        else:
            row, run = op.without_run(at) if op.chunk else (at, loop.run)
            own = run == loop.run
        if not own or any(index.varies & loop.term.varies for index in row):
            raise Unfit
        term = yield x, spread(row, op.axes, self.unflat(loop.term, extents))
        kind, args = value_type(x.dtype), [term]
        if op.scan and op.chunk:
            start = yield node.inputs[1], op.with_run(row, loop.run.plus(-1))
            identity = self.make("plain", kind, f"fold::{op.fold}<{kind}>::identity()", cost=0)
            first = self.below(loop.run, 1)
            assert isinstance(first, Value)
            args.append(self._select(first, identity, start))
        if kind == "bool" and not self.target.gpu and op.fold in ("max", "min") and not op.scan:
            # No host compiler makes vectors of bools.
            args = [self.make("plain", "int", "int({})", term)]
        result = "long" if op.fold.startswith("arg") else args[0].type
        cost = self._weight(x.dtype) * (8 if op.scan else 1)
        total = self.make("scan" if op.scan else "total", result, op.fold, *args, cost=cost)
        varies = term.varies | loop.run.varies | loop.term.varies
        for bits in (*(arg.varies for arg in args), *(index.varies for index in row)):
            varies |= bits
        total.varies = varies if op.scan else varies & ~loop.term.varies
        total.phase = max(arg.phase for arg in args) + 1
        if result == "int" and kind == "bool":
            return self.make("plain", kind, "{} != 0", total)
        return total if op.fold.startswith("arg") else scalars.rounded(self, total, node.dtype)


def spread(kept: Coordinates, axes: tuple[int, ...], along: Coordinates) -> Coordinates:
    """Coordinates that are `along` on these axes and `kept` on the others."""
    found, others = dict(zip(axes, along, strict=True)), iter(kept)
    rank = len(kept) + len(axes)
    return tuple(found[axis] if axis in found else next(others) for axis in range(rank))


_RULES: dict[type, Callable[[Lowering, Node, Any, Coordinates], Rule]] = {
    Empty: Lowering._empty,
    Iota: Lowering._iota,
    Convert: Lowering._convert,
    Apply: Lowering._apply,
    Layout: Lowering._view,
    Pad: Lowering._pad,
    Concatenate: Lowering._concatenate,
    Update: Lowering._update,
    Place: Lowering._checked,
    Gather: Lowering._gather,
    Reduce: Lowering._unrolled,
    Sweep: Lowering._sweep,
}
