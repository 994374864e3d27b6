"""`explain`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from metalcore import _core, compiler
from metalcore.compiler.costs import bytes_moved
from metalcore.compiler.merging import Schedule
from metalcore.compiler.nodes import Node, Sweep
from metalcore.compiler.programs import Step
from metalcore.graph.layout import Layout
from metalcore.graph.listing import DATA, KEPT, NUMBER, WANTED
from metalcore.graph.primitives import LibraryPrimitive, Pad, Reduce


@dataclass(frozen=True)
class PlannedKernel:
    """One step of a `Plan`."""

    name: str
    fused: dict[str, int]
    """How many of each operation it does."""
    bytes: int
    """An estimate of what it reads from and writes to memory."""
    stores: list[str]
    """Each value that it stores, and why."""
    source: str | None
    """Its MSL. Of a library's kernel, that of the epilogue if it has one."""

    def __str__(self) -> str:
        fused = ", ".join(f"{n} × {name}" if n > 1 else name for name, n in self.fused.items())
        lines = [f"{self.name}: moves {self.bytes:,} bytes", f"  fuses {fused}"]
        return "\n".join([*lines, *(f"  stores {each}" for each in self.stores)])


@dataclass(frozen=True)
class Plan:
    """From `explain`. `str` gives all of it, and `summary` leaves out the MSL."""

    kernels: list[PlannedKernel]

    def summary(self) -> str:
        total = sum(kernel.bytes for kernel in self.kernels)
        count = len(self.kernels)
        head = f"{count} kernel{'s' * (count != 1)}, moving {total:,} bytes"
        return "\n".join([head, *(f"{n}. {each}" for n, each in enumerate(self.kernels, 1))])

    def __str__(self) -> str:
        sources = dict.fromkeys(kernel.source for kernel in self.kernels if kernel.source)
        return "\n\n".join([self.summary(), *sources])

    __repr__ = summary


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan:
    """Calls `function` once, and says how `jit` would compute what it leaves pending.

    Work that the function itself asks for, by reading a value, has run by then and is not shown.
    """
    if not callable(function):
        raise TypeError(f"explain: expected a function, got {type(function).__name__}")
    _, listings = _core.listed(lambda: function(*args, **kwargs))
    kernels = []
    for device, listing in listings:
        program, schedule = compiler.planned(device, listing)
        kernels += [_described(step, schedule) for step in program.steps if step.buffers]
    return Plan(kernels)


def _name_of(node: Node) -> str:
    op = node.op
    if isinstance(op, Reduce | Sweep):
        return "cumprod" if isinstance(op, Sweep) and op.scan and op.fold == "prod" else op.fold
    if isinstance(op, Pad) and op.mode == "wrap" and node.shape == node.inputs[0].shape:
        return "roll"
    return "view" if op is None or isinstance(op, Layout) else op.name


def _described(step: Step, schedule: Schedule) -> PlannedKernel:
    group = step.group
    if group is None:
        nbytes = step.outputs[0][1]
        why = f"{nbytes:,} bytes: the old values of an array that is written are still needed"
        return PlannedKernel("copy", {"copy": 1}, 2 * nbytes, [why], None)
    found, seen = list(group.members), set(group.members)
    for node in found:
        for each in node.inputs:
            if (
                each not in seen
                and each not in schedule.reasons
                and not each.facts & (DATA | NUMBER)
            ):
                seen.add(each)
                found.append(each)
    found.sort(key=lambda node: node.order)
    fused = Counter(_name_of(n) for n in found if n.slot >= 0 or not isinstance(n.op, Layout))
    stores = [
        f"{_name_of(node)}, {node.dtype}{list(node.shape)}: {schedule.reasons[node]}"
        + ("" if node.facts & (WANTED | KEPT) else ", and a later kernel reads it")
        for node in group.outputs
    ]
    moved = sum(node.nbytes for node in (*group.sources, *group.outputs))
    library = next(
        (node.op for node in group.members if isinstance(node.op, LibraryPrimitive)), None
    )
    if library or not (group.body and step.source):
        epilogue = group.epilogue.text if group.epilogue else None
        return PlannedKernel(library.name if library else "", dict(fused), moved, stores, epilogue)
    name, text = step.source.name, step.source.text
    return PlannedKernel(name, dict(fused), bytes_moved(group.body), stores, text)
