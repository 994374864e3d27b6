"""Layer, RMS and batch normalisation, with statistics in float32."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore.array import elementwise as ew
from metalcore.array import kernels, reductions
from metalcore.array.core import Array
from metalcore.array.creation import astype, zeros
from metalcore.array.manipulation import reshape
from metalcore.graph import dtypes
from metalcore.graph.layout import shape_of
from metalcore.nn.arguments import floats, operands
from metalcore.nn.rows import Rows, aligned, has_teams, rows_of
from metalcore.runtime import Buffer

__all__ = ["batch_norm", "layer_norm", "rms_norm"]

# Planes of batch normalisation: under the first they are not worth a team, and over the second they
# are cut in pieces, which fit in registers or the cache and keep every core busy.
_SMALLEST_PLANE = 16
_LARGEST_PIECE = 2**13


def _parameters(name: str, x: Array, shape: tuple[int, ...], **given: Any) -> list[Any]:
    arrays = operands(name, x, *given.values())[1:]
    for what, array in zip(given, arrays, strict=True):
        if array is not None and dtypes.kind_of(array.dtype) != "f":
            raise TypeError(f"{name}: expected a floating-point {what}, got {array.dtype}")
        if array is not None and array.shape != shape:
            raise ValueError(
                f"{name}: expected {what} of shape {shape} for an input of shape {x.shape}, got {array.shape}"
            )
    return arrays


def _pair(
    stand_in: Buffer, x: Array, first: Array | None, second: Array | None
) -> tuple[str, Buffer, Buffer]:
    """Two optional parameters in one type that the kernels read: the input's, or else float32."""
    same = all(p is None or p.dtype == x.dtype for p in (first, second))
    dtype = x.dtype if same else dtypes.float32
    a, b = (
        stand_in if p is None else aligned(p if p.dtype == dtype else astype(p, dtype))
        for p in (first, second)
    )
    return dtypes.MSL_TYPES[dtype], a, b


def _eps(name: str, eps: float) -> float:
    if not 0 <= eps <= 1e38:
        raise ValueError(f"{name}: expected a finite eps of zero or more, got {eps}")
    return eps


def _over_last_axes(
    name: str,
    input: Any,
    last: int | Sequence[int],
    weight: Any,
    bias: Any,
    eps: float,
    centred: bool,
) -> Array:
    (x,) = floats(name, input=operands(name, input, weight, bias)[0])
    shape = shape_of(name, last)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"{name}: expected an input whose shape ends in {shape}, got {x.shape}")
    weight, bias = _parameters(name, x, shape, weight=weight, bias=bias)
    options = struct.pack("f2I", _eps(name, eps), weight is not None, bias is not None)
    out = x.device.empty(x.size * x.dtype.itemsize)
    if x.size:
        width, source = math.prod(shape), aligned(x)
        rows = rows_of(name, x.device, x.dtype, x.size // width, width)
        kind, *affine = _pair(source, x, weight, bias)
        rows.run(
            rows.kernel("layer", "row_norm", W=kind, CENTRED=centred), source, out, *affine, options
        )
    return kernels.adopt(out, x.dtype, x.shape)


def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Array:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, with statistics over the last axes."""
    return _over_last_axes("layer_norm", input, normalized_shape, weight, bias, eps, centred=True)


def rms_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None
) -> Array:
    """`x / sqrt(mean(x**2) + eps) * weight` over the last axes. `eps` defaults to float32's."""
    eps = float(np.finfo(np.float32).eps) if eps is None else eps
    return _over_last_axes("rms_norm", input, normalized_shape, weight, None, eps, centred=False)


def _measure_planes(
    rows: Rows,
    x: Array,
    source: Buffer,
    batch: bytes,
    pieces: int,
    running: list[Any],
    rates: tuple[float, float],
) -> tuple[Buffer, Buffer]:
    """Each channel's mean and variance. Moves the running statistics too."""
    device, channels = x.device, x.shape[1]
    moments = device.empty(8 * x.shape[0] * channels * pieces)
    mean, variance = device.empty(4 * channels), device.empty(4 * channels)
    rows.run(rows.kernel("batch", "row_moments", W="float", S="float"), source, moments)
    direct = [r is None or (r.contiguous and r.dtype == dtypes.float32) for r in running]
    updated = [
        r if ok else astype(r, dtypes.float32) for r, ok in zip(running, direct, strict=True)
    ]
    rows.kernel("batch", "channel_moments", W="float", S="float")(
        moments,
        mean,
        variance,
        *(mean if r is None else kernels.writing(r) for r in updated),
        rates,
        batch,
        grid=channels * (32 if has_teams(device) else 1),
        threadgroup=32,
    )
    for target, value, ok in zip(running, updated, direct, strict=True):
        if not ok:
            target[...] = value
    return mean, variance


def _by_planes(
    x: Array,
    running: list[Any],
    weight: Any,
    bias: Any,
    rates: tuple[float, float] | None,
    eps: float,
) -> Array:
    width, pieces = math.prod(x.shape[2:]), 1
    while width > _LARGEST_PIECE and width % 8 == 0:
        width, pieces = width // 2, pieces * 2
    # The pass that only reads needs all the loads in flight that a thread can hold.
    rows = rows_of("batch_norm", x.device, x.dtype, x.size // width, width, share=32)
    source = aligned(x)
    batch = struct.pack("3If2I", *x.shape[:2], pieces, eps, weight is not None, bias is not None)
    if rates is None:
        statistic, mean, variance = _pair(source, x, *running)
    else:
        statistic = "float"
        mean, variance = _measure_planes(rows, x, source, batch, pieces, running, rates)
    kind, *affine = _pair(source, x, weight, bias)
    out = x.device.empty(x.size * x.dtype.itemsize)
    kernel = rows.kernel("batch", "row_affine", W=kind, S=statistic)
    rows.run(kernel, source, out, mean, variance, *affine, batch)
    return kernels.adopt(out, x.dtype, x.shape)


def _by_expression(
    x: Array,
    running: list[Any],
    weight: Any,
    bias: Any,
    rates: tuple[float, float] | None,
    eps: float,
) -> Array:
    def per_channel(values: Array) -> Array:
        return reshape(astype(values, dtypes.float32, copy=False), (-1,) + (1,) * (x.ndim - 2))

    wide = astype(x, dtypes.float32, copy=False)
    mean, variance = running
    if rates is not None:
        axes = (0, *range(2, x.ndim))
        mean = reductions.mean(wide, axes)
        variance = reductions.mean(ew.square(wide - per_channel(mean)), axes)
        for target, value, rate in zip(running, (mean, variance), rates, strict=True):
            if rate:
                target[...] = (1 - rates[0]) * astype(target, dtypes.float32) + rate * value
    scale = (1 if weight is None else per_channel(weight)) / ew.sqrt(per_channel(variance) + eps)
    kernels.eval(scale)
    y = (wide - per_channel(mean)) * scale
    return astype(y if bias is None else y + per_channel(bias), x.dtype, copy=False)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel of [N, C, ...], by the running statistics or in training by its own.

    Training moves the running statistics in place, `momentum` of the way to the batch's mean and
    unbiased variance. They must then be Arrays, or both `None`.
    """
    name = "batch_norm"
    (x,) = floats(name, input=operands(name, input, running_mean, running_var, weight, bias)[0])
    if x.ndim < 2:
        raise ValueError(f"{name}: expected an input of shape [N, C, ...], got {x.shape}")
    kept = [r is not None for r in (running_mean, running_var)]
    if not all(kept) and (any(kept) or not training):
        raise ValueError(f"{name}: expected running_mean and running_var, or in training neither")
    if training and all(kept) and not (type(running_mean) is type(running_var) is Array):
        raise TypeError(
            f"{name}: expected Arrays for the running statistics, which training updates, "
            f"got {type(running_mean).__name__} and {type(running_var).__name__}"
        )
    *running, weight, bias = _parameters(
        name,
        x,
        x.shape[1:2],
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    eps = _eps(name, eps)
    if x.size == 0:
        return zeros(x.shape, dtype=x.dtype, device=x.device)
    rates, count = None, x.size // x.shape[1]
    if training:
        if count == 1:
            raise ValueError(
                f"{name}: expected more than one value for each channel in training, got shape {x.shape}"
            )
        rate = float(momentum) if all(kept) else 0.0
        rates = rate, rate * count / (count - 1)
    planes = x.contiguous and count // x.shape[0] >= _SMALLEST_PLANE
    return (_by_planes if planes else _by_expression)(x, running, weight, bias, rates, eps)
