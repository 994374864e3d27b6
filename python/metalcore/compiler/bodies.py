"""The body of one kernel: its variables, the values that it computes and where it stores them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from metalcore.compiler import scalars
from metalcore.compiler.lowering import Coordinates, Loop, Lowering, Unfit, spread
from metalcore.compiler.nodes import Node, Sweep
from metalcore.compiler.target import MAX_ARGUMENT_BYTES, MAX_BUFFERS, Target, settings
from metalcore.compiler.values import ZERO, Index, Value, apart, operands
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import Layout, Shape, dense
from metalcore.graph.listing import NUMBER
from metalcore.graph.primitives import Concatenate, Pad, Scatter, Update

MOST_UNROLLED = 32
_FEWEST_TEAMS = 64
"""Rows are not joined to leave a GPU fewer teams than this."""


class Store(NamedTuple):
    node: Node
    place: Index
    value: Value
    only_if: Value | None = None


class Axis(NamedTuple):
    """A variable that runs in parallel. It may stand for several that only ever move as one."""

    variable: Value
    extent: int


@dataclass
class Body:
    target: Target
    variables: list[Value]
    """Those that run in parallel."""
    loop: Loop | None
    stores: list[Store]
    values: list[Value]
    """Each comes after its operands."""
    patches: bool
    """Whether it writes only part of its one output, which must hold the old value."""

    @cached_property
    def loads(self) -> dict[tuple[Node, DType], list[Index]]:
        found: dict[tuple[Node, DType], list[Index]] = {}
        for value in self.values:
            if value.kind == "load":
                found.setdefault(value.detail, []).append(value.args[0])  # type: ignore[arg-type]
        return found

    @cached_property
    def sources(self) -> dict[Node, None]:
        return dict.fromkeys(node for node, _ in self.loads)

    @cached_property
    def outputs(self) -> dict[Node, None]:
        return dict.fromkeys(store.node for store in self.stores)

    @cached_property
    def rows(self) -> int:
        return math.prod(variable.high + 1 for variable in self.variables)

    @cached_property
    def points(self) -> int:
        return self.rows * (self.loop.chunk or self.loop.terms if self.loop else 1)

    @property
    def small(self) -> bool:
        return self.points < settings.small

    def indices(self) -> Iterator[Index]:
        for value in self.values:
            yield from (arg for arg in value.args if isinstance(arg, Index))
        yield from (store.place for store in self.stores)
        if self.loop:
            yield self.loop.run

    def accesses(self) -> Iterator[tuple[Index, int]]:
        """The place and the width of each load and store."""
        for (_, dtype), places in self.loads.items():
            yield from ((place, dtype.itemsize) for place in places)
        yield from ((store.place, store.node.dtype.itemsize) for store in self.stores)

    @cached_property
    def axes(self) -> list[Axis]:
        """The parallel axes, fastest first."""
        places = [store.place for store in self.stores]
        if self.loop and self.loop.across:
            moving = self.loop.term.varies
            places = [p for p, _ in self.accesses() if p.varies & moving and p.varies != moving]

        def speed(variable: Value) -> tuple[float, int]:
            steps = [step for place in places if (step := step_of(place, variable))]
            return min(steps, default=math.inf), -variable.number

        factors = [dict(index.terms) for index in set(self.indices())]
        axes: list[Axis] = []
        for variable in sorted(self.variables, key=speed):
            if axes and all(
                each.get(variable, 0) == each.get(axes[-1].variable, 0) * axes[-1].extent
                for each in factors
            ):
                axes[-1] = Axis(axes[-1].variable, axes[-1].extent * (variable.high + 1))
            else:
                axes.append(Axis(variable, variable.high + 1))
        return axes

    def shared_along(self, variable: Value) -> int:
        """How many loads are of what another loads for a neighbouring value of `variable`."""
        count = 0
        for places in self.loads.values():
            lines = set()
            for place in places:
                step = step_of(place, variable)
                others = tuple(term for term in place.terms if not term[0].varies & variable.varies)
                lines.add((others, (place.constant + step // 2) % step if step else place.constant))
            count += len(places) - len(lines)
        return count

    def can_overwrite(self, source: Node, output: Node) -> bool:
        """Whether `output` may be stored in the memory of `source`."""
        places = [store.place for store in self.stores if store.node is output]
        for (node, dtype), loaded in self.loads.items():
            if node is not source:
                continue
            if dtype is not output.dtype:
                return False
            for place in loaded:
                # A thread loads before it stores, but a row's own value is stored by one of many.
                own = place in places and (not self.loop or place.varies & self.loop.term.varies)
                if not own and not all(apart(place, stored) for stored in places):
                    return False
        return True


def step_of(index: Index, variable: Value) -> int:
    """How far `index` mostly moves with each step of `variable`."""
    total = 0
    for atom, factor in index.terms:
        if atom is variable:
            total += abs(factor)
        elif atom.varies & variable.varies and atom.kind != "quotient":
            inner = atom.args[0]
            total += abs(factor) * (step_of(inner, variable) if isinstance(inner, Index) else 16)
    return total


class Piece(NamedTuple):
    """Part of an output: for each point of `shape`, `store` gives what goes where."""

    shape: Shape
    store: Callable[[Lowering, Coordinates], Store]


def _element(lowering: Lowering, node: Node, at: Coordinates, dtype: DType) -> Value:
    value = lowering.element(node, () if node.facts & NUMBER else at)
    value = scalars.converted(lowering, value, node.dtype, dtype)
    return scalars.to_memory(lowering, value, dtype)


def _whole(node: Node) -> Piece:
    def store(lowering: Lowering, at: Coordinates) -> Store:
        place = lowering.flat(at, dense(node.shape).strides)
        return Store(node, place, _element(lowering, node, at, node.dtype))

    return Piece(node.shape, store)


def _patch(node: Node) -> Piece:
    assert isinstance(node.op, Update | Scatter)
    region = node.op.region

    def store(lowering: Lowering, at: Coordinates) -> Store:
        place = lowering.shifted(lowering.flat(at, region.strides, region.offset), node)
        value = _element(lowering, node.inputs[1], at, node.dtype)
        if isinstance(node.op, Update):
            return Store(node, place, value)
        offset = _element(lowering, node.inputs[2], at, dtypes.int64)
        moved = lowering.atom("given", 0, node.size - 1, offset)
        wanted = lowering.make("plain", "bool", "{} >= 0", offset)
        return Store(node, lowering.combined(0, [(place, 1), (moved, 1)]), value, wanted)

    return Piece(region.shape, store)


def _squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def _fitted(lowering: Lowering, at: Coordinates, shape: Shape, wanted: Shape) -> Coordinates:
    """The coordinates of the same element, in C order, under another shape."""
    if _squeezed(shape) != _squeezed(wanted):
        return lowering.unflat(lowering.flat(at, dense(shape).strides), wanted)
    given = (index for index, extent in zip(at, shape, strict=True) if extent != 1)
    return tuple(ZERO if extent == 1 else next(given) for extent in wanted)


def _stacked(node: Node, number: int, loaded: Callable[[Node], bool]) -> Piece:
    """One input of a stack. If it is rolled, the store moves and the work stays, so that inputs
    that are rolled by different amounts share what they have in common."""
    assert isinstance(node.op, Concatenate)
    piece = source = node.inputs[number]
    strides = dense(node.shape).strides
    offset = number * piece.shape[node.op.axis] * strides[node.op.axis]
    op = piece.op
    if isinstance(op, Layout) and op.contiguous and not loaded(piece):
        (base,) = piece.inputs
        if _squeezed(base.shape) == _squeezed(piece.shape) and base.dtype is piece.dtype:
            source = base
    shifts: Shape = (0,) * len(source.shape)
    op = source.op
    if isinstance(op, Pad) and op.mode == "wrap" and not loaded(source):
        (base,) = source.inputs
        if base.shape == source.shape and not isinstance(base.op, Layout | None):
            source, shifts = base, op.before

    def store(lowering: Lowering, at: Coordinates) -> Store:
        moved = tuple(map(lowering.wrapped, map(Index.plus, at, shifts), source.shape))
        place = lowering.flat(_fitted(lowering, moved, source.shape, piece.shape), strides, offset)
        return Store(node, place, _element(lowering, source, at, node.dtype))

    return Piece(source.shape, store)


def _pieces(outputs: Sequence[Node], loaded: Callable[[Node], bool]) -> list[list[Piece]]:
    """The ways to store the outputs by pieces of one size, the most promising first."""
    split: list[Piece] = []
    for node in outputs:
        count = len(node.inputs)
        if (
            isinstance(node.op, Concatenate)
            and count <= MOST_UNROLLED
            and all(each.shape == node.inputs[0].shape for each in node.inputs)
        ):
            split += [_stacked(node, number, loaded) for number in range(count)]
        else:
            split.append(_whole(node))
    whole = [] if len(split) == len(outputs) else [[_whole(node) for node in outputs]]
    return [split, *whole]


def _body(
    target: Target,
    pieces: Sequence[Piece],
    anchor: Node | None,
    loaded: Callable[[Node], bool],
    unrolled: frozenset[int],
    patches: bool,
    most: int,
) -> tuple[Body, Coordinates, Shape]:
    """Also gives the variables of the parallel axes, and their extents."""
    lowering = Lowering(target, loaded, most)
    op = anchor.op if anchor and isinstance(anchor.op, Sweep) else None
    full = anchor.inputs[0].shape if anchor else ()
    extents = tuple(full[axis] for axis in op.axes) if op else ()
    terms = math.prod(extents)
    if op is None:
        shape = max((piece.shape for piece in pieces), key=lambda each: len(_squeezed(each)))
    else:
        shape = tuple(extent for axis, extent in enumerate(full) if axis not in op.axes)
        shape = op.with_run(shape, -(-terms // op.chunk)) if op.chunk else shape
    variables = tuple(ZERO if a in unrolled else lowering.variable(n) for a, n in enumerate(shape))
    parallel = list(lowering.variables)
    if op:
        run = op.without_run(variables)[1] if op.chunk else ZERO
        lowering.loop = Loop(lowering.variable(terms), terms, op.chunk, run, op.across)

    stores = []
    choices = [
        map(Index, range(n)) if a in unrolled else [variables[a]] for a, n in enumerate(shape)
    ]
    for at in itertools.product(*choices):
        for piece in pieces:
            size = math.prod(piece.shape)
            if op and lowering.loop and size == math.prod(full):
                along = lowering.unflat(lowering.loop.term, extents)
                point, frame = (
                    spread(op.without_run(at)[0] if op.chunk else at, op.axes, along),
                    full,
                )
            elif size == math.prod(shape):
                point, frame = at, shape
            else:
                raise Unfit
            stores.append(piece.store(lowering, _fitted(lowering, point, frame, piece.shape)))

    live = set(operands(part for store in stores for part in store[1:] if part is not None))
    values = []
    for value in reversed(lowering.known.values()):
        if value in live:
            values.append(value)
            live.update(operands(value.args))
    body = Body(target, parallel, lowering.loop, stores, values[::-1], patches)
    kinds = [value.kind for value in values]
    numbers = sum(max(v.detail.dtype.itemsize, 4) for v in values if v.kind == "number")
    if (
        len(body.loads) + len(body.outputs) > MAX_BUFFERS
        or numbers > MAX_ARGUMENT_BYTES - 64
        or ("scan" in kinds and _needs_a_total_early(body))
    ):
        raise Unfit
    return body, variables, shape


def _needs_a_total_early(body: Body) -> bool:
    """A kernel with a scan passes over its terms once, so totals come only at its end."""
    assert body.loop
    late: set[Value] = set()
    for value in reversed(body.values):
        if value.kind in ("total", "scan") or value.varies & body.loop.term.varies or value in late:
            late.update(operands(value.args))
    late.update(store.value for store in body.stores if store.place.varies & body.loop.term.varies)
    return any(value.kind == "total" for value in late)


def bodies_for(
    target: Target,
    outputs: Sequence[Node],
    members: Sequence[Node],
    loaded: Callable[[Node], bool],
    patches: bool,
    most: int,
) -> list[Body]:
    """The kernels, if any, that could store `outputs` and compute `members` on the way. It gives up
    on one after making `most` values."""
    sweeps = [node for node in members if isinstance(node.op, Sweep)]
    anchor = max(sweeps, key=lambda node: node.inputs[0].size, default=None)
    for pieces in [[_patch(outputs[0])]] if patches else _pieces(outputs, loaded):
        try:
            plain, variables, shape = _body(
                target, pieces, anchor, loaded, frozenset(), patches, most
            )
        except Unfit:
            continue
        found = [plain]
        for unrolled in _worth_unrolling(plain, variables, shape):
            try:
                found.append(_body(target, pieces, anchor, loaded, unrolled, patches, most)[0])
            except Unfit:
                break
        return found
    return []


def _worth_unrolling(body: Body, variables: Coordinates, shape: Shape) -> list[frozenset[int]]:
    """Sets of short axes along which values are shared, or selected, or too few to fill a vector."""
    if body.small:
        return []
    chosen: list[int] = []
    copies = 1
    for axis in reversed(range(len(shape))):
        bit, extent = variables[axis].varies, shape[axis]
        if not bit or copies * extent > MOST_UNROLLED or (body.loop and body.loop.run.varies & bit):
            continue
        # An edge of a long axis is not worth a copy of the body for each place.
        selects = 3 * sum(v.kind == "below" and v.varies == bit for v in body.values) >= extent
        shares = any(v.varies and not v.varies & bit and v.type != "Index" for v in body.values)
        innermost = body.axes[0].variable.varies == bit and body.axes[0].extent == extent
        on_cpu = innermost and not body.target.gpu
        fills = on_cpu and extent == 8 and body.loop and body.loop.across
        by_teams = body.target.gpu and body.loop and not body.loop.across and not body.loop.chunk
        starves = by_teams and body.rows < _FEWEST_TEAMS * copies * extent
        pays = (extent <= 16 and shares) or (extent <= 9 and on_cpu)
        if selects or (pays and not fills and not starves):
            chosen.append(axis)
            copies *= extent
    return [frozenset(chosen[:count]) for count in range(1, len(chosen) + 1)]
