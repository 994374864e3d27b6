"""Functions of sampled data: filters, interpolation, integrals and windows."""

from __future__ import annotations

import math
import operator
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array import reductions
from metalcore.array.conversion import operand, operands
from metalcore.array.core import Array, as_scalar, read_only
from metalcore.array.creation import On, arange, asarray, ones
from metalcore.array.joining import concat, diff, pad
from metalcore.array.linalg.products import conjugate
from metalcore.array.manipulation import at_least, moveaxis
from metalcore.array.scan import cumsum
from metalcore.array.sorting import argsort, searchsorted
from metalcore.array.special import functions as special
from metalcore.graph import dtypes
from metalcore.graph.layout import axis_of, integers, layout_of, shape_of
from metalcore.graph.memo import memoized


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    """A read-only view of every window, whose axes come last."""
    name, array = "sliding_window_view", asarray(x)
    window, own = shape_of(name, window_shape), array._layout
    given = range(array.ndim) if axis is None else integers(name, "axes", axis)
    axes, shape = [axis_of(name, each, array.ndim) for each in given], list(own.shape)
    for place, size in zip(axes, window, strict=False):
        shape[place] -= size - 1
    if len(axes) != len(window) or any(shape[place] < 1 for place in axes):
        raise ValueError(
            f"{name}: expected a window within axes {axes} of {own.shape}, got {window}"
        )
    strides = (*own.strides, *(own.strides[place] for place in axes))
    return read_only(array._as(layout_of((*shape, *window), strides, own.offset)))


def _vectors(name: str, a: Any, v: Any, mode: str) -> list[Array]:
    vectors = [at_least(each, 1) for each in operands(name, a, v)]
    if any(each.ndim != 1 or not each.size for each in vectors):
        shapes = [each.shape for each in vectors]
        raise ValueError(f"{name}: expected two vectors with elements, got shapes {shapes}")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"{name}: expected mode 'full', 'same' or 'valid', got {mode!r}")
    return vectors


def _slid(signal: Array, taps: Array, mode: str) -> Array:
    reach = len(taps) - 1
    ends = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}[mode]
    products = sliding_window_view(pad(signal, ends) if any(ends) else signal, len(taps)) * taps
    if any(ends) and dtypes.kind_of(taps.dtype) in "fc":
        # A tap that is not finite must not meet the padding.
        given = pad(ones(len(signal), dtypes.bool, device=signal.device), ends)
        products = ew.where(sliding_window_view(given, len(taps)), products, 0)
    return reductions.sum(products, -1, products.dtype)


@memoized
def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    """The discrete convolution of two vectors, summed directly."""
    signal, taps = sorted(_vectors("convolve", a, v, mode), key=len, reverse=True)
    return _slid(signal, taps[::-1], mode)


@memoized
def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    """The sum of `a[n + k] * conj(v[n])` for each shift `k`."""
    signal, taps = _vectors("correlate", a, v, mode)
    if len(signal) < len(taps):
        return _slid(conjugate(taps), signal, mode)[::-1]
    return _slid(signal, conjugate(taps), mode)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """The broken line through the points `(xp, fp)`, at `x`. `xp` increases."""
    at, knots, values = operands("interp", x, xp, fp)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp: expected xp and fp of one length above 0, got {knots.shape} and {values.shape}"
        )
    kind = dtypes.result_type(at, knots, values, dtypes.get_default_float())
    if "c" in (at.dtype.kind, knots.dtype.kind):
        raise TypeError(f"interp: expected real x and xp, got {at.dtype} and {knots.dtype}")
    at, knots = (v.astype(dtypes.real_part(kind), copy=False) for v in (at, knots))
    values = values.astype(kind, copy=False)
    if period is not None:
        if period == 0:
            raise ValueError("interp: expected a period other than 0, got 0")
        period, left, right = abs(period), None, None
        at, knots = at % period, knots % period
        order = argsort(knots)
        knots, values = knots[order], values[order]
        knots = concat([knots[-1:] - period, knots, knots[:1] + period])
        values = concat([values[-1:], values, values[:1]])
    low = searchsorted(knots[1:], at, "right")
    high = ew.minimum(low + 1, len(knots) - 1)
    x0, x1, y0, y1 = (v[asarray(place)] for v in (knots, values) for place in (low, high))
    slope = (y1 - y0) / (x1 - x0)
    line = slope * (at - x0) + y0
    # An infinite end makes NaN from one side only.
    line = ew.where(ew.isnan(line), slope * (at - x1) + y1, line)
    line = ew.where((at == x0) | ((y0 == y1) & (at == at)), y0, line)
    line = ew.where(at < knots[0], values[0] if left is None else left, line)
    line = ew.where(at > knots[-1], values[-1] if right is None else right, line)
    return as_scalar(line.astype(kind, copy=False))


@memoized
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """The integral along an axis, by the trapezoidal rule."""
    values, points = operands("trapezoid", y, x)
    axis = axis_of("trapezoid", axis, values.ndim) - values.ndim
    if points is not None:
        dx = diff(points)[:, *[None] * (-axis - 1)] if points.ndim == 1 else diff(points, axis=axis)
    rest = [slice(None)] * (-axis - 1)
    return reductions.sum(dx * (values[..., 1:, *rest] + values[..., :-1, *rest]) / 2.0, axis)


@memoized
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = math.tau) -> Array:
    """`p` with each jump larger than `discont` taken out, by whole periods."""
    phases = moveaxis(operand("unwrap", p, period), axis, -1)
    steps, kind = diff(phases), dtypes.result_type(phases, period)
    half = period // 2 if kind.kind in "iu" else period / 2
    wrapped = (steps + half) % period - half
    if kind.kind not in "iu" or period % 2 == 0:
        wrapped = ew.where((wrapped == -half) & (steps > 0), half, wrapped)
    small = ew.abs(steps) < (period / 2 if discont is None else discont)
    mended = phases[..., 1:] + cumsum(ew.where(small, 0, wrapped - steps), -1)
    return moveaxis(concat([phases[..., :1], mended], -1, dtype=kind, casting="unsafe"), -1, axis)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    """The differences between neighbours of the flattened array, between two optional ends."""
    x, end, begin = operands("ediff1d", ary, to_end, to_begin)
    parts = [part for part in (begin, diff(x.reshape(-1)), end) if part is not None]
    return concat([part.astype(x.dtype, copy=False, casting="same_kind") for part in parts], None)


def _positions(count: int, device: On) -> Array:
    """From -1 to 1; a single one is 0."""
    steps = arange(1 - operator.index(count), count, 2, dtypes.get_default_float(), device=device)
    return steps / max(count - 1, 1)


def bartlett(M: int, *, device: On = None) -> Array:
    """The triangular window of `M` points."""
    return 1 - ew.abs(_positions(M, device))


def hanning(M: int, *, device: On = None) -> Array:
    """The Hann window of `M` points."""
    return 0.5 + 0.5 * ew.cos(math.pi * _positions(M, device))


def hamming(M: int, *, device: On = None) -> Array:
    """The Hamming window of `M` points."""
    return 0.54 + 0.46 * ew.cos(math.pi * _positions(M, device))


def blackman(M: int, *, device: On = None) -> Array:
    """The Blackman window of `M` points."""
    angles = math.pi * _positions(M, device)
    return 0.42 + 0.5 * ew.cos(angles) + 0.08 * ew.cos(2 * angles)


def kaiser(M: int, beta: float, *, device: On = None) -> Array:
    """The Kaiser window of `M` points."""
    shapes = beta * ew.sqrt(1 - ew.square(_positions(M, device)))
    return special.i0(shapes) / special.i0(beta * ones((), device=device))
