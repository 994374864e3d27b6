"""A CPU's thread runs loops, written so that the host's compiler turns them into vector code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from metalcore.compiler.bodies import Axis, Body, step_of
from metalcore.compiler.emit.phases import (
    in_loop,
)
from metalcore.compiler.emit.stretches import plain_stretches
from metalcore.compiler.emit.writer import FOLDS, Writer, cone
from metalcore.compiler.values import INDEX, Argument, Index, Value

RUN = 4096
"""The points of a thread."""
LANES = 8
FOLD_LANES = 32
"""As in `block_total`."""
INDEPENDENT = "clang loop vectorize(assume_safety)"
ONE = 1, 1, 1
_STAGE = 128
_UNROLLED_EARLY = 16
"""GCC unrolls loops this short before it would vectorise them."""
Emit = Callable[[], None]


def span_of(writer: Writer, dimension: str, extent: int, run: int, key: object) -> tuple[str, str]:
    """This thread's part of an axis."""
    whole = writer.size(extent, key)
    if writer.sized and run >= extent:
        return "0", whole
    length = writer.size(run, (key, "run"))
    begin = writer.let(INDEX, f"Index(group.{dimension}) * {length}", "i")
    end = f"{begin} + {length} < {whole} ? {begin} + {length} : {whole}"
    return begin, writer.let(INDEX, end, "i")


def compares_short_rows(body: Body) -> bool:
    """Comparing a few terms in turn is slow, so neighbouring rows are the lanes."""
    if body.small or not body.loop or body.loop.across or body.loop.terms >= FOLD_LANES:
        return False
    folds = [value for value in body.values if value.kind in FOLDS]
    return (
        all(fold.kind == "total" and fold.text[-3:] in ("max", "min") for fold in folds)
        and not any(in_loop(body, store) for store in body.stores)
        and any(axis.extent >= 256 for axis in body.axes[:1])
    )


def staged(writer: Writer, variable: Value, roots: Sequence[Argument]) -> list[list[Value]]:
    """What is computed in loops of its own, in order: the indices of gathers, and then the loads
    that would keep a loop with much arithmetic from being vector code."""
    values = [value for value in cone(roots, writer.names) if value.varies & variable.varies]
    places = {
        v: writer.settled(p)
        for v in values
        if v.kind == "load" and isinstance(p := v.args[0], Index)
    }
    steps = {load: step_of(place, variable) for load, place in places.items()}
    loaded = {(load.detail, place) for load, place in places.items()}
    # With a stride, GCC gives up on a loop that loads an element in two of its turns.
    twice = [
        load
        for load, place in places.items()
        if steps[load] in (2, 4) and (load.detail, place.plus(steps[load])) in loaded
    ]
    awkward = [load for load in places if steps[load] not in (1, 2, 4)]
    twice = [] if awkward else twice
    before = set(cone(awkward))
    given = [value.args[0] for value in values if value.kind == "place" and value in before]
    indices = [value for value in values if value in given and value.kind != "load"]
    early = set(cone(indices))
    if early & set(awkward) or sum(value.cost for value in values if value in early) < 8:
        indices, early = [], set()
    rest = sum(value.cost for value in values if value in early or value not in before)
    worth = rest >= (6 if indices else 12) * len(awkward) or compares_short_rows(writer.body)
    stages = [indices, awkward, twice] if worth else []
    return [] if writer.body.small else [stage for stage in stages if stage]


def vector_loop(
    writer: Writer, variable: Value, span: tuple[str, str], roots: Sequence[Argument], emit: Emit
) -> None:
    def loop(low: str, high: str) -> AbstractContextManager[None]:
        across = writer.body.loop and writer.body.loop.across
        short = writer.sized and across and variable.high < _UNROLLED_EARLY
        pragma = "nounroll" if short else INDEPENDENT
        return writer.block(f"for (Index i = {low}; i < {high}; ++i)", pragma)

    writer.names[variable] = "i"
    stages = staged(writer, variable, roots)
    if not stages:
        with loop(*span):
            return emit()
    with writer.block(f"for (Index from = {span[0]}; from < {span[1]}; from += {_STAGE})"):
        end = writer.let(INDEX, f"from + {_STAGE} < {span[1]} ? from + {_STAGE} : {span[1]}", "i")
        for stage in stages:
            arrays = {value: writer.fresh("k") for value in stage}
            for value, name in arrays.items():
                writer.line(f"{value.type} {name}[{_STAGE}];")
            with loop("from", end):
                for value, name in arrays.items():
                    writer.line(f"{name}[i - from] = {writer.value(value)};")
            writer.names.update({value: f"{name}[i - from]" for value, name in arrays.items()})
        with loop("from", end):
            emit()


def sweep(
    writer: Writer,
    axis: Axis,
    span: tuple[str, str],
    roots: Sequence[Argument],
    emit: Emit,
    repeatable: bool = False,
) -> None:
    """A loop whose turns do not depend on each other. Its edges are done apart from the rest.

    If a turn is `repeatable`, the last vector overlaps the one before, and no turn is done alone.
    """
    variable, (begin, end) = axis.variable, span
    writer.compute(roots, variable.varies)
    stretches = plain_stretches(writer, variable, axis.extent, roots)
    if not stretches:
        with writer.block(""):
            return vector_loop(writer, variable, span, roots, emit)
    skips = []
    for number, (first, last) in enumerate(stretches):
        low, high = (writer.size(n, (variable, number, n == first)) for n in (first, last + 1))
        low = writer.let(INDEX, f"{begin} > {low} ? {begin} : {low}", "i")
        high = writer.let(INDEX, f"{end} < {high} ? {end} : {high}", "i")
        skips.append(f"if (i == {low} && i < {high}) i = {high};")
        with writer.block(
            "for (int part = 0; part < 2; ++part)" if repeatable else "", "nounroll" * repeatable
        ):
            if repeatable:
                count = writer.let(INDEX, f"{high} - {low}", "i")
                rest = writer.let(INDEX, f"{count} >= {LANES} ? {count} % {LANES} : 0", "i")
                writer.line(f"if (part && !{rest}) break;")
                low = writer.let(INDEX, f"part ? {high} - {LANES} : {low}", "i")
                high = writer.let(INDEX, f"part ? {high} : {high} - {rest}", "i")
            writer.narrowed = variable, first, last
            vector_loop(writer, variable, (low, high), roots, emit)
            writer.narrowed = None
    with writer.block(f"for (Index i = {begin}; i < {end}; ++i)"):
        for skip in skips:
            writer.line(skip)
        writer.line(f"if (i >= {end}) break;")
        writer.names[variable] = "i"
        emit()
