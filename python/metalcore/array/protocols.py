"""NumPy's functions, called with arrays. What has no counterpart here is a `TypeError`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from metalcore.array import conversion, namespace
from metalcore.array.core import Array
from metalcore.array.manipulation import at_least
from metalcore.array.outputs import deliver
from metalcore.array.routines.host import reading
from metalcore.array.routines.lib import scimath
from metalcore.array.routines.signals import sliding_window_view
from metalcore.graph import dtypes

_MADE_LIKE = {"arange", "asanyarray", "asarray", "ascontiguousarray", "empty", "eye", "full"}
_MADE_LIKE |= {"array", "identity", "ones", "zeros"}
_OWN = dtypes.NUMBERS | {Array}
_UFUNCS: dict[np.ufunc, Any] = {
    theirs: getattr(namespace, theirs.__name__)
    for theirs in vars(np).values()
    if isinstance(theirs, np.ufunc) and hasattr(namespace, theirs.__name__)
}


def _is_foreign(kind: type, protocol: str) -> bool:
    """Whether another library's type should have the call."""
    own = getattr(kind, protocol, None)
    return not issubclass(kind, Array) and own not in (None, getattr(np.ndarray, protocol))


def _lacking(name: str) -> TypeError:
    return TypeError(
        f"{name}: expected NumPy's arrays, as it does not run on a device. Call it on x.read(), "
        "and pass the result to metalcore.asarray."
    )


def _from_scipy(ufunc: np.ufunc, method: str) -> Callable[..., Array]:
    name = ufunc.__name__
    known = getattr(sys.modules.get("scipy.special"), name, None) is ufunc
    ours = known and getattr(namespace.special, name, None)
    if not ours or method != "__call__":
        raise _lacking(name)
    return ours  # type: ignore[no-any-return]


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    # A NumPy scalar to the left of an operator comes here, so this way is short.
    if method == "__call__" and not options and _OWN.issuperset(map(type, inputs)):
        return (_UFUNCS.get(ufunc) or _from_scipy(ufunc, method))(*inputs)
    outputs = options.pop("out", (None,))
    name = ufunc.__name__
    if any(_is_foreign(type(each), "__array_ufunc__") for each in (*inputs, *outputs)):
        return NotImplemented
    ours: Any = _UFUNCS.get(ufunc) or _from_scipy(ufunc, method)
    if ufunc.signature or ufunc not in _UFUNCS:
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


def _array(
    obj: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, **options: Any
) -> Array:
    return at_least(namespace.asarray(obj, dtype, copy=copy, **options), ndmin)


_SPECIAL: dict[Any, Callable[..., Any]] = {
    np.broadcast_arrays: _broadcast_arrays,
    np.lib.stride_tricks.sliding_window_view: sliding_window_view,
    np.array: _array,
    np.save: reading(np.save),
}


@cache
def _counterpart(function: Any) -> Any:
    if function in _SPECIAL:
        return _SPECIAL[function]
    space = function.__module__.removeprefix("numpy").strip(".").partition(".")[0]
    home = scimath if "scimath" in function.__module__ else vars(namespace).get(space)
    return getattr(home if space else namespace, function.__name__, None)


def call_function(function: Any, types: Iterable[type], args: Any, kwargs: dict[str, Any]) -> Any:
    if any(_is_foreign(kind, "__array_function__") for kind in types):
        return NotImplemented
    if (ours := _counterpart(function)) is None:
        raise _lacking(function.__name__)
    if function.__name__ in _MADE_LIKE:
        # Libraries that pass `like=` count on NumPy's dtypes, whatever our default.
        with dtypes.floats_as(dtypes.float64):
            return ours(*args, **{key: kwargs[key] for key in kwargs if key != "subok"})
    return ours(*args, **kwargs)
