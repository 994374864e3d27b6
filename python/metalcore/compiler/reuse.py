"""Hands the memory of a program's dead values to its later steps.

The allocator takes a block back only when the device has finished with it. A long program that
relied on that would hold more memory, and its host would wait for the device and not run ahead.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

SMALLEST = 1 << 20
"""In bytes."""
_LONGEST_WAIT = 48
"""In steps, for which a dead value's memory may be held."""


class Allocating(Protocol):
    outputs: list[tuple[int, int, int]]
    buffers: list[int]
    checks: bool


def reuse_memory(steps: Sequence[Allocating], deaths: Mapping[int, int]) -> None:
    """`deaths` has the slots that nothing reads after the program, each with its last step."""
    dying, sizes = defaultdict(list), {}
    for slot, number in deaths.items():
        dying[number].append(slot)
    free: dict[int, list[int]] = defaultdict(list)
    # A bad index spoils bytes, which must pass only to a value that it spoils anyway.
    faults: dict[int, int] = defaultdict(int)
    for number, step in enumerate(steps):
        own = step.checks << number
        for slot in (*step.buffers, *(donor for *_, donor in step.outputs)):
            own |= faults[slot]
        for place, (slot, nbytes, donor) in enumerate(step.outputs):
            faults[slot], sizes[slot], dead = own, nbytes, free[nbytes]
            while dead and deaths[dead[0]] < number - _LONGEST_WAIT:
                del dead[0]
            if donor < 0 and (fit := [each for each in dead if not faults[each] & ~own]):
                step.outputs[place] = slot, nbytes, fit[0]
                dead.remove(fit[0])
        for slot in dying[number]:
            if sizes[slot] >= SMALLEST:
                free[sizes[slot]].append(slot)
