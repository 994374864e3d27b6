"""Turns a traced graph into launches on the memory of its values."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from metalcore.compiler.merging import schedule
from metalcore.compiler.programs import Planner, Step, Tune
from metalcore.compiler.simplify import simplified
from metalcore.compiler.target import Target
from metalcore.graph.listing import DATA, WANTED, Entry
from metalcore.graph.primitives import LibraryPrimitive
from metalcore.runtime import Buffer, Kernel
from metalcore.runtime.library import Origin
from metalcore.transforms.exporting import stretches
from metalcore.transforms.exporting.rehearsal import (
    Code,
    Memory,
    NotingKernel,
    Rehearsal,
    RehearsedLaunch,
    dispatch,
    plain,
)
from metalcore.transforms.exporting.tracing import Traced
from metalcore.transforms.kernel_operations import UserKernel

_TOLERANCE = 1.02


@dataclass
class MemoryPlan:
    launches: list[RehearsedLaunch]
    arrays: dict[Memory, Hashable]
    """The memory of each argument and captured array."""
    outputs: list[Memory]


def _whole(memory: Memory) -> tuple[Memory, int, int]:
    return memory, 0, memory.nbytes


def _copy(source: Memory, destination: Memory) -> RehearsedLaunch:
    return RehearsedLaunch({"kind": "copy"}, [_whole(source), _whole(destination)])


def _on(device: Rehearsal, entry: Entry) -> Entry:
    op = entry[0]
    if not isinstance(op, UserKernel):
        return entry
    noting = NotingKernel(device, Code(*op.kernel._code), op.kernel)
    return dataclasses.replace(op, kernel=noting), *entry[1:]


def _launches(
    device: Rehearsal, step: Step, memories: list[Memory], arguments: bytearray
) -> list[RehearsedLaunch]:
    if step.source:
        values = ["buffer"] * len(memories) + [plain(arguments)] * bool(arguments)
        code = Code(Origin(step.source.text), step.source.name)
        sizes = {
            "groups": step.groups,
            "threadgroup": step.threadgroup,
            "estimated_work": step.work,
        }
        call = dispatch(code, values + ["status"] * step.checks, sizes)
        return [RehearsedLaunch(call | {"overwrites": step.overwrites}, [*map(_whole, memories)])]
    if step.action is None:
        return []
    assert not isinstance(step.action, Kernel)
    members = step.group.members if step.group else ()
    name = next(
        (node.op.name for node in members if isinstance(node.op, LibraryPrimitive)), "a copy"
    )
    return device.launches(name, partial(_called, step, arguments), memories)


def _called(step: Step, arguments: bytearray, buffers: list[Buffer]) -> None:
    assert step.action
    step.action(buffers, arguments)


def plan(
    device: Rehearsal, traced: Traced, dynamic: bool, tune: Tune | None = None, cut: bool = False
) -> MemoryPlan:
    """With `dynamic`, kernels take their sizes as arguments, so that many plans share them. With
    `cut`, planning is quicker and may fuse less."""
    listing = [_on(device, entry) for entry in traced.listing]
    target = dataclasses.replace(Target.of(device, hot=not dynamic), generic=dynamic)

    @cache
    def steps_of(part: tuple[Entry, ...]) -> list[Step]:
        graph = simplified(part, target)
        return Planner(device, graph, schedule(graph), len(part), tune).program().steps

    values = {
        slot: Memory(layout.size * dtype.itemsize, traced.constants.get(slot))
        for slot, (_, layout, dtype, _, facts) in enumerate(listing)
        if facts & DATA
    }
    made = MemoryPlan([], {values[before]: key for key, (before, _) in traced.arrays.items()}, [])
    backward = False
    for part, slots in (stretches.cut if cut else stretches.whole)(listing):
        own = {place: values[slot] for place, slot in enumerate(slots) if part[place][4] & DATA}
        for step in steps_of(part):
            for place, nbytes, donor in step.outputs:
                own[place] = own[donor] if donor >= 0 else Memory(nbytes)
            arguments = bytearray(step.arguments)
            for place, at in step.numbers:
                number = traced.numbers[slots[place]]
                arguments[at : at + len(number)] = number
            if step.turn >= 0:
                arguments[step.turn] = backward = not backward
            made.launches += _launches(device, step, [own[n] for n in step.buffers], arguments)
        values |= {slot: own[place] for place, slot in enumerate(slots) if part[place][4] & WANTED}
    made.launches += _last_copies(traced, values, made)
    return made


def may_cut(device: Rehearsal, traced: Traced) -> bool:
    """Whether cutting this graph costs next to nothing in launches and in bytes."""

    def costs(cut: bool) -> tuple[int, int]:
        launches = plan(device, traced, True, cut=cut).launches
        return len(launches), sum(nbytes for each in launches for _, _, nbytes in each.spans)

    return all(a <= _TOLERANCE * b for a, b in zip(costs(True), costs(False), strict=True))


def _last_copies(
    traced: Traced, slots: dict[int, Memory], made: MemoryPlan
) -> Iterator[RehearsedLaunch]:
    """Most values are computed where they belong. Outputs go first, since they may be state."""
    for _, slot in traced.outputs:
        value = slots[slot]
        if value in made.arrays or value in made.outputs or value.content is not None:
            value = Memory(value.nbytes)
            yield _copy(slots[slot], value)
        made.outputs.append(value)
    moves = []
    for before, after in map(traced.arrays.__getitem__, traced.written()):
        value = slots[after]
        if value is not slots[before] and value in made.arrays:
            value = Memory(value.nbytes)
            yield _copy(slots[after], value)
        if value is not slots[before]:
            moves.append(_copy(value, slots[before]))
    yield from moves
