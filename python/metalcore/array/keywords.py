"""The keywords that whole families of NumPy's functions have: `where`, `initial` and `order`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from metalcore.array import (
    creation,
    elementwise,
    reductions,
    ufuncs,
)
from metalcore.array.core import Array, as_scalar
from metalcore.array.manipulation import broadcast_to
from metalcore.array.routines import statistics
from metalcore.array.ufunc_methods import ufunc
from metalcore.graph import dtypes
from metalcore.graph.memo import memoized

Function = Callable[..., Array]


def _extending(function: Function, wrapper: Any) -> Function:
    """Gives `wrapper` the name of `function`, and its parameters before its own keywords."""
    own = inspect.signature(wrapper).parameters.values()
    given = inspect.signature(function)
    added = [each for each in own if each.kind is each.KEYWORD_ONLY]
    functools.update_wrapper(wrapper, function, updated=())
    wrapper.__signature__ = given.replace(parameters=[*given.parameters.values(), *added])
    return wrapper  # type: ignore[no-any-return]


def _fold(function: Function, model: ufunc) -> Function:
    def call(
        x: Any, /, *args: Any, initial: Any = None, where: Any = True, **options: Any
    ) -> Array:
        if initial is None and where is True:
            return function(x, *args, **options)
        named = inspect.signature(function).bind(x, *args, **options).arguments
        return model.reduce(
            named.pop("x"), named.pop("axis", None), initial=initial, where=where, **named
        )

    return memoized(_extending(function, call))


def _moment(function: Function) -> Function:
    """`mean`, `var` or `std`."""

    def call(x: Any, /, *args: Any, where: Any = True, mean: Any = None, **options: Any) -> Array:
        if where is True and mean is None:
            return function(x, *args, **options)
        named = inspect.signature(function).bind(x, *args, **options).arguments
        array, axis, keepdims = creation.asarray(x), named.get("axis"), named.get("keepdims", False)
        kind = dtypes.canonical(named.get("dtype") or dtypes.result_type(array, 1.0))
        wide = dtypes.result_type(kind, dtypes.float32)
        mask = broadcast_to(creation.asarray(where, dtypes.bool, device=array.device), array.shape)

        def average(terms: Array, lost: float, keepdims: bool) -> Array:
            count = ufuncs.maximum(mask.sum(axis, keepdims=keepdims) - lost, 0)
            total = elementwise.where(mask, terms, 0).sum(axis, keepdims=keepdims)
            return total / count.astype(dtypes.real_part(wide))

        if function is reductions.mean:
            if mean is not None:
                raise TypeError("mean: expected no mean, which is for var and std")
            return average(array.astype(wide), 0, keepdims).astype(kind)
        centre = average(array.astype(wide), 0, True) if mean is None else mean
        squares = ufuncs.square(abs(array.astype(wide) - centre))
        spread = average(squares, named.get("ddof") or named.get("correction", 0), keepdims)
        spread = ufuncs.sqrt(spread) if function is reductions.std else spread
        return as_scalar(spread.astype(dtypes.real_part(kind)))

    return memoized(_extending(function, call))


def _skipping(function: Function, plain: Function) -> Function:
    """`function` is `plain` of what is not NaN."""

    def call(
        x: Any,
        /,
        *args: Any,
        where: Any = True,
        initial: Any = None,
        mean: Any = None,
        **named: Any,
    ) -> Array:
        given = {k: v for k, v in {"initial": initial, "mean": mean}.items() if v is not None}
        if where is True and not given:
            return function(x, *args, **named)
        array = creation.asarray(x)
        return plain(array, *args, where=(array == array) & where, **given, **named)

    return memoized(_extending(function, call))


def _ordered(function: Function) -> Function:
    def call(*args: Any, order: str | None = None, **options: Any) -> Array:
        made = function(*args, **options)
        return made if order is None else made._in_order(function.__name__, order)

    return _extending(function, call)


sum, prod = _fold(reductions.sum, ufuncs.add), _fold(reductions.prod, ufuncs.multiply)
max = amax = _fold(reductions.max, ufuncs.maximum)
min = amin = _fold(reductions.min, ufuncs.minimum)
all, any = _fold(reductions.all, ufuncs.logical_and), _fold(reductions.any, ufuncs.logical_or)
nanmax, nanmin = _fold(reductions.nanmax, ufuncs.fmax), _fold(reductions.nanmin, ufuncs.fmin)
mean, std, var = _moment(reductions.mean), _moment(reductions.std), _moment(reductions.var)
nansum, nanprod = _skipping(reductions.nansum, sum), _skipping(statistics.nanprod, prod)
nanmean = _skipping(reductions.nanmean, mean)
nanstd, nanvar = _skipping(statistics.nanstd, std), _skipping(statistics.nanvar, var)

empty, full, eye = _ordered(creation.empty), _ordered(creation.full), _ordered(creation.eye)
zeros, ones = _ordered(creation.zeros), _ordered(creation.ones)
full_like, empty_like = _ordered(creation.full_like), memoized(_ordered(creation.empty_like))
zeros_like, ones_like = (
    memoized(_ordered(creation.zeros_like)),
    memoized(_ordered(creation.ones_like)),
)


def asfortranarray(x: Any, /, dtype: Any = None) -> Array:
    """`x` with its first axis contiguous; a copy only if it must be."""
    return creation.asarray(x, dtype)._in_order("asfortranarray", "F")
