"""Walks a tape backwards, from the cotangents of results to those of arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from metalcore.array.core import Array
from metalcore.graph.primitives import Update
from metalcore.transforms.replay import replay
from metalcore.transforms.rules import Step, row_of
from metalcore.transforms.rules.movement import as_increment
from metalcore.transforms.rules.table import Cotangents, NoDerivative
from metalcore.transforms.tape import Region, Tape, cut
from metalcore.transforms.values import Value, filled, fitted, is_inexact, made


def pulled_back(
    tape: Tape, seeds: Iterable[tuple[int, Array]], roots: Sequence[int], once: bool
) -> list[Array]:
    """The cotangents at `roots`. With `once`, saved values are let go as the walk passes them."""
    walk = _Walk(tape, once)
    for place, g in seeds:
        walk.add([place], [g])
    walk.through(tape.all)
    return [walk.total(place) for place in roots]


class _Walk:
    def __init__(self, tape: Tape, once: bool) -> None:
        self.tape, self.entries, self.once = tape, tape.entries, once
        self.totals: dict[int, Array] = {}
        self.remade: set[int] = set()

    def total(self, place: int) -> Array:
        entry, found = self.entries[place], self.totals.get(place)
        return filled(entry.device, entry.shape, entry.dtype) if found is None else found

    def add(self, places: Sequence[int], cotangents: Cotangents) -> None:
        for place, g in zip(places, cotangents, strict=False):
            entry = self.entries[place]
            if g is None or place < 0 or not entry.followed or not entry.layout.size:
                continue
            if not is_inexact(entry.dtype):
                continue
            total = self.totals.pop(place, None)
            if isinstance(g, Array):
                g = fitted(g, entry.shape, entry.dtype)
                self.totals[place] = g if total is None else total + g
            else:
                self.totals[place] = g(total)

    def through(self, part: Region) -> None:
        stop = part.stop
        for inner in (*reversed(part.inner), None):
            self._steps(inner.stop if inner else part.start, stop)
            if inner:
                self._remake(inner)
                self.through(inner)
                stop = inner.start

    def _steps(self, start: int, stop: int) -> None:
        tape, totals = self.tape, self.totals
        for place in range(stop - 1, start - 1, -1):
            if self.entries[place].op is not None:
                if place in totals:
                    self._step(place)
            elif (call := tape.calls.get(place)) and any(each in totals for each in call.outputs):
                self.add(call.inputs, call.rule([self.total(each) for each in call.outputs]))
                for each in call.outputs:
                    totals.pop(each, None)
            if self.once or place in self.remade:
                tape.core.drop(place)
            if place in tape.cuts:
                cut()

    def _step(self, place: int) -> None:
        entry = self.entries[place]
        if type(entry.op) is Update:
            entry = as_increment(entry, self.entries)
        rule = row_of(entry.op).vjp
        try:
            if isinstance(rule, str):
                raise NoDerivative(rule)
            found = rule(Step(entry, place, self.entries, self.tape.value), self.totals.pop(place))
        except NoDerivative as reason:
            raise self.tape.underivable(place, reason) from None
        self.add(entry.inputs, found)

    def _remake(self, part: Region) -> None:
        """Saves what the derivatives in a region read, and what its inner regions start from."""
        tape, entries = self.tape, self.entries
        wanted: set[int] = set()
        start = part.start
        for inner in part.inner:
            wanted.update(each for entry in entries[start : inner.start] for each in entry.needs)
            below = entries[inner.start : inner.stop]
            wanted.update(each for entry in below for each in entry.inputs if each < inner.start)
            start = inner.stop
        wanted.update(each for entry in entries[start : part.stop] for each in entry.needs)
        live: dict[int, Value] = {}

        def visit(place: int) -> None:
            op, layout, dtype, inputs, _, _, device = entries[place]
            given = (live[each] if each in live else tape.value(each) for each in inputs)
            value = made(device, op, layout.shape, dtype, *given)
            if place in wanted:
                tape.core.save(place, value)
                self.remade.add(place)
            else:
                live[place] = value

        replay(tape, part, wanted, tape.core.has, visit, lambda p: live.pop(p, None), nested=False)
