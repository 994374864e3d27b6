"""The Map and Tile templates on a GPU. A thread loads for all its points before it stores."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from metalcore.compiler.bodies import Axis, Body, Store, step_of
from metalcore.compiler.emit.stretches import plain_stretches
from metalcore.compiler.emit.writer import Launch, Writer, cone, parts_of
from metalcore.compiler.target import SIMD_WIDTH, settings
from metalcore.compiler.values import INDEX, Index, Value

_TILE_BYTES = 32 << 10
_PLACE = "Index(group.{0}) * Index(lanes.{0}) + Index(lane.{0})"


def write(writer: Writer) -> Launch:
    body = writer.body
    if turned := transposed_loads(body):
        return _tile(writer, *turned)
    axes = body.axes
    held, most = writer.form.held(_held(body)), writer.form.threads
    parts = [axes[:1], axes[1:2], axes[2:]]
    extents = [math.prod(axis.extent for axis in part) for part in parts]
    # Along the slowest axis a stencil's points share their loads; along x they are interleaved.
    long = [d for d in (1, 2) if len(parts[d]) == 1 and extents[d] >= 4 * held]
    along = max(long, default=0)
    shares = bool(along) and body.shared_along(parts[along][0].variable) > 0
    if along and not shares:
        along = 0 if extents[0] >= 2 * most * held else 1 if extents[1] >= 4 * held else along
        along = max([along, *long], key=lambda d: _saved(body, parts[d][0]))
        along = (0 if along else long[0]) if writer.form.crosswise else along
    if not along and extents[0] < most * held // 2:
        held = 1
    counts = [-(-n // held) if d == along else n for d, n in enumerate(extents)]
    threads = _threadgroup(counts, most, interleaved=not along and held > 1)

    firsts = []
    for d, (name, part) in enumerate(zip("xyz", parts, strict=True)):
        place = _PLACE.format(name)
        if d == along and held > 1:
            place = (
                f"({place}) * {held}" if d else f"Index(group.x) * {most * held} + Index(lane.x)"
            )
        firsts.append(writer.let(INDEX, place, "i") if part else "")
        if part and (not writer.sized or extents[d] % (threads[d] * (held if d == along else 1))):
            writer.line(f"if ({firsts[d]} >= {writer.size(extents[d], part[0].variable)}) return;")
        if d != along or held == 1:
            writer.bind(part, firsts[d])
    if held == 1:
        writer.store_all(body.stores)
    else:
        axis, step = parts[along][0], 1 if along else most
        exact = writer.sized and axis.extent % (held * step) == 0
        writer.compute(parts_of(body.stores), axis.variable.varies)

        def point() -> list[str]:
            return at_point(writer, axis.variable, firsts[along], step, writer.extent(axis), exact)

        def inner_point() -> list[str]:
            return at_point(writer, axis.variable, firsts[along], step, "", True)

        roots = parts_of(body.stores)
        interior = plain_stretches(writer, axis.variable, axis.extent, roots) if shares else []
        if len(interior) != 1:
            compute_then_store(writer, body.stores, held, point)
        else:
            (first, last), own = interior[0], firsts[along]
            low, high = writer.size(first, "interior"), writer.size(last + 1 - held, "to")
            with writer.block(f"if ({own} >= {low} && {own} <= {high})"):
                writer.narrowed = axis.variable, first, last
                compute_then_store(writer, body.stores, held, inner_point)
                writer.narrowed = None
                writer.line("return;")
            ends = f"i < {own} + {held} && i < {writer.extent(axis)}"
            with writer.block(f"for (Index i = {own}; {ends}; ++i)", "nounroll"):
                writer.names[axis.variable] = "i"
                writer.store_all(body.stores)
    groups = [-(-count // size) for count, size in zip(counts, threads, strict=True)]
    return Launch("map", (groups[0], groups[1], groups[2]), threads)


def at_point(
    writer: Writer, variable: Value, first: str, step: int, end: str, exact: bool, spare: str = ""
) -> list[str]:
    """Names `variable` for a thread's `u`th point, and gives the conditions for that to exist.

    Past the end it repeats the first point, or `spare`, so that loads need no branch.
    """
    place = writer.names[variable] = writer.let(INDEX, f"{first} + u * {step}", "i")
    if exact:
        return []
    inside = writer.let("bool", f"{place} < {end}")
    writer.names[variable] = writer.let(INDEX, f"{inside} ? {place} : {spare or first}", "i")
    return [inside]


def compute_then_store(
    writer: Writer,
    stores: Sequence[Store],
    count: int,
    point: Callable[[], list[str]],
    also: Callable[[list[str]], None] | None = None,
) -> None:
    """Two loops over a thread's points. `also` adds to the first."""
    kept = [
        {part: writer.fresh("k") for part in (store.value, *_data_of(store))} for store in stores
    ]
    for arrays in kept:
        for value, name in arrays.items():
            writer.line(f"{value.type} {name}[{count}];")
    with writer.block(f"for (int u = 0; u < {count}; ++u)", "unroll"):
        conditions = point()
        if also:
            also(conditions)
        for arrays in kept:
            for value, name in arrays.items():
                writer.line(f"{name}[u] = {writer.value(value)};")
    if stores:
        with writer.block(f"for (int u = 0; u < {count}; ++u)", "unroll"):
            conditions = point()
            for store, arrays in zip(stores, kept, strict=True):
                writer.names.update({value: f"{name}[u]" for value, name in arrays.items()})
                writer.store(store, only_if=conditions)


def _data_of(store: Store) -> list[Value]:
    """What decides the place of a scatter's store."""
    given = [atom for atom, _ in store.place.terms if atom.kind == "given"]
    return given + ([store.only_if] if store.only_if else [])


def _saved(body: Body, axis: Axis) -> int:
    """The loads that a thread's points along `axis` share, by cost. One plain load counts for 0."""
    steps = [
        1 + min(step_of(place, body.axes[0].variable), SIMD_WIDTH)
        for places in body.loads.values()
        for place in places
        if not place.varies & axis.variable.varies
    ]
    return sum(steps) // 3


def _held(body: Body) -> int:
    """The points of a thread: enough to keep the memory busy."""
    work = sum(value.cost for value in body.values)
    if body.points < 32 * settings.small or work > 1500:
        return 1
    streams = [dtype.itemsize for node, dtype in body.loads if 8 * node.size >= body.points]
    width = max(sum(streams), *(store.node.dtype.itemsize for store in body.stores))
    narrow = work < 60 and width <= (4 if len(body.axes) > 1 else 2)
    return 8 if narrow else 4 if width <= 16 and work < 120 else 2 if width <= 20 else 1


def _threadgroup(counts: Sequence[int], most: int, interleaved: bool) -> tuple[int, int, int]:
    if interleaved:
        return most, 1, 1
    widths = (most,) if counts[1] == 1 else (64, 128, 32) if counts[2] > 1 else (128, 64, 32)
    x = (
        counts[0]
        if counts[0] < widths[0]
        else min(widths, key=lambda w: -counts[0] % w * 16 // counts[0])
    )
    y = min(counts[1], most // x)
    return x, y, min(counts[2], most // (x * y), 64)


def transposed_loads(body: Body) -> tuple[Axis, list[Value]] | None:
    """Another axis than the fastest, and the loads that run along it."""
    if body.small or body.loop or len(body.axes) < 2 or body.axes[0].extent < 16:
        return None
    for axis in body.axes[1:]:
        loads = [
            value
            for value in body.values
            if value.kind == "load"
            and isinstance(place := value.args[0], Index)
            and step_of(place, body.axes[0].variable) >= 16
            and step_of(place, axis.variable) == 1
            and all(each.type == INDEX for each in cone([place]))
        ]
        if loads and axis.extent >= 16:
            return axis, loads
    return None


def _tile(writer: Writer, across: Axis, loads: list[Value]) -> Launch:
    body, most = writer.body, writer.form.threads
    along, rest = body.axes[0], [axis for axis in body.axes[1:] if axis != across]
    widths = [load.detail[1].itemsize for load in loads]
    roomy = sum(widths) <= 4 and min(along.extent, across.extent) >= 64 and len(body.values) < 40
    side, rows = 64 if roomy else 32, most // SIMD_WIDTH
    while sum(widths[: len(loads)]) * side * (side + 1) > _TILE_BYTES:
        loads = loads[:-1]
    tiles = {load: writer.fresh("tile") for load in loads}
    for load, name in tiles.items():
        writer.line(f"threadgroup {load.type} {name}[{side}][{side + 1}];")
    writer.bind(rest, "Index(group.z)")

    def each_point(fast: Axis, slow: Axis, emit: Callable[[], None]) -> None:
        with writer.block(f"for (int u = 0; u < {side * side // most}; ++u)", "unroll"):
            per_row = side // SIMD_WIDTH
            writer.line(f"const int near = int(lane.x) + u % {per_row} * {SIMD_WIDTH};")
            writer.line(f"const int far = int(lane.y) + u / {per_row} * {rows};")
            conditions = []
            for axis, local in ((fast, "near"), (slow, "far")):
                corner = f"Index(group.{'x' if axis == along else 'y'}) * {side}"
                writer.names[axis.variable] = place = writer.let(INDEX, f"{corner} + {local}", "i")
                if not writer.sized or axis.extent % side:
                    conditions.append(f"{place} < {writer.extent(axis)}")
            with writer.block(f"if ({' && '.join(conditions)})" if conditions else ""):
                emit()

    def stage() -> None:
        for load, name in tiles.items():
            writer.line(f"{name}[far][near] = {writer.value(load)};")

    def finish() -> None:
        writer.names.update({load: f"{name}[near][far]" for load, name in tiles.items()})
        writer.store_all(body.stores)

    each_point(across, along, stage)
    writer.line("metal::threadgroup_barrier(metal::mem_flags::mem_threadgroup);")
    each_point(along, across, finish)
    planes = math.prod(axis.extent for axis in rest)
    groups = -(-along.extent // side), -(-across.extent // side), planes
    return Launch("tile", groups, (SIMD_WIDTH, rows, 1))
