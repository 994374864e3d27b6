"""`jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from metalcore import _core
from metalcore.transforms.recipes import Recipes

_P = ParamSpec("_P")
_R = TypeVar("_R")


@overload
def jit(function: Callable[_P, _R], /, *, pure: bool = False) -> Callable[_P, _R]: ...
@overload
def jit(*, pure: bool = False) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def jit(function: Any = None, /, *, pure: bool = False) -> Any:
    """A function that calls `function`, and then queues all the work that it left as one program.

    It returns what `function` returns and does what that does. `pure=True` promises that the
    function depends only on its arguments and on arrays, and changes only arrays. Then its Python
    runs once for each signature: the shapes and dtypes of its arrays, and its other values. It runs
    again after a change to a module that it calls, such as `eval`.
    """
    if function is None:
        return functools.partial(jit, pure=pure)
    if not callable(function):
        raise TypeError(f"jit: expected a function, got {type(function).__name__}")
    call = Recipes(function).call if pure else functools.partial(_core.batched, function)

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs)

    return jitted
