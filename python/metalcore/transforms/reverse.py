"""Walks a tape backwards, from the cotangents of results to those of arguments."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Sequence

from metalcore.array.core import Array
from metalcore.transforms.rules.table import Cotangents
from metalcore.transforms.stretches import Stretch, accumulate
from metalcore.transforms.tape import Region, Tape, cut
from metalcore.transforms.values import filled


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
        self.tape, self.once = tape, once
        self.totals: dict[int, Array] = {}
        self.remade: set[int] = set()
        self.breaks = sorted(tape.cuts | tape.calls.keys())
        self.known: dict[int, Stretch] = {}
        """By their starts, those that were made again and are yet to be walked."""

    def total(self, place: int) -> Array:
        if place in self.totals:
            return self.totals[place]
        (entry,) = self.tape.listing([place])
        return filled(entry.device, entry.shape, entry.dtype)

    def add(self, places: Sequence[int], cotangents: Cotangents) -> None:
        for place, g in zip(places, cotangents, strict=False):
            if place >= 0:
                (entry,) = self.tape.listing([place])
                accumulate(self.totals, [place], [entry._replace(op=None)], [g])

    def _stretches(self, start: int, stop: int) -> list[Stretch]:
        low, high = bisect.bisect_right(self.breaks, start), bisect.bisect_left(self.breaks, stop)
        pairs = itertools.pairwise((start, *self.breaks[low:high], stop))
        return [self.known.get(a) or Stretch(self.tape, a, b) for a, b in pairs if a < b]

    def _parts(self, part: Region) -> list[Stretch | Region]:
        found: list[Stretch | Region] = []
        start = part.start
        for inner in part.inner:
            found += [*self._stretches(start, inner.start), inner]
            start = inner.stop
        return [*found, *self._stretches(start, part.stop)]

    def _within(self, part: Region | Stretch) -> list[Stretch]:
        if isinstance(part, Stretch):
            return [self.known.setdefault(part.start, part)]
        return [stretch for each in self._parts(part) for stretch in self._within(each)]

    def through(self, part: Region) -> None:
        tape, totals = self.tape, self.totals
        for each in reversed(self._parts(part)):
            if isinstance(each, Region):
                self._remake(each)
                self.through(each)
                continue
            self.known.pop(each.start, None)
            each.pull(totals, self._drop)
            if (call := tape.calls.get(each.start)) and not totals.keys().isdisjoint(call.outputs):
                self.add(call.inputs, call.rule([self.total(place) for place in call.outputs]))
                for place in call.outputs:
                    totals.pop(place, None)
            if each.start in tape.cuts:
                cut()

    def _drop(self, start: int, stop: int) -> None:
        if self.once:
            return self.tape.core.drop(start, stop)
        for place in self.remade.intersection(range(start, stop)):
            self.tape.core.drop(place, place + 1)

    def _remake(self, part: Region) -> None:
        """Saves what the derivatives in a region read, and what its inner regions start from."""
        core, stretches, kept = self.tape.core, list[Stretch](), set[int]()
        for each in self._parts(part):
            stretches += (within := self._within(each))
            if isinstance(each, Stretch):
                kept.update(map(each.place, each.form.kept))
            else:
                kept.update(p for stretch in within for p in stretch.outside if p < each.start)
        needed, passed_on, steps = set(kept), set[int](), []
        for stretch in reversed(stretches):
            if wanted := stretch.own(needed):
                sources = list(map(stretch.place, stretch.form.way_to(wanted)[0]))
                last_read = [p for p in sources if p not in needed and not core.has(p)]
                needed.update(last_read)
                passed_on.update(sources)
                steps.append((stretch, wanted, last_read))
        for stretch, wanted, last_read in reversed(steps):
            made = stretch.remade(wanted)
            for place in made:
                core.save(place, made[place])
            if not self.once:
                self.remade.update(made)
            for place in last_read:
                core.drop(place, place + 1)
            # Arrays are what a cut computes. The other values are stored only where that pays.
            made = {place: x for place, x in made.items() if place in passed_on}
            if stretch.stop in self.tape.cuts:
                cut()
            made.clear()
