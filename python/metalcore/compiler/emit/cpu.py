"""The templates on a CPU. A thread runs loops that the host's compiler turns into vector code."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial

from metalcore.compiler.bodies import Axis, Body, step_of
from metalcore.compiler.emit.gpu_map import transposed_loads
from metalcore.compiler.emit.phases import (
    Phase,
    bounds_of,
    fold_of,
    in_loop,
    phases_of,
    start_of,
    term_of,
)
from metalcore.compiler.emit.stretches import plain_stretches
from metalcore.compiler.emit.writer import FOLDS, Launch, Writer, cone, parts_of
from metalcore.compiler.values import INDEX, Argument, Index, Value

_RUN = 4096
"""The points of a thread."""
BLOCK = 1024
_STAGE = 128
_LANES = 8
_FOLD_LANES = 32
"""As in `block_total`."""
_UNROLLED_EARLY = 16
"""GCC unrolls loops this short before it would vectorise them."""
_INDEPENDENT = "clang loop vectorize(assume_safety)"
_TILE = 64
_KEPT_TERMS = 1 << 18
"""What the arrays may hold in all that keep a row between passes."""
_ONE = 1, 1, 1
Emit = Callable[[], None]


def write(writer: Writer) -> Launch:
    loop = writer.body.loop
    if loop is None:
        return _map(writer)
    across = loop.across or _compares_short_rows(writer.body)
    return _across(writer) if across and writer.body.axes else _along(writer)


def _compares_short_rows(body: Body) -> bool:
    """Comparing a few terms in turn is slow, so neighbouring rows are the lanes."""
    if body.small or not body.loop or body.loop.across or body.loop.terms >= _FOLD_LANES:
        return False
    folds = [value for value in body.values if value.kind in FOLDS]
    return (
        all(fold.kind == "total" and fold.text[-3:] in ("max", "min") for fold in folds)
        and not any(in_loop(body, store) for store in body.stores)
        and body.axes[0].extent >= 256
    )


def _span(writer: Writer, dimension: str, extent: int, run: int, key: object) -> tuple[str, str]:
    """This thread's part of an axis."""
    whole = writer.size(extent, key)
    if writer.sized and run >= extent:
        return "0", whole
    length = writer.size(run, (key, "run"))
    begin = writer.let(INDEX, f"Index(group.{dimension}) * {length}", "i")
    end = f"{begin} + {length} < {whole} ? {begin} + {length} : {whole}"
    return begin, writer.let(INDEX, end, "i")


def _staged(writer: Writer, variable: Value, roots: Sequence[Argument]) -> list[list[Value]]:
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
    worth = rest >= (6 if indices else 12) * len(awkward) or _compares_short_rows(writer.body)
    stages = [indices, awkward, twice] if worth else []
    return [] if writer.body.small else [stage for stage in stages if stage]


def _vector_loop(
    writer: Writer, variable: Value, span: tuple[str, str], roots: Sequence[Argument], emit: Emit
) -> None:
    def loop(low: str, high: str) -> AbstractContextManager[None]:
        across = writer.body.loop and writer.body.loop.across
        short = writer.sized and across and variable.high < _UNROLLED_EARLY
        pragma = "nounroll" if short else _INDEPENDENT
        return writer.block(f"for (Index i = {low}; i < {high}; ++i)", pragma)

    writer.names[variable] = "i"
    stages = _staged(writer, variable, roots)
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


def _sweep(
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
            return _vector_loop(writer, variable, span, roots, emit)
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
                rest = writer.let(INDEX, f"{count} >= {_LANES} ? {count} % {_LANES} : 0", "i")
                writer.line(f"if (part && !{rest}) break;")
                low = writer.let(INDEX, f"part ? {high} - {_LANES} : {low}", "i")
                high = writer.let(INDEX, f"part ? {high} : {high} - {rest}", "i")
            writer.narrowed = variable, first, last
            _vector_loop(writer, variable, (low, high), roots, emit)
            writer.narrowed = None
    with writer.block(f"for (Index i = {begin}; i < {end}; ++i)"):
        for skip in skips:
            writer.line(skip)
        writer.line(f"if (i >= {end}) break;")
        writer.names[variable] = "i"
        emit()


def _map(writer: Writer) -> Launch:
    body = writer.body
    if not body.axes:
        writer.store_all(body.stores)
        return Launch("map", _ONE, _ONE)
    inner, *outer = body.axes
    run, rows = _RUN, max(1, _RUN // 4 // inner.extent)
    if turned := transposed_loads(body):
        outer.sort(key=lambda axis: axis != turned[0])
        run = rows = _TILE
    writer.bind(outer[1:], "Index(group.z)")
    begin, end = _span(writer, "x", inner.extent, run, inner.variable)
    with ExitStack() as stack:
        if outer:
            first, last = _span(writer, "y", outer[0].extent, rows, outer[0].variable)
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
        _sweep(
            writer,
            inner,
            (begin, end),
            roots,
            lambda: writer.store_all(body.stores),
            not writer.overwrites_input,
        )
    lines = -(-outer[0].extent // rows) if outer else 1
    planes = math.prod(axis.extent for axis in outer[1:])
    return Launch("tile" if turned else "map", (-(-inner.extent // run), lines, planes), _ONE)


def _is_costly(value: Value) -> bool:
    return sum(each.cost for each in cone([value]) if each.varies == value.varies) >= 8


def _folds_in_lanes(writer: Writer, axis: Axis, phase: Phase, block: int) -> bool:
    """Whether terms can be joined as they are made, in the order that `block_total` has."""
    last = axis.extent % block or block
    cheap = sum(value.cost for value in cone(phase.roots, writer.names)) <= 24
    return (
        writer.sized
        and bool(phase.folds)
        and last >= _FOLD_LANES < axis.extent
        and (cheap or not last % _FOLD_LANES)
        and all(fold.kind == "total" and "arg" not in fold.text for fold in phase.folds)
        and not plain_stretches(writer, axis.variable, axis.extent, phase.roots)
        and not _staged(writer, axis.variable, phase.roots)
    )


def _fold_in_lanes(
    writer: Writer, axis: Axis, phase: Phase, names: Mapping[Value, str], others: Emit
) -> str:
    """Leaves in each fold's array its lanes, and then the odd terms. Gives how many that is."""

    def each_term(joining: bool) -> None:
        for fold in phase.folds:
            term = term_of(writer, fold)
            place = f"{names[fold]}[{'at' if joining else f'i - full + {_FOLD_LANES}'}]"
            joined = f"{fold_of(fold)}::join({place}, {term})"
            writer.line(f"{place} = {joined if joining else term};")
        others()

    with writer.block(f"for (Index i = 0; i < {_FOLD_LANES}; ++i)"):
        for fold in phase.folds:
            writer.line(f"{names[fold]}[i] = {fold_of(fold)}::identity();")
    odd = axis.extent % _FOLD_LANES and writer.let(INDEX, f"(last - first) % {_FOLD_LANES}", "i")
    with writer.block(""):
        writer.line(f"const Index full = last - {odd};")
        with (
            writer.block(f"for (Index from = first; from < full; from += {_FOLD_LANES})"),
            writer.block(f"for (Index at = 0; at < {_FOLD_LANES}; ++at)", _INDEPENDENT),
        ):
            writer.line("const Index i = from + at;")
            writer.names[axis.variable] = "i"
            each_term(True)
        if odd:
            span = "full", "last"
            _vector_loop(writer, axis.variable, span, phase.roots, lambda: each_term(False))
    return f"{_FOLD_LANES} + {odd}"


def _along(writer: Writer) -> Launch:
    """A thread takes whole rows. It computes a block of terms, and then folds that."""
    body, loop = writer.body, writer.body.loop
    assert loop
    terms = loop.chunk or loop.terms
    axis = Axis(loop.term.terms[0][0], loop.terms)
    scans = any(value.kind == "scan" for value in body.values)
    phases = phases_of(body, _is_costly)
    arrays = sum(len(phase.folds) + len(phase.saves) for phase in phases)
    saving = any(phase.saves for phase in phases)
    room = max(_RUN, 1 << (terms - 1).bit_length())
    whole = not scans and saving and arrays * room <= _KEPT_TERMS
    # The blocks set the order of a sum, which in a small kernel must not depend on what is fused.
    whole = whole and not (body.small and terms > BLOCK)
    if not whole and not scans:
        phases = phases_of(body, None)
    block = room if whole else BLOCK if arrays <= 12 or body.small else BLOCK // 8

    rows = max(1, _RUN // terms)
    first_row, last_row = _span(writer, "x", body.rows, rows, "rows")
    own = [store for store in body.stores if not in_loop(body, store)]
    # What follows the totals of short rows is left to one loop, which can be vector code.
    late: dict[Value, str] = {}
    if rows >= _LANES and len(body.axes) == 1 and not body.small:
        after = cone(parts_of(own))
        if sum(value.cost for value in after if value.kind not in FOLDS) >= 8:
            late = {value: writer.fresh("late") for value in after if value.kind == "total"}
    for fold, name in late.items():
        writer.line(f"{fold.type} {name}[{rows if writer.sized else _RUN}];")
    with writer.block(f"for (Index row = {first_row}; row < {last_row}; ++row)"):
        writer.bind(body.axes, "row")
        begin, end = bounds_of(writer)
        names: dict[Value, str] = {}
        totals: dict[Value, str] = {}

        def blocks(wanted: bool) -> ExitStack:
            stack = ExitStack()
            if wanted:
                once = whole or (writer.sized and terms <= block)
                head = f"for (Index first = {begin}; first < {end}; first += {block})"
                stack.enter_context(writer.block("" if once else head))
                if once:
                    writer.line(f"const Index first = {begin}, last = {end};")
                else:
                    writer.line(
                        f"const Index last = first + {block} < {end} ? first + {block} : {end};"
                    )
            return stack

        def start(phase: Phase) -> None:
            writer.compute(phase.roots, axis.variable.varies)
            for fold in phase.folds:
                initial, totals[fold] = start_of(writer, fold, begin), writer.fresh("total")
                writer.line(f"{fold_of(fold)}::Total {totals[fold]} = {initial};")
            for value in (*phase.saves, *phase.folds):
                names[value] = writer.fresh("k")
                kind = value.type if value in phase.saves else value.args[0].type  # type: ignore[union-attr]
                writer.line(f"{kind} {names[value]}[{block}];")

        def each_term(phase: Phase) -> None:
            for fold in phase.folds:
                writer.line(f"{names[fold]}[i - first] = {term_of(writer, fold)};")
            keep(phase)

        def keep(phase: Phase) -> None:
            for value in phase.saves:
                writer.line(f"{names[value]}[i - first] = {writer.value(value)};")
            writer.store_all(phase.stores)

        def finish(folds: Sequence[Value]) -> None:
            for fold in folds:
                result = f"{fold_of(fold)}::result({totals[fold]})"
                writer.names[fold] = writer.let(fold.type, result)

        for phase in phases if scans else ():
            start(phase)
        with blocks(scans):
            for phase in phases:
                if not scans:
                    start(phase)
                with blocks(not scans):
                    if not scans and _folds_in_lanes(writer, axis, phase, block):
                        count = _fold_in_lanes(writer, axis, phase, names, partial(keep, phase))
                    else:
                        span, count = ("first", "last"), "last - first"
                        _sweep(writer, axis, span, phase.roots, partial(each_term, phase))
                    for fold in phase.folds:
                        call = f"block_{fold.kind}({fold_of(fold)}(), {totals[fold]}, {names[fold]}"
                        writer.line(f"{totals[fold]} = {call}, first, {count});")
                for value in (*phase.saves, *(f for f in phase.folds if f.kind == "scan")):
                    writer.names[value] = f"{names[value]}[i - first]"
                finish(() if scans else phase.folds)
        finish([fold for fold in totals if scans and fold.kind == "total"])
        for fold, name in late.items():
            writer.line(f"{name}[row - {first_row}] = {writer.names[fold]};")
        writer.store_all([] if late else own)
    if late:
        writer.names.update({fold: f"{name}[i - {first_row}]" for fold, name in late.items()})
        span = first_row, last_row
        _sweep(writer, body.axes[0], span, parts_of(own), lambda: writer.store_all(own))
    return Launch("scan" if scans else "row", (-(-body.rows // rows), 1, 1), _ONE)


def _keep_row_values(
    writer: Writer, inner: Axis, span: tuple[str, str], phase: Phase, run: int
) -> None:
    """Computes once, into arrays, what differs from row to row and not from term to term."""
    assert writer.body.loop
    looped = writer.body.loop.term.varies
    kept = {
        arg: writer.fresh("k")
        for value in cone(phase.roots)
        for arg in value.args
        if value.varies & looped and isinstance(arg, Value)
        if arg.varies & inner.variable.varies and not arg.varies & looped
    }

    def fill() -> None:
        for value, name in kept.items():
            writer.line(f"{name}[i - {span[0]}] = {writer.value(value)};")

    if 0 < len(kept) <= 64:
        for value, name in kept.items():
            writer.line(f"{value.type} {name}[{run}];")
        _sweep(writer, inner, span, list(kept), fill)
        writer.names.update({value: f"{name}[i - {span[0]}]" for value, name in kept.items()})


def _across(writer: Writer) -> Launch:
    """A thread takes a run of neighbouring rows, and has a total for each."""
    body, loop = writer.body, writer.body.loop
    assert loop
    variable = loop.term.terms[0][0]
    inner, *outer = body.axes
    if inner.variable.varies & loop.run.varies:
        return _along(writer)
    scans = any(value.kind == "scan" for value in body.values)
    phases = phases_of(body, None)
    folds = [fold for phase in phases for fold in phase.folds]
    if not all(fold.varies & inner.variable.varies for fold in folds):
        return _along(writer)  # What is made of such a total is needed outside the loop over rows.
    run = BLOCK if len(body.values) <= 32 else BLOCK // 4
    others = math.prod(axis.extent for axis in outer)
    taken = min(run, max(64, inner.extent * others // 8))

    writer.bind(outer, "Index(group.y)")
    low, high = _span(writer, "x", inner.extent, taken, inner.variable)
    begin, end = bounds_of(writer)
    totals = {fold: f"{writer.fresh('total')}[i - {low}]" for fold in folds}
    extremes = {fold: f"{writer.fresh('best')}[i - {low}]" for fold in folds if "arg" in fold.text}

    def start(phase: Phase) -> None:
        for fold in phase.folds:
            initial = start_of(writer, fold, begin)
            if fold in extremes:
                writer.line(f"{extremes[fold]} = {initial}.value;")
            writer.line(f"{totals[fold]} = {begin if fold in extremes else initial};")

    def each_row(phase: Phase) -> None:
        for fold in phase.folds:
            term, total, kind = term_of(writer, fold), totals[fold], fold_of(fold)
            if fold in extremes:
                beats = writer.let("bool", f"{kind}::beats({term}, {extremes[fold]})")
                writer.line(f"{extremes[fold]} = ops::where({beats}, {term}, {extremes[fold]});")
                writer.line(f"{total} = ops::where({beats}, term, {total});")
            else:
                writer.line(f"{total} = {kind}::join({total}, {term});")
        writer.store_all(phase.stores)

    def terms(wanted: bool) -> ExitStack:
        stack = ExitStack()
        if wanted:
            stack.enter_context(writer.block(f"for (Index term = {begin}; term < {end}; ++term)"))
            writer.names[variable] = "term"
        return stack

    for fold in folds:
        writer.line(f"{fold.type} {totals[fold].split('[')[0]}[{run}];")
        if fold in extremes:
            writer.line(f"{fold.args[0].type} {extremes[fold].split('[')[0]}[{run}];")  # type: ignore[union-attr]
    for phase in phases:
        if phase.folds:
            starts = [arg for fold in phase.folds for arg in fold.args[1:]]
            _sweep(writer, inner, (low, high), starts, partial(start, phase))
    _keep_row_values(writer, inner, (low, high), phases[0], run)
    with terms(scans):
        for phase in phases:
            with terms(not scans):
                _sweep(writer, inner, (low, high), phase.roots, partial(each_row, phase))
            writer.names.update({fold: totals[fold] for fold in phase.folds})
    writer.names.update(totals.items())
    if own := [store for store in body.stores if not in_loop(body, store)]:
        _sweep(writer, inner, (low, high), parts_of(own), lambda: writer.store_all(own))
    return Launch("scan" if scans else "row", (-(-inner.extent // taken), others, 1), _ONE)
