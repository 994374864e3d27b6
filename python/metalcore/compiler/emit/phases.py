"""The passes that a kernel with folds makes over its loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from metalcore.compiler.bodies import Body, Store
from metalcore.compiler.emit.writer import FOLDS, Writer, cone, parts_of
from metalcore.compiler.values import INDEX, Argument, Value, operands


class Phase(NamedTuple):
    folds: list[Value]
    stores: list[Store]
    saves: list[Value]
    """What it computes for each term and a later phase uses."""

    @property
    def roots(self) -> list[Argument]:
        return [*(fold.args[0] for fold in self.folds), *parts_of(self.stores)]


def in_loop(body: Body, store: Store) -> bool:
    assert body.loop
    return bool(store.place.varies & body.loop.term.varies)


def phases_of(body: Body, worth_saving: Callable[[Value], bool] | None) -> list[Phase]:
    """Stores come in the last one, after every load."""
    assert body.loop
    folds = [value for value in body.values if value.kind in FOLDS]
    stores = [store for store in body.stores if in_loop(body, store)]
    count = max([1, *(fold.phase for fold in folds), *(store.value.phase + 1 for store in stores)])
    phases = [
        Phase([f for f in folds if f.phase == n + 1], stores if n == count - 1 else [], [])
        for n in range(count)
    ]
    ready: dict[Value, Phase] = {}
    for phase in phases if worth_saving else ():
        own = cone(phase.roots, ready)
        for value in [*operands(phase.roots), *(each for v in own for each in _inputs(v))]:
            if value in ready and value not in ready[value].saves:
                ready[value].saves.append(value)
        for value in own:
            looped = value.varies & body.loop.term.varies and value.kind not in FOLDS
            if looped and value.type != INDEX and worth_saving and worth_saving(value):
                ready[value] = phase
    return phases


def _inputs(value: Value) -> list[Value]:
    return [] if value.kind in FOLDS else [arg for arg in value.args if isinstance(arg, Value)]


def fold_of(value: Value) -> str:
    term = value.args[0]
    assert isinstance(term, Value)
    return f"fold::{value.text}<{term.type}>"


def term_of(writer: Writer, fold: Value) -> str:
    assert isinstance(fold.args[0], Value)
    return writer.value(fold.args[0])


def start_of(writer: Writer, fold: Value, first: str) -> str:
    """The total before any term, where the first is at this place."""
    if len(fold.args) == 1:
        return f"{fold_of(fold)}::start({first})"
    assert isinstance(fold.args[1], Value)
    return writer.value(fold.args[1])


def bounds_of(writer: Writer) -> tuple[str, str]:
    """The first term of this run, and one past its last."""
    loop = writer.body.loop
    assert loop
    terms = writer.size(loop.terms, "terms")
    if not loop.chunk:
        return "0", terms
    chunk = writer.size(loop.chunk, "chunk")
    begin = writer.let(INDEX, f"({writer.index(loop.run)}) * {chunk}", "i")
    end = f"{begin} + {chunk}"
    if not writer.sized or loop.terms % loop.chunk:
        end = f"{end} < {terms} ? {end} : {terms}"
    return begin, writer.let(INDEX, end, "i")
