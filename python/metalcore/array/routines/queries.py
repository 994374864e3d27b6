"""Questions about arrays and their elements."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array.conversion import operands
from metalcore.array.core import Array
from metalcore.array.creation import asarray
from metalcore.graph import dtypes
from metalcore.graph.layout import Shape, axes_of, common_shape


def shape(a: Any) -> Shape:
    """The shape of an array, a nested list or a number."""
    return a.shape if isinstance(a, Array) else np.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = shape(a)
    return math.prod(sizes[each] for each in axes_of("size", axis, len(sizes)))


def isscalar(element: Any) -> bool:
    """Whether it is a number, a string, or an array that stands for one of NumPy's scalars."""
    return element._scalar if isinstance(element, Array) else np.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    """Whether the dtype is complex."""
    return x.dtype.kind == "c" if isinstance(x, Array) else np.iscomplexobj(x)


def isrealobj(x: Any) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def iscomplex(x: Any) -> Array:
    """Whether each element has an imaginary part."""
    return ew.imag(x) != 0


def isreal(x: Any) -> Array:
    """Whether each element has no imaginary part."""
    return ew.imag(x) == 0


def isposinf(x: Any, out: Any = None) -> Array:
    """Whether each element is infinity."""
    return ew.logical_and(ew.isinf(x), ~ew.signbit(x), out)


def isneginf(x: Any, out: Any = None) -> Array:
    """Whether each element is minus infinity."""
    return ew.logical_and(ew.isinf(x), ew.signbit(x), out)


def real_if_close(a: Any, tol: float = 100) -> Array:
    """The real parts, if every imaginary part is below `tol`, in epsilons if that is over 1."""
    x = asarray(a)
    if x.dtype.kind != "c":
        return x
    limit = tol * dtypes.finfo(x).eps if tol > 1 else tol
    return x.real if (ew.abs(x.imag) < limit).all() else x


def array_equiv(a1: Any, a2: Any) -> bool:
    """Whether two arrays broadcast together, and then are equal."""
    a, b = operands("array_equiv", a1, a2, floats=dtypes.float64)
    try:
        common_shape("array_equiv", a.shape, b.shape)
    except ValueError:
        return False
    return bool((a == b).all())


def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Array:
    """`asarray`, which waits to refuse NaN and infinity."""
    x = asarray(a, dtype, order)
    if not ew.isfinite(x).all():
        raise ValueError("asarray_chkfinite: expected finite values, got NaN or an infinity")
    return x


def may_share_memory(a: Any, b: Any, /) -> bool:
    """Whether the ranges of memory of two arrays overlap."""
    if not (isinstance(a, Array) and isinstance(b, Array)):
        return bool(np.may_share_memory(np.asarray(a), np.asarray(b)))
    (low, high), (start, end) = ([n * x.itemsize for n in x._layout.span()] for x in (a, b))
    return a._cell is b._cell and max(low, start) < min(high, end)


def shares_memory(a: Any, b: Any, /) -> bool:
    """Whether two arrays have a byte in common."""
    if not (isinstance(a, Array) and isinstance(b, Array)):
        return bool(np.shares_memory(np.asarray(a), np.asarray(b)))
    if not may_share_memory(a, b):
        return False
    # NumPy solves for a common address, and never touches these pages.
    memory = np.empty(max(x._layout.span()[1] * x.itemsize for x in (a, b)), np.uint8)
    return bool(np.shares_memory(a._over(memory, a._layout), b._over(memory, b._layout)))


def isfortran(a: Any) -> bool:
    """Whether the elements lie in Fortran's order, and not also in C's."""
    x = asarray(a)
    return x.T.contiguous and not x.contiguous


def require(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    """`a`, or a copy if it lacks one of NumPy's `requirements`, such as "C", "F" and "W"."""
    names = ("C_CONTIGUOUS", "F_CONTIGUOUS", "ALIGNED", "WRITEABLE", "OWNDATA", "ENSUREARRAY")
    letters = {key: name[0] for name in names for key in (name, name[0])}
    letters |= {"CONTIGUOUS": "C", "FORTRAN": "F"}
    wanted = {letters.get(each.upper()) for each in requirements or ()}
    if None in wanted or wanted >= {"C", "F"}:
        raise ValueError(f"require: expected some of {names} with one order, got {requirements}")
    x = asarray(a, dtype)
    lacking = {"C": not x.contiguous, "W": not x.flags.writeable, "O": x is a}
    x = x.copy() if any(lacking[each] for each in lacking.keys() & wanted) else x
    return x._in_order("require", "F" if "F" in wanted else "K")
