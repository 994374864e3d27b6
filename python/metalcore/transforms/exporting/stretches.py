"""Cuts a graph into stretches that are planned apart, so that equal layers are planned once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from metalcore.graph.layout import Layout
from metalcore.graph.listing import DATA, HOMED, KEPT, NUMBER, WANTED, Entry
from metalcore.graph.primitives import LibraryPrimitive, Scatter, Update


class TracedListing(NamedTuple):
    listing: tuple[Entry, ...]
    slots: Sequence[int]
    """Those of its entries in the whole."""


def whole(listing: Sequence[Entry]) -> Iterator[TracedListing]:
    yield TracedListing(tuple(listing), range(len(listing)))


def cut(listing: Sequence[Entry]) -> Iterator[TracedListing]:
    """Each stretch starts at a library's kernel, where little would have been fused anyway."""
    bases: list[int] = []  # A view is made again by each stretch that reads it.
    last_read = list(range(len(listing)))
    readers, operands = [0] * len(listing), set[int]()
    homed: list[int] = []
    for slot, (op, _, _, inputs, facts) in enumerate(listing):
        bases.append(bases[inputs[0]] if isinstance(op, Layout) and not facts else slot)
        homed.append(homed[inputs[0]] if isinstance(op, Update | Scatter) else facts & HOMED)
        for each in inputs if bases[slot] == slot else ():
            last_read[bases[each]] = slot
            readers[bases[each]] += 1
            if isinstance(op, LibraryPrimitive):
                operands.add(bases[each])

    def stretch(computed: Sequence[int], end: int) -> TracedListing:
        own, reached = set(computed), set(computed)
        waiting = list(computed)
        for slot in waiting:
            for each in listing[slot][3] if slot in own or bases[slot] != slot else ():
                if each not in reached:
                    reached.add(each)
                    waiting.append(each)
        slots = sorted(reached)
        places = {slot: place for place, slot in enumerate(slots)}
        entries: list[Entry] = []
        for slot in slots:
            op, layout, dtype, inputs, facts = listing[slot]
            kept = KEPT if facts & KEPT or last_read[slot] >= end else 0
            if slot in own:
                facts = kept and WANTED | KEPT
            elif bases[slot] == slot and not facts & NUMBER:
                op, inputs, facts = None, (), DATA | kept | homed[slot]
            entries.append((op, layout, dtype, tuple(places[each] for each in inputs), facts))
        return TracedListing(tuple(entries), slots)

    def is_cheap(computed: Sequence[int], end: int) -> bool:
        """Whether what is passed on would have been stored anyway."""
        return all(
            last_read[slot] < end
            or slot in operands
            or readers[slot] > 1
            or isinstance(listing[slot][0], LibraryPrimitive | Update | Scatter)
            for slot in computed
        )

    computed: list[int] = []
    for slot, (op, *_) in enumerate(listing):
        if isinstance(op, LibraryPrimitive) and computed and is_cheap(computed, slot):
            yield stretch(computed, slot)
            computed = []
        if op is not None and bases[slot] == slot:
            computed.append(slot)
    yield stretch(computed, len(listing))
