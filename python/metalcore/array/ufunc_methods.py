"""What makes an elementwise function a ufunc: NumPy's keywords, and `reduce`, `at` and the rest."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from metalcore.array import conversion, reductions
from metalcore.array import elementwise as ew
from metalcore.array.core import Array, as_scalar
from metalcore.array.creation import arange, asarray, asnumpy, full
from metalcore.array.index_updates import apply_at, fold_at
from metalcore.array.joining import concat, stack
from metalcore.array.manipulation import broadcast_to, expand_dims, moveaxis
from metalcore.array.outputs import deliver
from metalcore.array.scan import cumulative_sum
from metalcore.array.scatter_fold import scatter_fold
from metalcore.array.sorting import searchsorted
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import axes_of, axis_of
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import Fold, Scan

_FOLDS: dict[np.ufunc, tuple[Fold, Callable[..., Array]]] = {
    np.add: ("sum", reductions.sum),
    np.multiply: ("prod", reductions.prod),
    np.maximum: ("max", reductions.max),
    np.minimum: ("min", reductions.min),
    np.fmax: ("fmax", reductions.nanmax),
    np.fmin: ("fmin", reductions.nanmin),
    np.logical_or: ("max", reductions.any),
    np.logical_and: ("min", reductions.all),
}
_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_REORDERABLE = {*_FOLDS, *_LOGICAL, np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.gcd}
_REORDERABLE |= {np.hypot, np.logaddexp, np.logaddexp2}
_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


@runtime_checkable
class ufunc(Protocol):
    """An elementwise function with NumPy's keywords and methods."""

    nin: int
    nout: int
    identity: Any
    reduce: Callable[..., Array]
    accumulate: Callable[..., Array]
    reduceat: Callable[..., Array]
    outer: Callable[..., Array]
    at: Callable[..., None]

    def __call__(self, *operands: Any, **options: Any) -> Array: ...


def _require_plain_order(name: str, order: Any) -> None:
    """New arrays are in C order, which is also what "K" and "A" mean where all arrays are."""
    if order not in ("C", "K", "A", None):
        raise ValueError(f"{name}: expected order 'C', 'K' or 'A', got {order!r}")


@dataclass(frozen=True)
class _Methods:
    function: Callable[..., Any]
    model: np.ufunc

    def call(
        self,
        *given: Any,
        out: Any = None,
        where: Any = True,
        dtype: Any = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Any:
        name, nin, nout = self.model.__name__, self.model.nin, self.model.nout
        if not nin <= len(given) <= (nin + nout if out is None else nin):
            raise TypeError(f"{name}: expected {nin} operands, got {len(given)}")
        _require_plain_order(name, order)
        outs = given[nin:] or (out if isinstance(out, tuple) else (out,))
        if len(outs) > nout:
            raise ValueError(f"{name}: expected {nout} arrays for out, got {len(outs)}")
        with conversion.meeting(outs, None if dtype is None else dtypes.canonical(dtype)):
            operands = given[:nin]
            if dtype is not None or casting != "same_kind":
                operands = self._cast(operands, dtype, casting)
            made = self.function(*operands)
            results = [
                deliver(name, result, target, where, casting)
                for result, target in zip(made if nout > 1 else [made], (*outs, None), strict=False)
            ]
        return tuple(results) if nout > 1 else results[0]

    def _cast(self, operands: tuple[Any, ...], dtype: Any, casting: Any) -> tuple[Array, ...]:
        """The operands in the dtypes of NumPy's loop that gives `dtype`."""
        name, nin, nout = self.model.__name__, self.model.nin, self.model.nout
        arrays = conversion.operands(name, *operands)
        types = [
            type(given) if type(given) in (int, float, complex) else array.dtype
            for given, array in zip(operands, arrays, strict=True)
        ]
        wanted = [] if dtype is None else [dtypes.canonical(dtype)]
        stand_ins, short = dtypes.stand_ins([*types, *wanted])
        loop = self.model.resolve_dtypes(
            (*stand_ins[:nin], *[None] * nout),
            signature=(*[None] * nin, *(stand_ins[nin:] or [None]) * nout),
            casting=casting,
        )
        kinds = (short if kind == dtypes.float16 else kind for kind in loop)
        return tuple(array.astype(kind) for array, kind in zip(arrays, kinds, strict=False))

    def _operand(self, method: str, given: Any, dtype: Any, out: Any) -> tuple[str, Array]:
        """The method's name, and its operand in the dtype of the result."""
        name = f"{self.model.__name__}.{method}"
        if (self.model.nin, self.model.nout) != (2, 1):
            raise ValueError(f"{name}: expected a function of two operands with one result")
        dtype = out.dtype if dtype is None and out is not None else dtype
        x = conversion.operand(name, given, dtype=dtype)
        if dtype is None:
            (kind,), short = dtypes.stand_ins([x.dtype])
            dtype = self.model.resolve_dtypes((None, kind, None), reduction=True)[0]
            dtype = short if dtype == dtypes.float16 else dtype
        return name, asarray(x, dtypes.bool if self.model in _LOGICAL else dtype)

    def _start(self, initial: Any, x: Array) -> Array:
        value = np.array(self.model.identity).astype(x.dtype)[()] if initial is None else initial
        return full((), value, x.dtype, device=x.device)

    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        """Folds axes away with the function."""
        name, x = self._operand("reduce", array, dtype, out)
        axes = axes_of(name, axis if x.ndim or axis not in (0, -1) else None, x.ndim)
        count = math.prod(x.shape[a] for a in axes)
        reorderable = self.model in _REORDERABLE
        if len(axes) > 1 and not reorderable:
            raise ValueError(f"{name}: expected one axis, as the order matters, got {axis}")
        if (not count or where is not True) and initial is None and self.model.identity is None:
            raise ValueError(f"{name}: expected initial, as there may be nothing to reduce")
        kept = [a for a in range(x.ndim) if a not in axes]
        shape = [x.shape[a] for a in kept]
        mask = None
        if where is not True:
            mask = broadcast_to(asarray(where, dtypes.bool, device=x.device), x.shape)
        if mask is not None and reorderable:
            x = ew.where(mask, x, self._start(initial if self.model.identity is None else None, x))

        def rows_of(whole: Array) -> Array:
            return whole.transpose(*axes, *kept).reshape(count, *shape)

        if not count:
            total = full(shape, self._start(initial, x))
        elif reorderable:
            total = self._folded(x, axes) if self.model in _FOLDS else self._halved(rows_of(x))
            if initial is not None or self.model in (np.gcd, np.hypot):
                total = self.function(self._start(initial, x), total)
        else:
            rows = rows_of(x)
            total = rows[0].copy() if initial is None else self._start(initial, x)
            for place in range(initial is None, count):
                following = self.function(total, rows[place])
                total = (
                    following if mask is None else ew.where(rows_of(mask)[place], following, total)
                )
        total = expand_dims(total, axes) if keepdims else total
        return deliver(name, as_scalar(total), out, casting="unsafe")

    def _folded(self, x: Array, axes: tuple[int, ...]) -> Array:
        fold, reduce = _FOLDS[self.model]
        return reduce(x, axes, x.dtype) if fold in ("sum", "prod") else reduce(x, axes)

    def _halved(self, rows: Array) -> Array:
        while (half := len(rows) // 2) > 0:
            rows = concat([self.function(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
        return rows[0].copy()

    def _fold(self, dtype: DType) -> Fold | None:
        fold = _FOLDS[self.model][0] if self.model in _FOLDS else None
        if dtypes.kind_of(dtype) not in "fc" and fold in ("fmax", "fmin"):
            return "max" if fold == "fmax" else "min"
        return fold

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
        """The result of `reduce` up to each place along an axis."""
        name, x = self._operand("accumulate", array, dtype, out)
        axis = axis_of(name, axis, x.ndim)
        rows = moveaxis(x, axis, 0).copy()
        if not x.size:
            result = x.copy()
        elif fold := self._fold(x.dtype):
            result = Array._node(x.device, Scan(fold, axis), x.shape, x.dtype, x)
        elif self.model in _REORDERABLE:
            for step in (1 << power for power in range((len(rows) - 1).bit_length())):
                rows[step:] = self.function(rows[:-step], rows[step:])
            result = moveaxis(rows, 0, axis)
        else:
            for place in range(1, len(rows)):
                rows[place] = self.function(rows[place - 1], rows[place])
            result = moveaxis(rows, 0, axis)
        return deliver(name, result, out, casting="unsafe")

    def reduceat(
        self, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
    ) -> Array:
        """`reduce` from each of `indices` up to the next. It reads `indices` on the host."""
        name, x = self._operand("reduceat", array, dtype, out)
        axis = axis_of(name, axis, x.ndim)
        rows, starts = moveaxis(x, axis, 0), asnumpy(indices)
        if starts.ndim != 1 or (starts.size and starts.dtype.kind not in "iu"):
            raise TypeError(f"{name}: expected a vector of integers, got {indices!r}")
        starts = starts.astype(np.int64)
        if (wrong := starts[(starts < 0) | (starts >= len(rows))]).size:
            raise IndexError(f"{name}: expected indices from 0 below {len(rows)}, got {wrong[0]}")
        further = np.maximum(np.diff(starts, append=len(rows)) - 1, 0)
        result = rows[starts]
        if further.any() and (fold := self._fold(x.dtype)):
            ends = cumulative_sum(asarray(further, device=x.device))
            counted = arange(int(further.sum()), device=x.device)
            run = searchsorted(ends, counted, "right")
            shift = asarray(starts + 1 + further, device=x.device) - ends
            result = scatter_fold(fold, result, run, rows[counted + shift[run]])
        elif further.any():
            parts = (rows[at : at + n + 1] for at, n in zip(starts, further, strict=True))
            result = stack([self.reduce(p, 0, x.dtype) if len(p) > 1 else p[0] for p in parts])
        return deliver(name, moveaxis(result, 0, axis), out, casting="unsafe")

    def outer(self, a: Any, b: Any, /, **options: Any) -> Any:
        """The function of each element of `a` with each of `b`."""
        name = f"{self.model.__name__}.outer"
        if self.model.nin != 2:
            raise ValueError(f"{name}: expected a function of two operands")
        a, b = conversion.operands(name, a, b)
        return self.call(a[..., *[None] * b.ndim], b, **options)

    def at(self, a: Any, indices: Any, /, *b: Any) -> None:
        """`a[indices] = f(a[indices], b)`, where each repeat of an index counts.

        Every run gives the same bits. Sums, differences, products and extremes do not wait.
        """
        name = f"{self.model.__name__}.at"
        if len(b) != self.model.nin - 1 or self.model.nout != 1:
            raise ValueError(f"{name}: expected {self.model.nin + 1} arguments and one result")
        if not isinstance(a, Array):
            raise TypeError(f"{name}: expected a metalcore array to update, got {type(a).__name__}")
        values = [v if type(v) in dtypes.NUMBERS else conversion.operand(name, v, a) for v in b]
        common = dtypes.result_type(a, *values)
        # Totals that pass through another kind of dtype are rounded at each step.
        alike = dtypes.kind_of(common) == dtypes.kind_of(a.dtype)
        alike = alike or ({common.kind, a.dtype.kind} == {"i", "u"} and self.model is np.add)
        fold = self._fold(common) if common is dtypes.bool or self.model not in _LOGICAL else None
        if alike and self.model is np.subtract and common is not dtypes.bool:
            fold_at(name, "sum", a, indices, -asarray(values[0], common, device=a.device))
        elif alike and fold:
            fold_at(name, fold, a, indices, *values)
        else:
            apply_at(name, self.function, a, indices, *values)


def as_ufunc(function: Callable[..., Any], name: str, passes_numbers: bool = False) -> ufunc:
    """`function`, which takes its operands alone, with all that NumPy's ufunc `name` has.

    With `passes_numbers` it never looks at a number's value, so one trace serves them all.
    """
    model: np.ufunc = getattr(np, name)
    methods, nin = _Methods(function, model), model.nin

    def call(*given: Any, **options: Any) -> Any:
        plain = len(given) == nin and not options
        return function(*given) if plain else methods.call(*given, **options)

    call.__name__ = call.__qualname__ = name
    call.__module__, call.__doc__ = "metalcore", f"`numpy.{name}`, on the device."
    made: Any = memoized(call, passed=range(nin * passes_numbers), elementwise=True)
    for attribute in ("nin", "nout", "nargs", "identity"):
        setattr(made, attribute, getattr(model, attribute))
    for method in _METHODS:
        setattr(made, method, memoized(getattr(methods, method)))
    return made  # type: ignore[no-any-return]
