"""Operations on each element. An operand may be one of Python's numbers."""

from __future__ import annotations

import math
from typing import Any

import metalcore as mc
from metalcore import Array, nn, special
from metalcore.integrations.torch.operations.order import converted, in_order
from metalcore.integrations.torch.operations.table import define, implements

_SAME_NAMES = """acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_or
bitwise_right_shift bitwise_xor ceil copysign cos cosh exp exp2 expm1 floor floor_divide fmax fmin
fmod gcd hypot lcm log log10 log1p log2 logaddexp maximum minimum nextafter reciprocal remainder sin
sinh sqrt tan tanh trunc"""
define("elementwise", **{name: getattr(mc, name) for name in _SAME_NAMES.split()})
define(
    "elementwise",
    __lshift__=mc.bitwise_left_shift,
    __rshift__=mc.bitwise_right_shift,
    _conj=mc.conj,
    _conj_physical=mc.conj,
    add=lambda a, b, alpha=1: mc.add(a, b if alpha == 1 else b * alpha),
    bitwise_not=mc.invert,
    complex=lambda a, b: a + b * 1j,
    digamma=special.digamma,
    erf=special.erf,
    erfc=special.erfc,
    erfinv=special.erfinv,
    hardtanh=lambda x, low, high: mc.minimum(mc.maximum(x, low), high),
    i0=special.i0,
    leaky_relu=lambda x, slope: mc.where(x > 0, x, x * slope),
    lgamma=special.gammaln,
    mul=mc.multiply,
    neg=mc.negative,
    polar=lambda size, angle: size * mc.exp(angle * 1j),
    pow=mc.pow,
    relu=lambda x: nn.relu(x) if x.dtype == mc.float32 else mc.maximum(x, 0),
    rsqrt=lambda x: 1 / mc.sqrt(x),
    sigmoid=lambda x: nn.sigmoid(x) if x.dtype == mc.float32 else special.expit(x),
    sign=lambda x: (x > 0).astype(mc.int8) - (x < 0).astype(mc.int8),
    special_bessel_j0=special.j0,
    special_bessel_j1=special.j1,
    special_i1=special.i1,
    sub=lambda a, b, alpha=1: mc.subtract(a, b if alpha == 1 else b * alpha),
)
define(
    "comparison",
    abs=mc.abs,
    angle=mc.angle,
    eq=mc.equal,
    ge=mc.greater_equal,
    gt=mc.greater,
    isinf=mc.isinf,
    isnan=mc.isnan,
    le=mc.less_equal,
    logical_and=mc.logical_and,
    logical_not=mc.logical_not,
    logical_or=mc.logical_or,
    logical_xor=mc.logical_xor,
    lt=mc.less,
    ne=mc.not_equal,
    signbit=mc.signbit,
)


@implements("div", kind="elementwise")
def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return mc.divide(a, b)
    if rounding_mode == "floor":
        return mc.floor_divide(a, b)
    whole = mc.result_type(a, b).kind in "iu"
    return (a - mc.fmod(a, b)) // b if whole else mc.trunc(a / b)


@implements("clamp", kind="elementwise")
def _clamp(x: Array, low: Any, high: Any) -> Array:
    x = x if low is None else mc.maximum(x, low)
    return x if high is None else mc.minimum(x, high)


@implements("round", kind="elementwise")
def _round(x: Array, decimals: int = 0) -> Any:
    return mc.round(x, decimals)


@implements("elu", kind="elementwise")
def _elu(x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    return mc.where(x > 0, x * scale, mc.expm1(x * input_scale) * (alpha * scale))


@implements("gelu", kind="elementwise")
def _gelu(x: Array, approximate: str) -> Any:
    if x.dtype == mc.float32:
        return nn.gelu(x, approximate)
    if approximate == "none":
        return x * special.ndtr(x)
    return x * special.expit(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


@implements("where.self")
def _where(condition: Array, a: Array, b: Array) -> Any:
    floats = [x.dtype for x in (a, b) if x.dtype.kind not in "biu"]
    if len(floats) == 1:
        a, b = converted(a, floats[0]), converted(b, floats[0])
    return in_order(lambda a, b, condition: mc.where(condition, a, b), a, b, condition)
