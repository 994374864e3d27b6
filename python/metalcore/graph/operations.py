"""The table of elementwise operations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType, kind_of
from metalcore.graph.primitives import Apply

COSTLY = 32
"""The cost of a transcendental function, where an addition costs 1."""
_COSTS = dict.fromkeys(["divide", "reciprocal", "sqrt", "floor_divide", "remainder", "fmod"], 8)
_CHEAP = {"abs", "fabs", "sign", "floor", "ceil", "trunc", "rint", "copysign", "signbit"}
_CHEAP |= {"isnan", "isinf", "isfinite"}


class Operation:
    """An elementwise function. `callees` names its MSL function for each kind of dtype."""

    def __init__(self, name: str, ufunc: np.ufunc | None, **callees: str) -> None:
        self.name = name
        self.ufunc = ufunc
        self.callees = {kind: callee for kinds, callee in callees.items() for kind in kinds}
        self._rules: dict[tuple[Any, ...], tuple[Apply, DType]] = {}

    def signature(self, types: Sequence[Any]) -> list[DType]:
        """The dtypes to which the operands are converted, and then the result's."""
        assert self.ufunc is not None
        given, short = dtypes.stand_ins(types)
        found = map(dtypes.canonical, self.ufunc.resolve_dtypes((*given, None)))
        return [short if dtype is dtypes.float16 else dtype for dtype in found]

    def rule(self, types: Sequence[Any]) -> tuple[Apply, DType]:
        """The primitive and the result's dtype, for operands of these dtypes or Python types."""
        # A dtype equals the Python type that it holds, which promotes in another way.
        key = tuple(map(id, types))
        if key not in self._rules:
            self._rules[key] = self._rule(types)
        return self._rules[key]

    def _rule(self, types: Sequence[Any]) -> tuple[Apply, DType]:
        if not any(isinstance(each, np.dtype) for each in types):
            types = [dtypes.result_type(*(each(0) for each in types))] * len(types)
        try:
            *inputs, result = self.signature(types)
            callee = self.callees[kind_of(inputs[-1])]
        except (TypeError, KeyError):
            got = " and ".join(getattr(each, "__name__", str(each)) for each in types)
            raise TypeError(
                f"{self.name}: expected dtypes that it is defined for, got {got}"
            ) from None
        if callee == "math::nextafter" and result.itemsize == 2:
            callee = f"ops::next_{result.name}"
        slow = not callee.startswith("ops::") and self.name not in _CHEAP
        cost = _COSTS.get(self.name, COSTLY if slow else 1)
        return Apply(self.name, callee, tuple(inputs), cost), result


def fixed_power(halves: int, dtype: DType) -> Apply:
    """To the power `halves / 2`, which is compiled in."""
    return Apply("pow", f"fixed_power<{halves}>", (dtype,), 8 + abs(halves) // 2)


class _Logical(Operation):
    def signature(self, types: Sequence[Any]) -> list[DType]:
        return [dtypes.bool] * (len(types) + 1)


class _Where(Operation):
    def signature(self, types: Sequence[Any]) -> list[DType]:
        common = dtypes.result_type(*(t(0) if isinstance(t, type) else t for t in types[1:]))
        return [dtypes.bool, common, common, common]


def _table() -> list[Operation]:
    def ufunc(name: str, **callees: str) -> Operation:
        return Operation(name, getattr(np, name), **callees)

    anything = "add subtract multiply divide negative positive square maximum minimum fmax fmin"
    anything += " equal not_equal less less_equal greater greater_equal"
    analytic = "acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 sin sinh"
    analytic += " sqrt tan tanh"
    same = "ops::positive"
    return [
        *(ufunc(name, biufc=f"ops::{name}") for name in anything.split()),
        *(ufunc(name, fc=f"math::{name}") for name in analytic.split()),
        *(
            ufunc(name, f=f"math::{name}")
            for name in ("atan2", "copysign", "exp2", "hypot", "logaddexp", "nextafter", "signbit")
        ),
        *(ufunc(name, biu=same, f=f"math::{name}") for name in ("ceil", "floor", "trunc")),
        *(
            ufunc(name, iu=f"ops::integer::{name}", f=f"math::{name}")
            for name in ("floor_divide", "remainder", "fmod")
        ),
        *(ufunc(name, iu=f"ops::integer::{name}", fc=f"math::{name}") for name in ("pow", "sign")),
        *(ufunc(f"bitwise_{name}", biu=f"ops::bitwise_{name}") for name in ("and", "or", "xor")),
        *(
            ufunc(f"bitwise_{name}", iu=f"ops::integer::{name}")
            for name in ("left_shift", "right_shift")
        ),
        *(
            _Logical(f"logical_{name}", getattr(np, f"logical_{name}"), b=f"ops::bitwise_{name}")
            for name in ("and", "or", "xor")
        ),
        _Logical("logical_not", np.logical_not, b="ops::logical_not"),
        ufunc("bitwise_invert", b="ops::logical_not", iu="ops::invert"),
        ufunc("abs", bu=same, i="ops::integer::abs", fc="math::abs"),
        ufunc("gcd", iu="ops::integer::gcd"),
        ufunc("fabs", f="math::abs"),
        ufunc("conj", iuf=same, c="ops::conjugate"),
        ufunc("rint", fc="math::round"),
        ufunc("reciprocal", iu="ops::integer::reciprocal", fc="ops::reciprocal"),
        ufunc("isnan", biu="ops::never", fc="math::isnan"),
        ufunc("isinf", biu="ops::never", fc="math::isinf"),
        ufunc("isfinite", biu="ops::always", fc="math::isfinite"),
        _Where("where", None, biufc="ops::where"),
    ]


OPERATIONS = {operation.name: operation for operation in _table()}
