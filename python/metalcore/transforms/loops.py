"""`checkpoint` and `scan`, whose derivatives trade time for memory."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from metalcore import _core
from metalcore.array.core import Array, as_scalar
from metalcore.array.joining import concat
from metalcore.graph import dtypes
from metalcore.graph.layout import dense
from metalcore.graph.primitives import EMPTY, Gather, Scatter
from metalcore.transforms import arguments
from metalcore.transforms.tape import active, cut, region, user_line
from metalcore.transforms.trees import Tree, flatten
from metalcore.transforms.values import filled, made

_P = ParamSpec("_P")
_R = TypeVar("_R")


def checkpoint(fun: Callable[_P, _R]) -> Callable[_P, _R]:
    """`fun`, with the values inside it computed again for its gradient, and not kept until then.

    Its Python runs once, so it may draw random numbers and write any array.
    """
    arguments.check_function("checkpoint", fun)

    @functools.wraps(fun, updated=())
    def checkpointed(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        _core.sees_tapes()  # A recipe would hold the nodes and lose the region.
        if not active.tapes:
            return fun(*args, **kwargs)
        cut()
        with region():
            result = _core.batched(fun, args, kwargs)
        cut()
        return result

    return checkpointed


def _length(rows: list[Array], length: Any) -> int:
    lengths = {x.shape[0] if x.ndim else -1 for x in rows}
    lengths |= set() if length is None else {operator.index(length)}
    if len(lengths) != 1 or min(lengths) < 0:
        raise ValueError(
            "scan: expected a length, or xs whose first axes have one, got "
            f"length={length} and shapes {[x.shape for x in rows]} at {user_line()}"
        )
    return lengths.pop()


def _row(x: Array, number: int) -> Array:
    """The number is an argument of the kernel, so every step is the same program."""
    if not x.size:
        return filled(x.device, x.shape[1:], x.dtype)
    place = filled(x.device, (), dtypes.int64, number)
    return as_scalar(made(x.device, Gather(0), x.shape[1:], x.dtype, x, place))


def _with_row(table: Array, number: int, row: Array) -> Array:
    table = table.astype(row.dtype, copy=False)
    if not row.size:
        return table
    start = filled(row.device, (), dtypes.int64, number * row.size)
    return made(row.device, Scatter(dense(row.shape)), table.shape, row.dtype, table, row, start)


class _Alike:
    """Holds what the steps return to the structure, shapes and dtypes of the first."""

    def __init__(self, what: str) -> None:
        self.what = what
        self.tree: Tree | None = None
        self.specs: list[tuple[Any, ...]] = []
        self.loose: Sequence[int] = ()
        """The leaves that take their dtypes from the next step."""

    def leaves(self, nested: Any, *beside: Array) -> list[Array]:
        if self.tree is None:
            found, self.tree = flatten(nested)
            found = arguments.arrays("scan", self.what, found, *beside)
            self.specs = [(x.shape, x.dtype) for x in found]
            return found
        found = self.tree.leaves_of("scan", self.what, nested)
        found = arguments.arrays("scan", self.what, found, *beside)
        for place in self.loose:
            self.specs[place] = self.specs[place][0], found[place].dtype
        self.loose = ()
        for x, (shape, dtype) in zip(found, self.specs, strict=True):
            if x.shape != shape or x.dtype is not dtype:
                raise TypeError(
                    f"scan: expected {self.what} that stays {dtype}{list(shape)}, got "
                    f"{arguments.described(x)} at {user_line()}"
                )
        return found

    def of(self, leaves: list[Array]) -> Any:
        return self.tree.of(leaves) if self.tree else None


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """The loop `carry, y = f(carry, x)` over the first axis of `xs`, or `length` times.

    It gives the last carry and the `y` stacked, or `None` if there are no steps. `f` starts from a
    copy of `init`, and may write its carry in place. Each step is one program, compiled once. A
    gradient keeps about the square root of the number of steps in memory, and runs them twice.
    """
    arguments.check_function("scan", f)
    _core.sees_tapes()
    leaves, tree = flatten(xs)
    leaves = [np.arange(x.start, x.stop, x.step) if isinstance(x, range) else x for x in leaves]
    rows = arguments.arrays("scan", "xs", leaves, *flatten(init)[0])
    steps = range(_length(rows, length))[:: -1 if reverse else 1]
    carried, given = _Alike("a carry"), _Alike("a y")
    carry = [x.copy() for x in carried.leaves(init, *rows)]
    # A total that starts as 0 may become a float, and so may the results that are made from it.
    carried.loose = [n for n, x in enumerate(flatten(init)[0]) if type(x) in dtypes.PYTHON_NUMBERS]
    span = math.isqrt(len(steps)) or 1
    parts: list[list[Array]] = []

    def step(number: int, first: int, count: int, tables: list[Array]) -> None:
        pair = f(carried.of(carry), tree.of(_row(x, number) for x in rows))
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            got = arguments.described(pair)
            raise TypeError(f"scan: expected (carry, y) from f, got {got} at {user_line()}")
        ys = given.leaves(pair[1], *carry, *rows)
        given.loose = range(len(ys) if carried.loose else 0)
        carry[:] = carried.leaves(pair[0], *carry)
        old = tables or [made(y.device, EMPTY, (count, *y.shape), y.dtype) for y in ys]
        tables[:] = [_with_row(t, number - first, y) for t, y in zip(old, ys, strict=True)]

    cut()
    for start in range(0, len(steps), span):
        run = steps[start : start + span]
        parts.append([])
        with region():
            for number in run:
                _core.batched(step, (number, min(run), len(run), parts[-1]), {})
                cut()
    columns = zip(*(reversed(parts) if reverse else parts), strict=True)
    return carried.of(carry), given.of([concat(column) for column in columns])
