"""The Row template on a CPU."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial

from metalcore.compiler.bodies import Axis
from metalcore.compiler.emit.cpu_loops import (
    FOLD_LANES,
    INDEPENDENT,
    LANES,
    ONE,
    RUN,
    Emit,
    compares_short_rows,
    span_of,
    staged,
    sweep,
    vector_loop,
)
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
from metalcore.compiler.values import INDEX, Value

BLOCK = 1024
_KEPT_TERMS = 1 << 18
"""What the arrays may hold in all that keep a row between passes."""


def write(writer: Writer) -> Launch:
    body = writer.body
    assert body.loop
    across = body.axes and (body.loop.across or compares_short_rows(body))
    return _across(writer) if across else _along(writer)


def _is_costly(value: Value) -> bool:
    return sum(each.cost for each in cone([value]) if each.varies == value.varies) >= 8


def _folds_in_lanes(writer: Writer, axis: Axis, phase: Phase, block: int) -> bool:
    """Whether terms can be joined as they are made, in the order that `block_total` has."""
    last = axis.extent % block or block
    cheap = sum(value.cost for value in cone(phase.roots, writer.names)) <= 24
    return (
        writer.sized
        and bool(phase.folds)
        and last >= FOLD_LANES < axis.extent
        and (cheap or not last % FOLD_LANES)
        and all(fold.kind == "total" and "arg" not in fold.text for fold in phase.folds)
        and not plain_stretches(writer, axis.variable, axis.extent, phase.roots)
        and not staged(writer, axis.variable, phase.roots)
    )


def _fold_in_lanes(
    writer: Writer, axis: Axis, phase: Phase, names: Mapping[Value, str], others: Emit
) -> str:
    """Leaves in each fold's array its lanes, and then the odd terms. Gives how many that is."""

    def each_term(joining: bool) -> None:
        for fold in phase.folds:
            term = term_of(writer, fold)
            place = f"{names[fold]}[{'at' if joining else f'i - full + {FOLD_LANES}'}]"
            joined = f"{fold_of(fold)}::join({place}, {term})"
            writer.line(f"{place} = {joined if joining else term};")
        others()

    with writer.block(f"for (Index i = 0; i < {FOLD_LANES}; ++i)"):
        for fold in phase.folds:
            writer.line(f"{names[fold]}[i] = {fold_of(fold)}::identity();")
    odd = axis.extent % FOLD_LANES and writer.let(INDEX, f"(last - first) % {FOLD_LANES}", "i")
    with writer.block(""):
        writer.line(f"const Index full = last - {odd};")
        with (
            writer.block(f"for (Index from = first; from < full; from += {FOLD_LANES})"),
            writer.block(f"for (Index at = 0; at < {FOLD_LANES}; ++at)", INDEPENDENT),
        ):
            writer.line("const Index i = from + at;")
            writer.names[axis.variable] = "i"
            each_term(True)
        if odd:
            span = "full", "last"
            vector_loop(writer, axis.variable, span, phase.roots, lambda: each_term(False))
    return f"{FOLD_LANES} + {odd}"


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
    room = max(RUN, 1 << (terms - 1).bit_length())
    whole = not scans and saving and arrays * room <= _KEPT_TERMS
    # The blocks set the order of a sum, which in a small kernel must not depend on what is fused.
    whole = whole and not (body.small and terms > BLOCK)
    if not whole and not scans:
        phases = phases_of(body, None)
    block = room if whole else BLOCK if arrays <= 12 or body.small else BLOCK // 8

    rows = max(1, RUN // terms)
    first_row, last_row = span_of(writer, "x", body.rows, rows, "rows")
    own = [store for store in body.stores if not in_loop(body, store)]
    # What follows the totals of short rows is left to one loop, which can be vector code.
    late: dict[Value, str] = {}
    if rows >= LANES and len(body.axes) == 1 and not body.small:
        after = cone(parts_of(own))
        if sum(value.cost for value in after if value.kind not in FOLDS) >= 8:
            late = {value: writer.fresh("late") for value in after if value.kind == "total"}
    for fold, name in late.items():
        writer.line(f"{fold.type} {name}[{rows if writer.sized else RUN}];")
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
                        sweep(writer, axis, span, phase.roots, partial(each_term, phase))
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
        sweep(writer, body.axes[0], span, parts_of(own), lambda: writer.store_all(own))
    return Launch("scan" if scans else "row", (-(-body.rows // rows), 1, 1), ONE)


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
        sweep(writer, inner, span, list(kept), fill)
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
    low, high = span_of(writer, "x", inner.extent, taken, inner.variable)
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
            sweep(writer, inner, (low, high), starts, partial(start, phase))
    _keep_row_values(writer, inner, (low, high), phases[0], run)
    with terms(scans):
        for phase in phases:
            with terms(not scans):
                sweep(writer, inner, (low, high), phase.roots, partial(each_row, phase))
            writer.names.update({fold: totals[fold] for fold in phase.folds})
    writer.names.update(totals.items())
    if own := [store for store in body.stores if not in_loop(body, store)]:
        sweep(writer, inner, (low, high), parts_of(own), lambda: writer.store_all(own))
    return Launch("scan" if scans else "row", (-(-inner.extent // taken), others, 1), ONE)
