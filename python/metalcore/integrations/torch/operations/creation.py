"""New tensors, with fixed or random values."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import metalcore as mc
from metalcore import Array, Device, special
from metalcore.integrations.torch.operations.order import wide, wrapped
from metalcore.integrations.torch.operations.table import define, implements

Bits = Callable[[Sequence[int]], Array]
"""Gives random uint64 of a shape."""


def random_bits(seed: Array, stream: int) -> Bits:
    """SplitMix64, from a 64-bit integer. Being elementwise, it fuses and can be memoized."""

    def bits(shape: Sequence[int]) -> Array:
        count = mc.arange(math.prod(shape), device=seed.device).astype(mc.uint64)
        z: Array = (
            seed.astype(mc.uint64) + (count.reshape(shape) + (stream << 40)) * 0x9E3779B97F4A7C15
        )
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB
        return z ^ (z >> 31)

    return bits


def _uniform(bits: Bits, shape: Sequence[int], dtype: Any = mc.float32, device: Any = None) -> Any:
    digits = 1 - int(math.log2(mc.finfo(dtype).eps))
    return (bits(shape) >> (64 - digits)).astype(wide(dtype)) * 2.0**-digits


def _normal(bits: Bits, shape: Sequence[int], dtype: Any, device: Any = None) -> Any:
    half_step = float(mc.finfo(wide(dtype)).eps) / 2
    return math.sqrt(2) * special.erfinv(2 * _uniform(bits, shape, wide(dtype)) - 1 + half_step)


def _integers(bits: Bits, *arguments: Any, dtype: Any, device: Any) -> Any:
    *bounds, shape = arguments
    low, high = [0, *bounds][-2:]
    return (bits(shape) % (high - low)).astype(mc.int64) + low


define(
    "random",
    rand=_uniform,
    randn=_normal,
    randint=_integers,
    randint_like=lambda bits, x, *bounds, **options: _integers(bits, *bounds, x.shape, **options),
    exponential=lambda bits, x, rate: -mc.log1p(-_uniform(bits, x.shape, wide(x.dtype))) / rate,
    rand_like=lambda bits, x, dtype, device: _uniform(bits, x.shape, dtype),
    randn_like=lambda bits, x, dtype, device: _normal(bits, x.shape, dtype),
    randperm=lambda bits, n, dtype, device: mc.argsort(bits([n])),
    uniform=lambda bits, x, low, high: low + (high - low) * _uniform(bits, x.shape, x.dtype),
    normal_functional=lambda bits, x, mean, std: mean + std * _normal(bits, x.shape, x.dtype),
    bernoulli=lambda bits, x, p=None: _uniform(bits, x.shape) < (x if p is None else p),
)


@implements("normal", kind="random")
def _normal_around(bits: Bits, mean: Any, std: Any, shape: Any = None, **options: Any) -> Any:
    arrays = [x for x in (mean, std) if isinstance(x, Array)]
    shape = mc.broadcast_shapes(*(x.shape for x in arrays)) if arrays else shape
    return mean + std * _normal(bits, shape, options.get("dtype") or arrays[0].dtype)


@implements("multinomial", kind="random")
def _multinomial(bits: Bits, weights: Array, count: int, replacement: bool) -> Any:
    """Without replacement it is a race, in which each class arrives at the rate of its weight."""
    rates = weights.astype(wide(weights.dtype))
    if replacement:
        ends = mc.cumsum(rates, -1)[..., None, :]
        points = (1 - _uniform(bits, (*rates.shape[:-1], count, 1), rates.dtype)) * ends[..., -1:]
        return mc.argmax((ends >= points) & (rates[..., None, :] > 0), -1)
    times = -mc.log1p(-_uniform(bits, rates.shape, rates.dtype))
    return mc.argsort(mc.where(rates > 0, times / rates, math.inf), -1)[..., :count]


@implements("native_dropout", kind="random")
def _dropout(bits: Bits, x: Array, p: float, train: bool | None) -> tuple[Array, Array]:
    p = 0 if train is False else p
    kept = _uniform(bits, x.shape) >= p
    return x.astype(wide(x.dtype), copy=False) * kept * (1 / (1 - p) if p < 1 else 0.0), kept


@implements("full")
def _full(shape: Sequence[int], value: Any, dtype: Any, device: Device) -> Array:
    return mc.full(shape, wrapped(value, dtype), dtype, device=device)


@implements("empty", "empty_strided", "empty_permuted")
def _empty(shape: Sequence[int], *layout: Any, dtype: Any, device: Device) -> Array:
    return _full(shape, 0, dtype, device)


@implements("arange")
def _arange(*bounds: Any, dtype: Any, device: Device) -> Any:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    counted = mc.arange(max(math.ceil((stop - start) / step), 0), device=device)
    if (start, step) == (0, 1):
        return counted
    if dtype.kind in "iu":
        return counted * int(step) + int(start)
    return counted.astype(wide(dtype)) * step + start


define(
    scalar_tensor=lambda value, **options: _full((), value, **options),
    full_like=lambda x, value, **options: _full(x.shape, value, **options),
    new_empty_strided=lambda x, shape, strides, **options: _empty(shape, **options),
    _efficientzerotensor=_empty,
)
