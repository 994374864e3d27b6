"""Functions of arrays whose effect on the graph the core learns once, and then repeats itself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from metalcore import _core
from metalcore.graph.dtypes import NamedDType
from metalcore.graph.primitives import Apply, Update, interned

_F = TypeVar("_F", bound=Callable[..., Any])

_core.know_numpy(np.generic, np.dtype, NamedDType)
_core.know_formulas(Apply, lambda region: interned(Update(region)))


def memoized(
    function: _F, passed: Iterable[int] = (), captures: bool = False, elementwise: bool = False
) -> _F:
    """`function` is traced once for each signature: the layouts and dtypes of its arrays, and the
    values of its other arguments. So it must depend on nothing else, and only make nodes.

    A number at one of the positions `passed` is a `PassedNumber` in the trace, and may have any value
    later. With `captures`, the function may use other arrays than its arguments. Where it needs an
    array's values, or takes an argument that cannot be compared, it is simply called.

    `elementwise` promises that it looks at no shape or stride but to tell a 0-d array, to refuse
    operands, or with four axes. Then one trace serves all that broadcast, if it makes only elementwise nodes.
    """
    memo = _core.Memo(function, sum(1 << place for place in passed), captures, elementwise)
    return functools.update_wrapper(memo, function)  # type: ignore[return-value]
