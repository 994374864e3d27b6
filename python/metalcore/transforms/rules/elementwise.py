"""Functions of each element. Where one has a corner, its derivative there is PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from metalcore.array import elementwise as ew
from metalcore.array.core import Array
from metalcore.graph.primitives import (
    CONVERT,
    Apply,
    Convert,
    Detach,
    Empty,
    Iota,
    Place,
    Primitive,
)
from metalcore.transforms import values
from metalcore.transforms.rules.table import (
    READS,
    RESULT,
    Cotangents,
    MappedInputs,
    NoDerivative,
    Rules,
    Tangents,
    TapedNode,
    define,
    row_of,
)


@dataclass(frozen=True, slots=True)
class _ConvertAgain(Convert):
    pass


def again(op: Primitive) -> Primitive:
    """The same function, whose nodes are not shared with those of `op`."""
    if isinstance(op, Apply):
        return replace(op, again=True)
    return _ConvertAgain() if op is CONVERT else op


class _At:
    """The operands `x` and `y` and the result `z`, fetched only if a derivative names them."""

    __slots__ = ("step",)

    def __init__(self, step: TapedNode) -> None:
        self.step = step

    def _operand(self, number: int) -> Array:
        return self.step.array(number).astype(self.step.op.inputs[number], copy=False)

    def factor(self, number: int) -> Any:
        """An operand that may stay a number."""
        value = self.step.value(number)
        return self._operand(number) if isinstance(value, Array) else value

    @property
    def x(self) -> Array:
        return self._operand(0)

    @property
    def y(self) -> Array:
        return self._operand(1)

    @property
    def z(self) -> Array:
        return self.step.result()


Partial = Callable[[Array, _At], Array]
"""A change of one operand, times the derivative by it."""
X, Y, Z = 1, 2, RESULT


def _share(t: Array, loses: Array, ties: Array) -> Array:
    return ew.where(loses, 0, ew.where(ties, t * 0.5, t))


def _power_by_base(t: Array, v: _At) -> Array:
    if len(v.step.inputs) == 1:
        power = int(v.step.op.callee.removeprefix("fixed_power<")[:-1]) / 2
        return t * (power * v.x ** (power - 1)) if power else ew.where(False, t, 0)
    return t * (v.y * v.x ** ew.where(v.y == 0, 1, v.y - 1))


def _power_by_exponent(t: Array, v: _At) -> Array:
    return t * (v.z * ew.log(ew.where((v.x == 0) & (v.y.real >= 0), 1, v.x)))


def _absolute(t: Array, v: _At) -> Array:
    x = v.x
    return (t * ew.sign(x).conj()).real if x.dtype.kind == "c" else t * ew.sign(x)


def _sign(t: Array, v: _At) -> Array:
    """It is its own adjoint."""
    if v.step.dtype.kind != "c":
        return ew.where(False, t, 0)
    x, z = v.x, v.z
    return (t * z.conj()).imag * z * 1j / ew.where(x == 0, 1, abs(x))


def _over_squares(t: Array, v: _At) -> Array:
    radius = ew.hypot(v.x, v.y)
    radius = ew.where(radius == 0, 1, radius)
    return t / radius / radius


def _part_of_sum(own: Array, other: Array, total: Array) -> Array:
    """Of logarithms, which may be infinite: two impossible events add up to no NaN."""
    endless = ew.isinf(total) & (own == total)
    part = ew.exp(ew.where(endless, 0, own - total))
    return ew.where(endless & (own == other), 0.5, part)


def _first_of(v: _At, wins: Array) -> Array:
    return wins | ew.isnan(v.y)


PARTIALS: dict[str, tuple[tuple[int, Partial | None], ...]] = {
    "add": ((0, lambda t, v: t), (0, lambda t, v: t)),
    "subtract": ((0, lambda t, v: t), (0, lambda t, v: -t)),
    "multiply": ((Y, lambda t, v: t * v.factor(1)), (X, lambda t, v: t * v.factor(0))),
    "divide": ((Y, lambda t, v: t / v.factor(1)), (X | Y, lambda t, v: -t * (v.x / v.y / v.y))),
    "negative": ((0, lambda t, v: -t),),
    "positive": ((0, lambda t, v: t),),
    "conj": ((0, lambda t, v: t.conj()),),
    "square": ((X, lambda t, v: t * (2 * v.x)),),
    "reciprocal": ((Z, lambda t, v: -t * ew.square(v.z)),),
    "sqrt": ((Z, lambda t, v: t / (2 * v.z)),),
    "pow": ((X | Y, _power_by_base), (X | Y | Z, _power_by_exponent)),
    "exp": ((Z, lambda t, v: t * v.z),),
    "exp2": ((Z, lambda t, v: t * (v.z * math.log(2))),),
    "expm1": ((X, lambda t, v: t * ew.exp(v.x)),),
    "log": ((X, lambda t, v: t / v.x),),
    "log2": ((X, lambda t, v: t / (v.x * math.log(2))),),
    "log10": ((X, lambda t, v: t / (v.x * math.log(10))),),
    "log1p": ((X, lambda t, v: t / (1 + v.x)),),
    "logaddexp": (
        (X | Y | Z, lambda t, v: t * _part_of_sum(v.x, v.y, v.z)),
        (X | Y | Z, lambda t, v: t * _part_of_sum(v.y, v.x, v.z)),
    ),
    "sin": ((X, lambda t, v: t * ew.cos(v.x)),),
    "cos": ((X, lambda t, v: -t * ew.sin(v.x)),),
    "tan": ((Z, lambda t, v: t * (1 + ew.square(v.z))),),
    "sinh": ((X, lambda t, v: t * ew.cosh(v.x)),),
    "cosh": ((X, lambda t, v: t * ew.sinh(v.x)),),
    "tanh": ((Z, lambda t, v: t * (1 - ew.square(v.z))),),
    "asin": ((X, lambda t, v: t / ew.sqrt((1 - v.x) * (1 + v.x))),),
    "acos": ((X, lambda t, v: -t / ew.sqrt((1 - v.x) * (1 + v.x))),),
    "atan": ((X, lambda t, v: t / (1 + ew.square(v.x))),),
    "asinh": ((X, lambda t, v: t / ew.sqrt(1 + ew.square(v.x))),),
    "acosh": ((X, lambda t, v: t / (ew.sqrt(v.x - 1) * ew.sqrt(v.x + 1))),),
    "atanh": ((X, lambda t, v: t / ((1 - v.x) * (1 + v.x))),),
    "atan2": (
        (X | Y, lambda t, v: _over_squares(t * v.y, v)),
        (X | Y, lambda t, v: _over_squares(-t * v.x, v)),
    ),
    "hypot": (
        (X | Z, lambda t, v: t * (v.x / ew.where(v.z == 0, 1, v.z))),
        (Y | Z, lambda t, v: t * (v.y / ew.where(v.z == 0, 1, v.z))),
    ),
    "abs": ((X, _absolute),),
    "fabs": ((X, _absolute),),
    "sign": ((X | Z, _sign),),
    "copysign": ((X | Z, lambda t, v: t * (ew.sign(v.x) * ew.sign(v.z))), (0, None)),
    "nextafter": ((0, lambda t, v: t), (0, None)),
    "remainder": ((0, lambda t, v: t), (X | Y, lambda t, v: -t * (v.x // v.y))),
    "fmod": ((0, lambda t, v: t), (X | Y | Z, lambda t, v: -t * ew.rint((v.x - v.z) / v.y))),
    "maximum": (
        (X | Y, lambda t, v: _share(t, v.x < v.y, v.x == v.y)),
        (X | Y, lambda t, v: _share(t, v.y < v.x, v.x == v.y)),
    ),
    "minimum": (
        (X | Y, lambda t, v: _share(t, v.x > v.y, v.x == v.y)),
        (X | Y, lambda t, v: _share(t, v.y > v.x, v.x == v.y)),
    ),
    "fmax": (
        (X | Y, lambda t, v: ew.where(_first_of(v, v.x >= v.y), t, 0)),
        (X | Y, lambda t, v: ew.where(_first_of(v, v.x >= v.y), 0, t)),
    ),
    "fmin": (
        (X | Y, lambda t, v: ew.where(_first_of(v, v.x <= v.y), t, 0)),
        (X | Y, lambda t, v: ew.where(_first_of(v, v.x <= v.y), 0, t)),
    ),
    "where": (
        (0, None),
        (X, lambda t, v: ew.where(v.x, t, 0)),
        (X, lambda t, v: ew.where(v.x, 0, t)),
    ),
}
"""For each operand, the values that its derivative reads, and that derivative."""

STEPWISE = ("ceil", "floor", "floor_divide", "rint", "trunc", "stop_gradient")
"""Their derivative is zero."""

_SELF_ADJOINT = {"add", "subtract", "negative", "positive", "conj", "sign", "where"}


def partials(name: str, *operands: tuple[int, Partial | None]) -> None:
    """Adds an elementwise function."""
    PARTIALS[name] = operands
    READS[name] = tuple(reads for reads, _ in operands)


def _partials_of(step: TapedNode) -> list[Partial | None]:
    if step.op.name not in PARTIALS:
        raise NoDerivative("it has no rule")
    pairs = zip(PARTIALS[step.op.name], step.inputs, strict=False)
    return [partial if entry.followed else None for (_, partial), entry in pairs]


def _apply_vjp(step: TapedNode, g: Array) -> Cotangents:
    at, found = _At(step), _partials_of(step)
    if step.op.name == "abs":
        return [g * ew.sign(at.x)]
    if step.dtype.kind == "c" and step.op.name not in _SELF_ADJOINT:
        return [partial and partial(g.conj(), at).conj() for partial in found]
    return [partial and partial(g, at) for partial in found]


def _apply_jvp(step: TapedNode, tangents: Tangents) -> Array | None:
    at, total = _At(step), None
    for partial, tangent, dtype in zip(_partials_of(step), tangents, step.op.inputs, strict=True):
        if partial and tangent is not None:
            term = partial(tangent.astype(dtype, copy=False), at)
            total = term if total is None else total + term
    return total


def _batch(step: TapedNode, batch: MappedInputs) -> Array:
    inputs = [batch.aligned(number, len(step.shape)) for number in range(len(batch.inputs))]
    return values.made(step.device, step.op, (batch.size, *step.shape), step.dtype, *inputs)


for _name, _operands in PARTIALS.items():
    partials(_name, *_operands)
READS.update(dict.fromkeys(STEPWISE))

define(Apply, Rules(_apply_vjp, _apply_jvp, _batch))
define(Convert, Rules(lambda step, g: [g], lambda step, ts: step.again(*ts), _batch), reads=())
define(_ConvertAgain, row_of(CONVERT))
define(Detach, Rules("it is a constant", batch=_batch))
define(Place, Rules("its result is integers", batch=_batch))
define(Empty, Rules("it has no inputs"))
define(Iota, Rules("it has no inputs"))
