"""A function's graph for some shapes, with nothing computed."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array.conversion import asarray
from metalcore.array.core import Array
from metalcore.array.nodes import contexts
from metalcore.graph.layout import Layout, Shape, dense
from metalcore.graph.listing import DATA, HOMED, KEPT, NUMBER, WANTED, Entry
from metalcore.graph.primitives import CONVERT, Empty, Scatter, Update
from metalcore.runtime import Buffer, Device
from metalcore.transforms.exporting import branches, names
from metalcore.transforms.tape import user_line
from metalcore.transforms.trees import flatten


@dataclass
class Traced:
    """Every number here is a slot of the listing."""

    listing: list[Entry]
    numbers: dict[int, bytes]
    constants: dict[int, bytes]
    """What the function itself sent to the device."""
    arrays: dict[Hashable, tuple[int, int]]
    """The value before and after, for each argument by its name and each captured array by its
    cell."""
    outputs: list[tuple[str, int]]
    result: Any
    """How the outputs are nested, as JSON."""

    def written(self) -> list[Hashable]:
        return [key for key, (before, after) in self.arrays.items() if before != after]


def _described(result: Any, count: list[int]) -> Any:
    if isinstance(result, dict):
        if not all(isinstance(key, str | int) for key in result):
            raise TypeError(f"export: expected results under strings or ints, got {list(result)}")
        return {"dict": [[key, _described(item, count)] for key, item in result.items()]}
    if isinstance(result, tuple | list):
        kind = "list" if isinstance(result, list) else "tuple"
        return {kind: [_described(item, count) for item in result]}
    if result is None:
        return None
    count[0] += 1
    return count[0] - 1


def _own_cell(device: Device, name: str, leaf: object) -> _core.Cell:
    if not isinstance(leaf, Array | np.ndarray | np.generic | int | float | complex):
        raise TypeError(
            f"export: expected an array for the result '{name}', got {type(leaf).__name__}"
        )
    x = leaf if isinstance(leaf, Array) else asarray(leaf, device=device)
    return Array._node(x.device, CONVERT, x.shape, x.dtype, x)._cell if _is_part(x) else x._cell


def _refusal(stopped: BaseException, again: bool) -> ValueError:
    frames = list(traceback.walk_tb(stopped.__traceback__))
    users = [n for n, (frame, _) in enumerate(frames) if branches.is_users(frame)]
    outside = users or [n for n, (frame, _) in enumerate(frames) if not branches.is_ours(frame)]
    # With no frame of the caller's, the function itself follows `trace` and its `call`.
    at = outside[-1] if outside else 1
    line = f"{frames[at][0].f_code.co_filename}:{frames[at][1]}" if outside else user_line()
    if again:
        return ValueError(
            f"export: expected a function that keeps no array from one call for the next, got one "
            f"that uses such an array at {line}. Update state in place, as in x[...] = y."
        )
    called = f" ({frames[at + 1][0].f_code.co_qualname})" if at + 1 < len(frames) else ""
    return ValueError(
        f"export: expected a function that only describes work on arrays, got one that needs "
        f"values or runs a kernel at {line}{called}. Choose between values with mc.where, wrap a "
        "kernel with mc.kernel_op, and pass random numbers as an input."
    )


class Tracer:
    def __init__(
        self,
        function: Callable[..., Any],
        device: Device,
        arguments: Mapping[str, Any],
        examples: Mapping[str, Array],
    ) -> None:
        """`examples` are the arrays among the leaves of `arguments`."""
        self.function, self.device, self.examples = function, device, examples
        self.tree = flatten(tuple(arguments.values()))[1]
        self.leaves = [leaf for name, x in arguments.items() for leaf in names.leaves(name, x)]

    def repeatable(self, shapes: Mapping[str, Shape]) -> Traced:
        """Traces twice, since a file cannot repeat what changes in Python between calls."""
        first, anchor = self.trace(shapes), self.device.empty(1)
        recording = self.device._handle.record()
        try:
            second = self.trace(shapes, again=True)
            queued = _core.recorded_commands(anchor, 0)
        finally:
            recording.end()
        if queued:
            raise ValueError(
                f"export: expected a function that only describes work on arrays, got one that "
                f"queues work of its own on buffers (a {queued[0][0]['kind']}). Wrap a kernel with "
                "mc.kernel_op."
            )
        if first != second:
            raise ValueError(
                "export: expected a function that does the same work at each call, got one that "
                "differs at its second. Keep what changes, such as a time, in an array that it "
                "updates in place, or pass it as an input."
            )
        return second

    def trace(self, shapes: Mapping[str, Shape], again: bool = False) -> Traced:
        specs = [(dense(shapes[name]), x.dtype) for name, x in self.examples.items()]
        returned: list[Any] = []

        def call(cells: Sequence[_core.Cell]) -> list[_core.Cell]:
            given = zip(self.examples, cells, specs, strict=True)
            arrays = {name: Array(cell, *spec) for name, cell, spec in given}
            result = self.function(*self.tree.of(arrays.get(n, x) for n, x in self.leaves))
            found = list(names.leaves("" if isinstance(result, dict) else "output", result))
            returned.extend([names.distinct(name for name, _ in found), _described(result, [0])])
            return [_own_cell(self.device, name, leaf) for name, leaf in found]

        try:
            entries, outputs, arrays = _core.capture(contexts[self.device], specs, call)
        except _core.Untraceable as stopped:
            refusal = _refusal(stopped, again)
            refusal.__notes__ = getattr(stopped, "__notes__", [])
            raise refusal from None
        if any(entry[4] == b"" for entry in entries):
            raise ValueError(
                "export: expected a function that only describes work on arrays, got one that asks "
                "Python for a number at each call, as an optimiser's step does"
            )
        keys = [*self.examples, *(cell for cell, _, _ in arrays[len(specs) :])]
        places = {
            key: (before, after) for key, (_, before, after) in zip(keys, arrays, strict=True)
        }
        return _listed(entries, places, list(zip(returned[0], outputs, strict=True)), returned[1])


def _is_part(x: Array) -> bool:
    """Whether it is not simply the value that its cell has."""
    cell = x._cell
    return x._layout is not cell.layout or x.dtype is not cell.dtype


def _listed(
    entries: Sequence[tuple[Any, Layout, Any, Sequence[int], bytes | Buffer | None]],
    arrays: Mapping[Hashable, tuple[int, int]],
    outputs: Sequence[tuple[str, int]],
    result: Any,
) -> Traced:
    """Equal nodes become one, as they do outside a trace."""
    traced = Traced([], {}, {}, {}, [], result)
    slots: list[int] = []
    shared: dict[Hashable, int] = {}
    for place, (op, layout, dtype, places, content) in enumerate(entries):
        inputs = tuple(slots[each] for each in places)
        alone = op is None or isinstance(op, Empty | Update | Scatter)
        slot = shared.setdefault(place if alone else (op, layout, dtype, inputs), len(shared))
        slots.append(slot)
        if slot < len(traced.listing):
            continue
        facts = NUMBER if isinstance(content, bytes) else 0 if op is not None else DATA | KEPT
        traced.listing.append((op, layout, dtype, inputs, facts))
        if isinstance(content, bytes):
            traced.numbers[slot] = content
        elif content is not None:
            traced.constants[slot] = content.read().tobytes()
    traced.arrays = {key: (slots[before], slots[after]) for key, (before, after) in arrays.items()}
    traced.outputs = [(name, slots[place]) for name, place in outputs]

    def mark(slot: int, facts: int) -> None:
        traced.listing[slot] = (*traced.listing[slot][:4], facts)

    for _, slot in traced.outputs:
        if not traced.listing[slot][4]:
            mark(slot, WANTED | KEPT)
    for before, after in map(traced.arrays.__getitem__, traced.written()):
        mark(before, DATA | HOMED)
        mark(after, WANTED | KEPT)
    return traced
