"""The Map and Tile templates on a CPU."""

from __future__ import annotations

import math
from contextlib import ExitStack

from metalcore.compiler.emit.cpu_loops import (
    ONE,
    RUN,
    span_of,
    sweep,
)
from metalcore.compiler.emit.gpu_map import transposed_loads
from metalcore.compiler.emit.writer import Launch, Writer, parts_of

_TILE = 64


def write(writer: Writer) -> Launch:
    body = writer.body
    if not body.axes:
        writer.store_all(body.stores)
        return Launch("map", ONE, ONE)
    inner, *outer = body.axes
    run, rows = RUN, max(1, RUN // 4 // inner.extent)
    if turned := transposed_loads(body):
        outer.sort(key=lambda axis: axis != turned[0])
        run = rows = _TILE
    writer.bind(outer[1:], "Index(group.z)")
    begin, end = span_of(writer, "x", inner.extent, run, inner.variable)
    with ExitStack() as stack:
        if outer:
            first, last = span_of(writer, "y", outer[0].extent, rows, outer[0].variable)
            lines_head = f"for (Index row = {first}; row < {last}; ++row)"
            if turned:
                # Lines that lie a power of two apart evict each other, so each is read whole.
                tiles = {load: writer.fresh("tile") for load in turned[1]}
                place = f"[i - {begin}][row - {first}]"
                for load, name in tiles.items():
                    writer.line(f"{load.type} {name}[{_TILE}][{_TILE + 1}];")
                with (
                    writer.block(f"for (Index i = {begin}; i < {end}; ++i)"),
                    writer.block(lines_head),
                ):
                    writer.names.update({inner.variable: "i", outer[0].variable: "row"})
                    for load, name in tiles.items():
                        writer.line(f"{name}{place} = {writer.value(load)};")
                writer.names.update({load: name + place for load, name in tiles.items()})
            stack.enter_context(writer.block(lines_head))
            writer.names[outer[0].variable] = "row"
        roots = parts_of(body.stores)
        sweep(
            writer,
            inner,
            (begin, end),
            roots,
            lambda: writer.store_all(body.stores),
            not writer.overwrites_input,
        )
    lines = -(-outer[0].extent // rows) if outer else 1
    planes = math.prod(axis.extent for axis in outer[1:])
    return Launch("tile" if turned else "map", (-(-inner.extent // run), lines, planes), ONE)
