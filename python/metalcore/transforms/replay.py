"""Walks a tape in the order in which it was made: to make its values with tangents or batches."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator

from metalcore.transforms.tape import Region, Tape, cut, region


def replay(
    tape: Tape,
    wanted: Iterable[int],
    known: Callable[[int], bool],
    visit: Callable[[int], None],
    forget: Callable[[int], object],
) -> None:
    """Visits what the `wanted` places come from, back to those that are `known`, and forgets each
    of the others after its last use. Outer tapes get the regions of this one."""
    entries, kept = tape.entries, set(wanted)
    firsts = {place: first for first, call in tape.calls.items() for place in call.outputs}
    needed = set(kept)
    last_uses: dict[int, list[int]] = {}
    for place in reversed(range(len(entries))):
        if place not in needed or known(place):
            continue
        call = tape.calls.get(place)
        inputs = (firsts.get(place, place), *entries[place].inputs, *(call.inputs if call else ()))
        fresh = [each for each in dict.fromkeys(inputs) if each >= 0 and each not in needed]
        needed.update(fresh)
        last_uses[place] = [each for each in fresh if each != firsts.get(place)]

    def walk(part: Region) -> None:
        for item in _items(part, last_uses, tape.cuts):
            if isinstance(item, Region):
                with region():
                    walk(item)
            elif item < 0:
                cut()
            else:
                visit(item)
                for each in last_uses[item]:
                    forget(each)

    walk(tape.all)


def _items(part: Region, places: Container[int], cuts: Container[int]) -> Iterator[int | Region]:
    """Inner regions, the other places, and -1 for each cut."""
    start = part.start
    for inner in (*part.inner, None):
        for place in range(start, inner.start if inner else part.stop):
            if place in places:
                yield place
            if place + 1 in cuts:
                yield -1
        if inner:
            yield inner
            start = inner.stop
