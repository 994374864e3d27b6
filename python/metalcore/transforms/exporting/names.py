"""What a function's arguments, results and captured arrays are called in its file."""

from __future__ import annotations

import functools
import inspect
import types
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from metalcore.array.core import Array

_MOST_OBJECTS = 200_000


def parameters_of(function: Callable[..., Any], count: int) -> list[str]:
    """For `count` positional arguments."""
    try:
        known = inspect.signature(getattr(function, "forward", function)).parameters.values()
        names = [p.name for p in known if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except ValueError:
        names = []
    return distinct([*names, *(f"input{n}" for n in range(len(names), count))][:count])


def distinct(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        free, number = name, 1
        while free in taken:
            free, number = f"{name}_{number + 1}", number + 1
        taken[free] = None
    return list(taken)


def _joined(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def _items(nested: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(nested, dict):
        return nested.items()
    if isinstance(nested, tuple | list):
        return zip(getattr(nested, "_fields", range(len(nested))), nested, strict=True)
    return None


def leaves(name: str, nested: Any) -> Iterator[tuple[str, Any]]:
    """As `trees.flatten` orders them, each with its path from `name`."""
    if (items := _items(nested)) is not None:
        for key, item in items:
            yield from leaves(_joined(name, key), item)
    elif nested is not None:
        yield name, nested


def _members(name: str, holder: Any) -> Iterable[tuple[str, Any]]:
    if (items := _items(holder)) is not None:
        return ((_joined(name, key), item) for key, item in items)
    if isinstance(holder, types.MethodType):
        return (name, holder.__self__), (name, holder.__func__)
    if isinstance(holder, functools.partial):
        bound = zip(parameters_of(holder.func, len(holder.args)), holder.args, strict=True)
        return (name, holder.func), *bound, *holder.keywords.items()
    if isinstance(holder, types.FunctionType):
        code, scope = holder.__code__, holder.__globals__
        cells = zip(code.co_freevars, holder.__closure__ or (), strict=True)
        closed = [(key, cell.cell_contents) for key, cell in cells if cell != types.CellType()]
        return *closed, *((key, scope[key]) for key in code.co_names if key in scope)
    if isinstance(holder, type | types.ModuleType):
        return ()
    if hasattr(type(holder), "named_arrays"):
        return ((_joined(name, key), item) for key, item in holder.named_arrays())
    attributes = getattr(holder, "__dict__", {})
    return ((_joined(name, key), item) for key, item in attributes.items())


def _reached(function: Callable[..., Any]) -> Iterator[tuple[str, Array]]:
    """The arrays that a function can be seen to hold, the nearest first."""
    seen: dict[int, object] = {}
    waiting: deque[tuple[str, Any]] = deque([("", function)])
    while waiting and len(seen) < _MOST_OBJECTS:
        name, holder = waiting.popleft()
        if issubclass(type(holder), Array):
            yield name, holder
        elif id(holder) not in seen:
            seen[id(holder)] = holder
            waiting.extend(_members(name, holder))


def first_captured(function: Callable[..., Any]) -> Array | None:
    return next((x for _, x in _reached(function)), None)


def captured(function: Callable[..., Any], cells: Collection[object]) -> dict[object, str]:
    """The shortest path by which `function` reaches each cell, for those that can be found."""
    found: dict[object, str] = {}
    for name, x in _reached(function) if cells else ():
        if x._cell in cells:
            found.setdefault(x._cell, name)
        if len(found) == len(cells):
            break
    return found


def is_array(leaf: object) -> bool:
    """Of any library."""
    return hasattr(leaf, "__dlpack__") or isinstance(leaf, np.generic)
