"""Normalisation, softmax, argmax, elementwise steps and the short convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from metalcore.array.core import Array
from metalcore.llm.kernels import rows
from metalcore.llm.ops.call import Call, copied, memory


def _sizes(x: Array) -> tuple[int, int]:
    return x.size // x.shape[-1], x.shape[-1]


def rms_norm(x: Array, weight: Array, eps: float = 1e-5) -> Array:
    """`x / sqrt(mean(x**2) + eps) * weight` along the last axis: of a vector, tokens or heads."""
    call = Call("rms_norm", x, weight)
    x = call.array("x", x)
    weights = call.read("weight", weight, x.shape[-1:])
    out, buffer = call.result(x.shape)
    rows.rms_norm(call.target, memory(x), weights, buffer, *_sizes(x), eps)
    return out


def add_rms_norm(
    x: Array, residual: Array, weight: Array, eps: float = 1e-5
) -> tuple[Array, Array]:
    """`rms_norm(x + residual)`, and that sum."""
    call = Call("add_rms_norm", x, residual, weight)
    x = call.array("x", x)
    weights = call.read("weight", weight, x.shape[-1:])
    total, totals = copied(call.array("residual", residual, x.shape))
    out, buffer = call.result(x.shape)
    rows.add_rms_norm(call.target, memory(x), totals, weights, buffer, *_sizes(x), eps)
    return out, total


def softmax(x: Array) -> Array:
    """Along the last axis. A row that is all `-inf` gives zeros."""
    call = Call("softmax", x)
    x = call.array("x", x)
    out, buffer = call.result(x.shape)
    rows.softmax(call.target, memory(x), buffer, *_sizes(x))
    return out


def argmax(x: Array) -> Array:
    """The uint32 index of the first largest value along the last axis, ignoring NaN."""
    call = Call("argmax", x)
    x = call.array("x", x)
    out, buffer = call.result(x.shape[:-1], np.uint32)
    rows.argmax(call.target, memory(x), buffer, *_sizes(x))
    return out


def _elementwise(name: str, dtype: Any, **values: Array) -> Array:
    call = Call(name, *values.values())
    shape = np.shape(next(iter(values.values())))
    inputs = [call.read(key, value, shape) for key, value in values.items()]
    out, buffer = call.result(shape, dtype)
    if out.size:
        rows.elementwise(call.target, name, out.size, *inputs, buffer)
    return out


def swiglu(gate: Array, up: Array) -> Array:
    """`silu(gate) * up`, for arrays of one shape."""
    return _elementwise("swiglu", np.float32, gate=gate, up=up)


def add(a: Array, b: Array) -> Array:
    """`a + b`, for arrays of one shape."""
    return _elementwise("add", np.float32, a=a, b=b)


def multiply(a: Array, b: Array) -> Array:
    """`a * b`, for arrays of one shape."""
    return _elementwise("multiply", np.float32, a=a, b=b)


def to_half(x: Array) -> Array:
    """`x` rounded to float16."""
    return _elementwise("to_half", np.float16, x=x)


def _convolve(name: str, parts: int, x: Array, taps: Array, state: Array) -> Array:
    call = Call(name, x, taps, state)
    taps = call.array("taps", taps, ("channels", "taps"))
    channels, count = taps.shape
    if not 2 <= count <= rows.MOST_TAPS:
        raise ValueError(f"{name}: expected 2 to {rows.MOST_TAPS} taps, got {count}")
    x = call.array("x", x)
    x = call.array("x", x, ("tokens", parts * channels)[x.ndim == 1 :])
    inputs, weights = memory(x), memory(taps)
    rolling = call.changed("state", state, (count - 1, channels), np.float32)
    out, buffer = call.result((*x.shape[:-1], channels))
    if out.size:
        shape = (out.size // channels, channels, count)
        rows.short_conv(call.target, inputs, weights, rolling, buffer, shape, gated=parts == 3)
    return out


def short_conv(x: Array, taps: Array, state: Array) -> Array:
    """A causal depthwise convolution of x: [channels] or [tokens, channels].

    `taps` is [channels, n], the last for the current token. `state`, [n - 1, channels], holds the
    inputs before `x`, oldest first, and is updated in place.
    """
    return _convolve("short_conv", 1, x, taps, state)


def gated_short_conv(x: Array, taps: Array, state: Array) -> Array:
    """LFM2's `C * short_conv(B * u)`, where the last axis of `x` is B, C and u end to end."""
    return _convolve("gated_short_conv", 3, x, taps, state)
