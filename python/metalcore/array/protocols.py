"""NumPy's functions, called with arrays. What has no counterpart here is a `TypeError`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from metalcore.array import conversion, namespace
from metalcore.array.core import Array
from metalcore.array.manipulation import at_least
from metalcore.array.outputs import deliver
from metalcore.array.routines.host import reading
from metalcore.array.routines.signals import sliding_window_view
from metalcore.graph import dtypes

_RENAMED = {"a_min": "min", "a_max": "max", "reps": "repetitions", "newshape": "shape"}
_MADE_LIKE = {"arange", "asanyarray", "asarray", "ascontiguousarray", "empty", "eye", "full"}
_MADE_LIKE |= {"identity", "ones", "zeros"}
_OWN = dtypes.NUMBERS | {Array}
_UFUNCS: dict[np.ufunc, Any] = {
    theirs: getattr(namespace, theirs.__name__)
    for theirs in vars(np).values()
    if isinstance(theirs, np.ufunc) and hasattr(namespace, theirs.__name__)
}
_HOST_ONLY = ("order", "subok")
"""Options that choose a memory order or a class, and no value."""


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether another library's type should have the call."""
    own = getattr(kind, protocol, None)
    return not issubclass(kind, Array) and own not in (None, getattr(np.ndarray, protocol))


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    # A NumPy scalar to the left of an operator comes here, so this way is short.
    if method == "__call__" and not options and _OWN.issuperset(map(type, inputs)):
        ours = _UFUNCS.get(ufunc)
        return NotImplemented if ours is None else ours(*inputs)
    outputs = options.pop("out", (None,))
    name = ufunc.__name__
    if any(_is_foreign(type(each), "__array_ufunc__") for each in (*inputs, *outputs)):
        return NotImplemented
    if (ours := _UFUNCS.get(ufunc)) is None:
        return NotImplemented
    if ufunc.signature:
        with conversion.meeting(outputs):
            return deliver(name, ours(*inputs, **options), outputs[0])
    if any(each is not None for each in outputs):
        options["out"] = outputs if len(outputs) > 1 else outputs[0]
    return (ours if method == "__call__" else getattr(ours, method))(*inputs, **options)


def _broadcast_arrays(*values: Any, subok: bool = False) -> tuple[Any, ...]:
    """Text and objects, which matplotlib broadcasts with its data, stay NumPy's."""
    other = [not isinstance(v, Array) and np.asarray(v).dtype.kind in "OSUMm" for v in values]
    pairs = list(zip(values, other, strict=True))
    ours = namespace.broadcast_arrays(*(np.zeros(np.shape(v), bool) if o else v for v, o in pairs))
    return tuple(
        np.broadcast_to(v, x.shape) if o else x for (v, o), x in zip(pairs, ours, strict=True)
    )


_SPECIAL: dict[Any, Callable[..., Any]] = {
    np.broadcast_arrays: _broadcast_arrays,
    np.lib.stride_tricks.sliding_window_view: sliding_window_view,
    np.save: reading(np.save),
}


@cache
def _counterpart(function: Any) -> tuple[Any, list[str], Mapping[str, inspect.Parameter]] | None:
    """Our function, the names of NumPy's positional parameters, and our parameters."""
    space = function.__module__.removeprefix("numpy").strip(".").partition(".")[0]
    try:
        ours = getattr(getattr(namespace, space) if space else namespace, function.__name__)
    except AttributeError:
        return None
    try:
        theirs = list(inspect.signature(function).parameters.values())
    except ValueError:
        theirs = []
    names = [each.name for each in theirs if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return ours, names, inspect.signature(ours).parameters


def call_function(function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]) -> Any:
    if any(_is_foreign(kind, "__array_function__") for kind in types):
        return NotImplemented
    if function in _SPECIAL:
        return _SPECIAL[function](*args, **kwargs)
    if function is np.array:
        kwargs = {"copy": True, **kwargs}
        if ndmin := kwargs.pop("ndmin", 0):
            return at_least(call_function(function, types, args, kwargs), ndmin)
        function = np.asarray
    found = _counterpart(function)
    if found is None:
        return NotImplemented
    ours, names, parameters = found

    # From `out` on, NumPy's positions are not ours. Our first parameters have no names.
    count = names.index("out") if "out" in names else len(args)
    args, options = (
        list(args[:count]),
        dict(zip(names[count:], args[count:], strict=False)) | kwargs,
    )
    for parameter in list(parameters.values())[len(args) : len(names)]:
        if parameter.kind == parameter.POSITIONAL_ONLY and names[len(args)] in options:
            args.append(options.pop(names[len(args)]))
    out = options.pop("out", None)
    options = {
        key if key in parameters else _RENAMED.get(key, key): value
        for key, value in options.items()
        if value is not np._NoValue
        and (key in parameters or (key not in _HOST_ONLY and value is not None))
    }
    if function.__name__ in _MADE_LIKE:
        # Libraries that pass `like=` count on NumPy's dtypes, whatever our default.
        with dtypes.floats_as(dtypes.float64):
            return ours(*args, **options)
    if out is None:
        return ours(*args, **options)
    with conversion.meeting(out):
        return deliver(function.__name__, ours(*args, **options), out, casting="unsafe")
