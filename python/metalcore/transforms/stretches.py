"""A stretch of tape as a function of arrays.

The steps of a loop, and of training, leave stretches that are alike. The rules run for the first,
and the core repeats what they made.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from metalcore.array.core import Array
from metalcore.graph.dtypes import float32
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Summing, Update
from metalcore.transforms.rules import TapedNode, row_of
from metalcore.transforms.rules.elementwise import again
from metalcore.transforms.rules.movement import as_increment
from metalcore.transforms.rules.table import Cotangents, Entry, NoDerivative
from metalcore.transforms.saving import fewest_bytes
from metalcore.transforms.tape import Tape
from metalcore.transforms.values import Value, fitted, is_inexact, made

LONGEST = 1 << 12
"""A longer stretch is a plain loop. It is walked each time, so that its work is queued in pieces
that repeat."""

Totals = dict[int, Array]


class Underivable(Exception):
    """With a slot and the reason."""


def _stays_narrow(entry: Entry, g: Array) -> bool:
    """Whether the 16-bit cotangent of a product's float32 sums, or of those plus a bias, can wait to
    be widened. The product would only round it again."""
    passes = isinstance(entry.op, Summing) or getattr(entry.op, "name", "") == "add"
    return passes and g.dtype.itemsize == 2 and entry.dtype is float32 and g.shape == entry.shape


def accumulate(
    totals: Totals, places: Sequence[int], entries: Sequence[Entry], cotangents: Cotangents
) -> None:
    for place, entry, g in zip(places, entries, cotangents, strict=False):
        if g is None or not (entry.followed and entry.layout.size and is_inexact(entry.dtype)):
            continue
        if (total := totals.pop(place, None)) is not None:
            total = fitted(total, entry.shape, entry.dtype)
        if not isinstance(g, Array):
            totals[place] = g(total)
        elif total is not None:
            totals[place] = total + fitted(g, entry.shape, entry.dtype)
        else:
            totals[place] = g if _stays_narrow(entry, g) else fitted(g, entry.shape, entry.dtype)


class StretchForm:
    """What alike stretches share. Its slots are the earlier values that it reads, then its own."""

    def __init__(self, tape: Tape, places: Sequence[int], first: int) -> None:
        slots = {place: slot for slot, place in enumerate(places)}
        self.first = first
        self.entries = [
            entry._replace(op=None, inputs=(), needs=())
            if slot < first
            else entry._replace(
                inputs=[slots[p] for p in entry.inputs], needs=[slots[p] for p in entry.needs]
            )
            for slot, entry in enumerate(tape.listing(places))
        ]
        self.numbers: dict[int, Value] = {}
        self.needs = sorted({slot for entry in self.entries for slot in entry.needs})
        """The followed values that its derivative reads."""
        short = len(places) - first <= LONGEST
        self.kept = fewest_bytes(self.entries, self.needs) if short else self.needs
        """Others that serve as well."""
        self.constants: list[int] = []
        for slot, entry in enumerate(self.entries):
            if not entry.followed:
                value = tape.value(places[slot], entry.dtype)
                if isinstance(value, Array):
                    self.constants.append(slot)
                else:
                    self.numbers[slot] = value
        self._ways: dict[tuple[int, ...], tuple[list[int], dict[int, list[int]]]] = {}

    def way_to(self, wanted: tuple[int, ...]) -> tuple[list[int], dict[int, list[int]]]:
        """The arrays that some values come from, and the slots between, last first. With each of
        those come the inputs that it is the last to read."""
        if wanted not in self._ways:
            needed, between = set(wanted), {}
            for slot in range(wanted[-1], self.first - 1, -1):
                if slot in needed and self.entries[slot].op is not None:
                    between[slot] = list(set(self.entries[slot].inputs) - needed)
                    needed.update(between[slot])
            self._ways[wanted] = sorted(needed - between.keys() - self.numbers.keys()), between
        return self._ways[wanted]

    def remade(self, wanted: tuple[int, ...], given: list[Array]) -> list[Array]:
        sources, between = self.way_to(wanted)
        live = self.numbers | dict(zip(sources, given, strict=True))
        for slot, finished in reversed(between.items()):
            op, layout, dtype, inputs, _, _, device = self.entries[slot]
            live[slot] = made(device, op, layout.shape, dtype, *(live[each] for each in inputs))
            for each in finished:
                del live[each]
        return [live[slot] for slot in wanted]

    def walk(
        self, totals: Totals, value: Callable[[int], Value], passed: Callable[[int], object]
    ) -> None:
        """Leaves in `totals` only those of values that the stretch did not make."""
        entries = self.entries
        for slot in range(len(entries) - 1, self.first - 1, -1):
            entry = entries[slot]
            if entry.op is not None and slot in totals:
                entry = as_increment(entry, entries) if type(entry.op) is Update else entry
                rule, step = row_of(entry.op).vjp, TapedNode(entry, slot, entries, value)
                try:
                    if isinstance(rule, str):
                        raise NoDerivative(rule)
                    accumulate(totals, entry.inputs, step.inputs, rule(step, totals.pop(slot)))
                except NoDerivative as reason:
                    raise Underivable(slot, reason) from None
            passed(slot)

    def pulled(self, totals: Totals, saved: dict[int, Array]) -> Totals:
        values = self.numbers | saved

        def value(slot: int) -> Value:
            if slot not in values:
                op, layout, dtype, inputs, _, _, device = self.entries[slot]
                values[slot] = made(device, again(op), layout.shape, dtype, *map(value, inputs))
            return values[slot]

        self.walk(totals, value, lambda _: None)
        return totals


_remade, _pulled = (
    memoized(StretchForm.remade, captures=True),
    memoized(StretchForm.pulled, captures=True),
)


@lru_cache(1 << 8)
def _known(outline: bytes) -> list[StretchForm]:
    """Empty until a stretch with this outline is met."""
    return []


class Stretch:
    def __init__(self, tape: Tape, start: int, stop: int) -> None:
        self.tape, self.start, self.stop = tape, start, stop
        self.outside, outline = tape.core.outline(start, stop)
        self.short = stop - start <= LONGEST
        known = _known(outline) if self.short else []
        if not known:
            known.append(StretchForm(tape, [*self.outside, *range(start, stop)], len(self.outside)))
        self.form = known[0]
        self._shift = start - len(self.outside)

    def place(self, slot: int) -> int:
        return self.outside[slot] if slot < self.form.first else slot + self._shift

    def _value(self, slot: int) -> Value:
        return self.tape.value(self.place(slot), self.form.entries[slot].dtype)

    def _saved(self) -> dict[int, Array]:
        """The tape saved what the derivative needs. While that is pending, less may do."""
        form, slots = self.form, self.form.kept
        if slots != form.needs:
            kept, needs = (list(map(self.place, each)) for each in (slots, form.needs))
            slots = slots if self.tape.core.recover(kept, needs) else form.needs
        return {slot: self._value(slot) for slot in (*slots, *form.constants)}

    def own(self, places: set[int]) -> tuple[int, ...]:
        """Takes its own from `places`, and gives the slots of those that are not saved."""
        found = places.intersection(range(self.start, self.stop))
        places -= found
        return tuple(sorted(p - self._shift for p in found if not self.tape.core.has(p)))

    def remade(self, wanted: tuple[int, ...]) -> dict[int, Array]:
        """The values of these slots by their places, from those that `Form.way_to` names."""
        given = [self._value(slot) for slot in self.form.way_to(wanted)[0]]
        found = (_remade if self.short else StretchForm.remade)(self.form, wanted, given)
        return dict(zip(map(self.place, wanted), found, strict=True))

    def pull(self, totals: Totals, drop: Callable[[int, int], object]) -> None:
        """Takes the cotangents of what it made back to what it read. `drop` is given the places
        whose values are needed no more."""
        if places := sorted(totals.keys() & range(self.start, self.stop)):
            own = {s: totals.pop(p) for s, p in enumerate(self.outside) if p in totals}
            own |= {place - self._shift: totals.pop(place) for place in places}
            try:
                if self.short:
                    own = _pulled(self.form, own, self._saved())
                else:
                    shift = self._shift
                    self.form.walk(own, self._value, lambda s: drop(s + shift, s + shift + 1))
            except Underivable as error:
                slot, reason = error.args
                raise self.tape.underivable(self.place(slot), reason) from None
            totals.update((self.place(slot), g) for slot, g in own.items())
        drop(self.start, self.stop)
