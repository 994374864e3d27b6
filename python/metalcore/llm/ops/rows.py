"""Normalisation, softmax, argmax, elementwise steps and the short convolution."""

from __future__ import annotations

import numpy as np

from metalcore import nn
from metalcore.array.core import Array
from metalcore.array.elementwise import isnan, where
from metalcore.array.joining import concat
from metalcore.graph import dtypes
from metalcore.llm.ops.call import OpArguments

_MOST_TAPS = 16


def _normalized(call: OpArguments, x: Array, weight: Array, eps: float) -> Array:
    return nn.rms_norm(x, x.shape[-1], call.array("weight", weight, x.shape[-1:]), eps)


def rms_norm(x: Array, weight: Array, eps: float = 1e-5) -> Array:
    """`x / sqrt(mean(x**2) + eps) * weight` along the last axis: of a vector, tokens or heads."""
    call = OpArguments("rms_norm", x, weight)
    return _normalized(call, call.array("x", x), weight, eps)


def add_rms_norm(
    x: Array, residual: Array, weight: Array, eps: float = 1e-5
) -> tuple[Array, Array]:
    """`rms_norm(x + residual)`, and that sum."""
    call = OpArguments("add_rms_norm", x, residual, weight)
    total = call.array("x", x) + call.array("residual", residual, x.shape)
    return _normalized(call, total, weight, eps), total


def softmax(x: Array) -> Array:
    """Along the last axis. A row that is all `-inf` gives zeros."""
    x = OpArguments("softmax", x).array("x", x)
    return where(x.max(-1, keepdims=True) == -np.inf, 0, nn.softmax(x))


def argmax(x: Array) -> Array:
    """The uint32 index of the first largest value along the last axis, ignoring NaN."""
    x = OpArguments("argmax", x).array("x", x)
    return where(isnan(x), -np.inf, x).argmax(-1).astype(dtypes.uint32)


def _alike(name: str, **values: Array) -> list[Array]:
    call = OpArguments(name, *values.values())
    shape = np.shape(next(iter(values.values())))
    return [call.array(key, value, shape) for key, value in values.items()]


def swiglu(gate: Array, up: Array) -> Array:
    """`silu(gate) * up`, for arrays of one shape."""
    gate, up = _alike("swiglu", gate=gate, up=up)
    return nn.silu(gate) * up


def add(a: Array, b: Array) -> Array:
    """`a + b`, for arrays of one shape."""
    a, b = _alike("add", a=a, b=b)
    return a + b


def multiply(a: Array, b: Array) -> Array:
    """`a * b`, for arrays of one shape."""
    a, b = _alike("multiply", a=a, b=b)
    return a * b


def to_half(x: Array) -> Array:
    """`x` rounded to float16."""
    return _alike("to_half", x=x)[0].astype(dtypes.float16)


def _convolve(name: str, parts: int, x: Array, taps: Array, state: Array) -> Array:
    call = OpArguments(name, x, taps, state)
    taps = call.array("taps", taps, ("channels", "taps"))
    channels, count = taps.shape
    if not 2 <= count <= _MOST_TAPS:
        raise ValueError(f"{name}: expected 2 to {_MOST_TAPS} taps, got {count}")
    x = call.array("x", x)
    x = call.array("x", x, ("tokens", parts * channels)[x.ndim == 1 :])
    state = call.changed("state", state, (count - 1, channels), np.float32)
    rows = x.reshape(-1, parts, channels)
    inputs = concat([state, rows[:, 0] * rows[:, 2] if parts == 3 else rows[:, 0]])
    terms = [inputs[tap : tap + len(rows)] * taps[:, tap] for tap in range(count)]
    total = sum(terms[1:], terms[0])
    state[...] = inputs[len(rows) :]
    return (rows[:, 1] * total if parts == 3 else total).reshape(*x.shape[:-1], channels)


def short_conv(x: Array, taps: Array, state: Array) -> Array:
    """A causal depthwise convolution of x: [channels] or [tokens, channels].

    `taps` is [channels, n], the last for the current token. `state`, [n - 1, channels], holds the
    inputs before `x`, oldest first, and is updated in place.
    """
    return _convolve("short_conv", 1, x, taps, state)


def gated_short_conv(x: Array, taps: Array, state: Array) -> Array:
    """LFM2's `C * short_conv(B * u)`, where the last axis of `x` is B, C and u end to end."""
    return _convolve("gated_short_conv", 3, x, taps, state)
