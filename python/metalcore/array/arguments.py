"""NumPy's ways to pass a function's arguments, beside the Array API's.

Our functions have the standard's signatures. A call that does not fit one is read by NumPy's: its
names for the parameters, its positions, and its `out`.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import conversion
from metalcore.array.outputs import deliver
from metalcore.graph.memo import memoized

Function = Callable[..., Any]

_CASTING = dict.fromkeys(["clip", "round", "around", "outer", "matmul"], "same_kind")
_CASTING |= dict.fromkeys(["concat", "concatenate", "stack"], "same_kind") | {"dot": "no"}
"""How a result goes into `out`, where that is not "unsafe". Before NumPy 2.4, some of these have
no signature to show that they take one."""


@functools.cache
def _parameters(function: Function) -> Mapping[str, Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}


def _places(function: Function) -> list[str]:
    return [key for key, p in _parameters(function).items() if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _fits(function: Function, args: tuple[Any, ...], named: dict[str, Any]) -> bool:
    try:
        inspect.signature(function).bind(*args, **named)
    except TypeError:
        return False
    return True


def _respelled(
    name: str, ours: Function, theirs: Function, args: tuple[Any, ...], named: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments for `ours`, and `out`, of a call of `theirs`."""
    own, model, places = _parameters(ours), _parameters(theirs), _places(theirs)
    shared = _places(ours)
    if "out" in places and "out" not in shared:
        shared = shared[: places.index("out")]
    renamed = {a: b for a, b in zip(places, shared, strict=False) if a not in own}
    count = len(shared) if len(args) <= len(places) else len(args)
    given, options = list(args[:count]), dict[str, Any]()
    for key, value in (*zip(places[count:], args[count:], strict=False), *named.items()):
        if renamed.get(key, key) in options:
            raise TypeError(f"{name}: expected one value for {key}, got two")
        if value is np._NoValue:  # type: ignore[attr-defined,unused-ignore]
            continue
        if key in own or key in renamed or key not in model or key == "out":
            options[renamed.get(key, key)] = value
        elif key != "subok" and not _is_default(value, model[key].default):
            raise TypeError(f"{name}: expected no {key}, which is NumPy's alone, got {value!r}")
    while len(given) < len(shared) and shared[len(given)] in options:
        given.append(options.pop(shared[len(given)]))
    return given, options


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (type(value) is type(default) and value == default)


def _conforming(name: str, function: Function, theirs: Function) -> Function:
    traced = isinstance(function, _core.Memo)
    ours: Function = function.__wrapped__ if traced else function  # type: ignore[attr-defined]

    @functools.wraps(ours)
    def call(*args: Any, **named: Any) -> Any:
        try:
            return ours(*args, **named)
        except TypeError:
            if _fits(ours, args, named):
                raise
        given, options = _respelled(name, ours, theirs, args, named)
        takes_out = "out" in _parameters(theirs) or name in _CASTING
        out = options.pop("out", None) if takes_out and "out" not in _parameters(ours) else None
        if out is None:
            return ours(*given, **options)
        out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
        casting = options.get("casting", _CASTING.get(name, "unsafe"))
        with conversion.meeting(out):
            return deliver(name, ours(*given, **options), out, casting=casting)

    return memoized(call) if traced else call


def conform(names: dict[str, Any], model: ModuleType) -> None:
    """Lets each function among a module's names be called as its namesake in `model` is."""
    made: dict[Function, Function] = {}
    for name, ours in list(names.items()):
        theirs = vars(model).get(name)
        if theirs is None or theirs is ours or hasattr(ours, "nin") or name.startswith("_"):
            continue
        if isinstance(ours, FunctionType | _core.Memo):
            if ours not in made:
                made[ours] = call = _conforming(name, ours, theirs)
                # Where pickle finds it.
                call.__module__, call.__qualname__ = names["__name__"], name
            names[name] = made[ours]
