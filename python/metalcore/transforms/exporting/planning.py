"""Turns a traced graph into launches on the memory of its values."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial

from metalcore.compiler.merging import schedule
from metalcore.compiler.programs import Planner, Step, Tune
from metalcore.compiler.simplify import simplified
from metalcore.compiler.target import Target
from metalcore.graph.listing import DATA, Entry
from metalcore.graph.primitives import Library
from metalcore.runtime import Buffer, Kernel
from metalcore.runtime.library import Origin
from metalcore.transforms.exporting.rehearsal import (
    Code,
    Launch,
    Memory,
    NotingKernel,
    Rehearsal,
    dispatch,
    plain,
)
from metalcore.transforms.exporting.tracing import Traced
from metalcore.transforms.kernel_operations import UserKernel


@dataclass
class Plan:
    launches: list[Launch]
    arrays: dict[Memory, Hashable]
    """The memory of each argument and captured array."""
    outputs: list[Memory]


def _whole(memory: Memory) -> tuple[Memory, int, int]:
    return memory, 0, memory.nbytes


def _copy(source: Memory, destination: Memory) -> Launch:
    return Launch({"kind": "copy"}, [_whole(source), _whole(destination)])


def _on(device: Rehearsal, entry: Entry) -> Entry:
    op = entry[0]
    if not isinstance(op, UserKernel):
        return entry
    noting = NotingKernel(device, Code(*op.kernel._code), op.kernel)
    return dataclasses.replace(op, kernel=noting), *entry[1:]


def _launches(
    device: Rehearsal, step: Step, memories: list[Memory], arguments: bytearray
) -> list[Launch]:
    if step.source:
        values = ["buffer"] * len(memories) + [plain(arguments)] * bool(arguments)
        code = Code(Origin(step.source.text), step.source.name)
        sizes = {
            "groups": step.groups,
            "threadgroup": step.threadgroup,
            "estimated_work": step.work,
        }
        call = dispatch(code, values + ["status"] * step.checks, sizes)
        return [Launch(call | {"overwrites": step.overwrites}, [*map(_whole, memories)])]
    if step.action is None:
        return []
    assert not isinstance(step.action, Kernel)
    members = step.group.members if step.group else ()
    name = next((node.op.name for node in members if isinstance(node.op, Library)), "a copy")
    return device.launches(name, partial(_called, step, arguments), memories)


def _called(step: Step, arguments: bytearray, buffers: list[Buffer]) -> None:
    assert step.action
    step.action(buffers, arguments)


def plan(device: Rehearsal, traced: Traced, dynamic: bool, tune: Tune | None) -> Plan:
    """With `dynamic`, kernels take their sizes as arguments, so that many plans share them."""
    listing = [_on(device, entry) for entry in traced.listing]
    target = dataclasses.replace(Target.of(device, hot=not dynamic), generic=dynamic)
    slots = {
        slot: Memory(layout.size * dtype.itemsize, traced.constants.get(slot))
        for slot, (_, layout, dtype, _, facts) in enumerate(listing)
        if facts & DATA
    }
    arrays = {slots[before]: key for key, (before, _) in traced.arrays.items()}
    made = Plan([], arrays, [])
    backward = False
    graph = simplified(listing, target)
    for step in Planner(device, graph, schedule(graph), len(listing), tune).program().steps:
        for slot, nbytes, donor in step.outputs:
            slots[slot] = slots[donor] if donor >= 0 else Memory(nbytes)
        arguments = bytearray(step.arguments)
        for slot, place in step.numbers:
            arguments[place : place + len(traced.numbers[slot])] = traced.numbers[slot]
        if step.turn >= 0:
            arguments[step.turn] = backward = not backward
        made.launches += _launches(device, step, [slots[each] for each in step.buffers], arguments)
    made.launches += _last_copies(traced, slots, made)
    return made


def _last_copies(traced: Traced, slots: dict[int, Memory], made: Plan) -> Iterator[Launch]:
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
