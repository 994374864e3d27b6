"""Graphs that differ only in where their views start, as in a loop over rows, share one plan.

An offset that is compiled in lets more be fused. So offsets become arguments only once several
have been seen, and those that have always moved by the same amount share one.
"""

from __future__ import annotations

import copy
import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from metalcore.compiler.programs import CompiledProgram
from metalcore.graph.layout import Layout
from metalcore.graph.listing import Listing
from metalcore.graph.primitives import Update
from metalcore.runtime import Device

Shifted = Sequence[Sequence[int]]
"""Sets of slots whose offsets move together."""

_PLANNED_APART = 3
_LONG = 512


@dataclass
class _Family:
    seen: list[dict[int, int]] = field(default_factory=list)
    """Offsets by slot, which together show how they move."""
    shared: tuple[CompiledProgram, dict[int, int], Shifted] | None = None
    """The plan, and the offsets that it was made for."""


@lru_cache(1 << 7)
def families(device: Device, structure: Hashable) -> _Family:
    return _Family()


def program_for(
    device: Device, listing: Listing, plan: Callable[[Shifted], CompiledProgram]
) -> CompiledProgram:
    structure, offsets = [], {}
    for slot, (op, layout, dtype, inputs, facts) in enumerate(listing):
        view = op.region if isinstance(op, Update) else op
        key: object = op
        if isinstance(view, Layout):
            key, offsets[slot] = (type(op), view.shape, view.strides), view.offset
        structure.append((key, layout.shape, dtype, tuple(inputs), facts))
    if not offsets:
        return plan(())
    family = families(device, tuple(structure))
    if family.shared and (program := _moved(*family.shared, offsets)):
        return program
    if offsets not in family.seen:
        family.seen.append(offsets)
    if len(family.seen) <= (_PLANNED_APART if len(listing) < _LONG else 1):
        return plan(())
    courses: dict[object, list[int]] = defaultdict(list)
    for slot, offset in offsets.items():
        course = tuple(earlier[slot] - offset for earlier in family.seen)
        if any(course):
            # Offsets that keep parting are not worth keeping together.
            courses[course if len(family.seen) < 4 * _PLANNED_APART else slot].append(slot)
    shifted = list(courses.values())
    family.shared = plan(shifted), offsets, shifted
    program = _moved(*family.shared, offsets)
    assert program
    return program


def _moved(
    program: CompiledProgram, planned: dict[int, int], shifted: Shifted, offsets: dict[int, int]
) -> CompiledProgram | None:
    """`program` for other offsets, if they have moved as it allows."""
    shifts = [offsets[slots[0]] - planned[slots[0]] for slots in shifted]
    expected = dict(planned)
    for slots, shift in zip(shifted, shifts, strict=True):
        for slot in slots:
            expected[slot] += shift
    if expected != offsets:
        return None
    steps = []
    for step in program.steps:
        if any(slot < 0 for slot, _ in step.numbers):
            arguments = bytearray(step.arguments)
            for slot, place in step.numbers:
                if slot < 0:
                    struct.pack_into("q", arguments, place, shifts[~slot])
            step = copy.copy(step)
            step.arguments = bytes(arguments)
            step.numbers = [number for number in step.numbers if number[0] >= 0]
        steps.append(step)
    return CompiledProgram(program.slots, steps, program.inlined)
