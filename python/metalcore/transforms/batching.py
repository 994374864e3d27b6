"""`vmap`. The function runs on one example, and its tape is made again for them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from metalcore.array.core import Array, as_scalar
from metalcore.array.linalg.stacks import Host, host
from metalcore.array.manipulation import moveaxis
from metalcore.graph.layout import axis_of
from metalcore.transforms import arguments
from metalcore.transforms.replay import replay
from metalcore.transforms.rules import TapedNode, row_of
from metalcore.transforms.rules.table import MappedInputs
from metalcore.transforms.tape import CustomCall, Tape, active, user_line
from metalcore.transforms.trees import flatten
from metalcore.transforms.values import filled, separate, stretched


class _ForAll(Host):
    """Leaves work on mapped values to the `outer` host, once they are known for every example."""

    def __init__(self, tape: Tape) -> None:
        self.tape, self.outer = tape, host.get()
        self.refusals: list[tuple[int, str]] = []

    def refuse(self, faults: Array, message: str) -> None:
        if (place := self.tape.place_of(faults)) < 0:
            return self.outer.refuse(faults, message)
        self.refusals.append((place, message))

    def compute(self, function: Callable[[Array], list[Array]], stack: Array) -> list[Array]:
        tape = self.tape
        if (place := tape.place_of(stack)) < 0:
            return self.outer.compute(function, stack)
        count, *sides = stack.shape

        def rule(size: int, inputs: list[Array]) -> list[Array]:
            found = self.outer.compute(function, inputs[0].reshape(size * count, *sides))
            return [x.reshape(size, count, *x.shape[1:]) for x in found]

        pairs = list(map(tape.followed, self.outer.compute(function, tape.hidden(stack))))
        tape.calls[pairs[0][1]] = CustomCall("linalg", [place], [each for _, each in pairs], rule)
        return [x for x, _ in pairs]

    @contextmanager
    def serving(self) -> Iterator[Self]:
        token = host.set(self)
        try:
            yield self
        finally:
            host.reset(token)


def _batched(tape: Tape, size: int, live: dict[int, Array], results: Sequence[int]) -> None:
    entries, roots = tape.entries, set(live)

    def visit(place: int) -> None:
        entry = entries[place]
        if call := tape.calls.get(place):
            found: Any = call.rule(size, list(map(live.get, call.inputs)))
            live.update(zip(call.outputs, found, strict=True))
        if entry.op is None:
            return
        if not size * entry.layout.size:
            live[place] = filled(entry.device, (size, *entry.shape), entry.dtype)
            return
        mapped = [entries[each].followed for each in entry.inputs]
        inputs = [
            live[p] if own else tape.value(p) for p, own in zip(entry.inputs, mapped, strict=True)
        ]
        rule = row_of(entry.op).batch or (lambda step, batch: batch.one_by_one(step))
        starts = [len(outer.core) for outer in active.tapes] if place in tape.lines else []
        live[place] = rule(
            TapedNode(entry, place, entries, tape.value), MappedInputs(size, inputs, mapped)
        )
        for outer, start in zip(active.tapes, starts, strict=False):
            outer.lines.update(dict.fromkeys(range(start, len(outer.core)), tape.lines[place]))

    def forget(place: int) -> None:
        live.pop(place, None)

    replay(tape, results, lambda p: p in roots or not entries[p].followed, visit, forget)


def _example(x: Array) -> Array:
    return x[0] if len(x) else as_scalar(filled(x.device, x.shape[1:], x.dtype))


def vmap(fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `fun` to each example along an axis of its arguments, all at once.

    `in_axes` gives that axis, or `None` for an argument that all examples share: one for all, or
    nested as the arguments are. `out_axes` places it in the results. Keyword arguments are mapped
    along their first axis. `fun` gets copies of the examples, and may not read them on the host.
    """
    arguments.check_function("vmap", fun)

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = flatten((args, kwargs))
        axes = tree.leaves_of("vmap", "in_axes", (in_axes, 0), spread=True)
        chosen = [number for number, axis in enumerate(axes) if axis is not None]
        arrays = arguments.arrays("vmap", "arguments", [leaves[n] for n in chosen], *leaves)
        arrays = [
            moveaxis(x, axis_of("vmap", axes[n], x.ndim), 0)
            for x, n in zip(arrays, chosen, strict=True)
        ]
        sizes = {len(x) for x in arrays}
        if len(sizes) != 1:
            raise ValueError(
                f"vmap: expected mapped axes of one size, got {sorted(sizes) or 'none'} at "
                f"{user_line()}"
            )
        size, live = sizes.pop(), {}
        with Tape("vmap", "batch") as tape, _ForAll(tape).serving() as deferred:
            for number, x in zip(chosen, arrays, strict=True):
                leaves[number], root = tape.followed(_example(x))
                # The function may write the same array by another name.
                live[root] = x.copy()
            args, kwargs = tree.of(leaves)
            leaves, tree = flatten(fun(*args, **kwargs))
            leaves = arguments.arrays("vmap", "a result", leaves, *arrays)
            places = [tape.place_of(y) for y in leaves]
        shared = [y if place < 0 else None for y, place in zip(leaves, places, strict=True)]
        args, kwargs, leaves = (), {}, []
        _batched(tape, size, live, [*places, *(place for place, _ in deferred.refusals)])
        for place, message in deferred.refusals:
            deferred.outer.refuse(live[place], message)
        axes = tree.leaves_of("vmap", "out_axes", out_axes, spread=True)
        for y, place, axis in zip(shared, places, axes, strict=True):
            if axis is not None:
                y = live[place] if y is None else stretched(y, (size, *y.shape)).copy()
                y = moveaxis(y, 0, axis_of("vmap", axis, y.ndim))
            elif y is None:
                raise ValueError(
                    "vmap: expected a result that all examples share where out_axes is None, got "
                    f"one that differs at {user_line()}"
                )
            leaves.append(y)
        return tree.of(separate(leaves, [y for y in shared if y is not None]))

    return mapped
