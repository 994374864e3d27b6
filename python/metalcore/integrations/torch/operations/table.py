"""What a row of the table is.

Its function takes the operation's arguments in the order of its schema, with arrays for tensors and
the defaults filled in. Of the options that place a tensor it gets only `dtype`, which is the
result's, and `device`. It changes no argument, and its results are converted to PyTorch's dtypes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import metalcore as mc

Function = Callable[..., Any]
Kind = Literal["plain", "elementwise", "comparison", "random"]
_F = TypeVar("_F", bound=Function)


class Translation(NamedTuple):
    function: Function
    kind: Kind
    """An `elementwise` function gets its arrays in the dtype that PyTorch computes the result in,
    and a `comparison` in their common one. A `random` one first gets a source of draws."""


ROWS: dict[str, Translation] = {}
"""By an overload's name, such as `max.dim`, or by an operation's for all its overloads."""


def define(kind: Kind = "plain", /, **functions: Function) -> None:
    ROWS.update({name: Translation(function, kind) for name, function in functions.items()})


def implements(*names: str, kind: Kind = "plain") -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        define(kind, **dict.fromkeys(names, function))
        return function

    return register


def derivative(forward: Function) -> Function:
    """The backward operation that takes a cotangent, and then the arguments of `forward`."""
    return lambda g, x, *how: mc.vjp(lambda x: forward(x, *how), x)[1](g)[0]


def row_of(operation: Any) -> Translation | None:
    """`None` for one that we lack."""
    name = str(operation).removeprefix("aten.")
    return ROWS.get(name) or ROWS.get(name.rpartition(".")[0])
