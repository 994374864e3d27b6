"""The structure of a fused expression, apart from its data, and the table of operations."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from metalcore.array import dtypes
from metalcore.array.dtypes import DType, kind_of

# With a reduction's five other parameters, this many inputs make Metal's 31 bindings.
MAX_INPUTS = 26
MAX_NODES = 128
COSTLY = 40
"""The cost of a transcendental function, where an addition costs 1."""


class Form:
    """A tree of operations. Its leaves are `load`, `constant` and `position` (the number of the
    element that a load would read). Equal forms are one object."""

    __slots__ = (
        "children",
        "cost",
        "dtype",
        "inputs",
        "leaves",
        "name",
        "nodes",
        "sliced",
        "urgent",
        "width",
    )

    def __init__(self, name: str, dtype: DType, children: tuple[Form, ...], urgent: bool) -> None:
        self.name = name
        """A leaf, `cast`, `sliced`, or an MSL function."""
        self.dtype = dtype
        self.width = dtype.itemsize
        self.children = children
        self.leaves: tuple[Form, ...] = sum((child.leaves for child in children), ()) or (self,)
        self.inputs: int = sum(leaf.name != "constant" for leaf in self.leaves)
        self.nodes: int = 1 + sum(child.nodes for child in children)
        own = COSTLY if name.startswith("math::") and name[6:] not in _CHEAP else bool(children)
        self.cost: int = own * (1 + (dtype.itemsize > 4)) + sum(child.cost for child in children)
        self.sliced: bool = name == "sliced" or any(child.sliced for child in children)
        """Whether it holds a view of another deferred result."""
        self.urgent: bool = urgent or any(child.urgent for child in children)
        """Whether it reads memory that may change without notice, and so cannot be deferred."""

    def fits(self) -> bool:
        """Whether one kernel takes it, with room for the casts that a store or a reduction adds."""
        return self.inputs <= MAX_INPUTS and self.nodes <= MAX_NODES


_CHEAP = {"abs", "sign", "floor", "ceil", "trunc", "round", "sqrt", "copysign", "signbit"}
_CHEAP |= {"isnan", "isinf", "isfinite"}


@cache
def form_of(name: str, dtype: DType, *children: Form) -> Form:
    return Form(name, dtype, children, False)


def cast(form: Form, dtype: DType) -> Form:
    return form if form.dtype is dtype else form_of("cast", dtype, form)


LOADS = {dtype: form_of("load", dtype) for dtype in dtypes.MSL_TYPES}
URGENT_LOADS = {dtype: Form("load", dtype, (), True) for dtype in dtypes.MSL_TYPES}

Packer = Callable[[Any], bytes]


@cache
def packer(dtype: DType) -> Packer:
    """Converts a number to `dtype` as NumPy does, and gives the bytes of a kernel's constant."""
    held = dtypes.float32 if dtype in (dtypes.float16, dtypes.bfloat16) else dtype

    def convert(value: Any) -> bytes:
        with np.errstate(over="ignore"):
            return np.array(value, dtype).astype(held).tobytes()

    if held is not dtype or dtype.kind in "bc":
        return convert
    pack = struct.Struct(dtype.char).pack

    def quick(value: Any) -> bytes:
        try:
            return pack(value)
        except (struct.error, OverflowError, TypeError):
            return convert(value)

    return quick


class Rule(NamedTuple):
    """What an operation makes of operands of given forms, or of numbers of given types."""

    form: Form
    packers: tuple[Packer, ...]


class Operation:
    """An elementwise function. `callees` names its MSL function for each kind of dtype."""

    def __init__(self, name: str, ufunc: np.ufunc | None, **callees: str) -> None:
        self.name = name
        self.ufunc = ufunc
        self.callees = {kind: callee for kinds, callee in callees.items() for kind in kinds}
        self.rules: dict[tuple[Form | type, ...], Rule] = {}
        """Only those whose form fits a kernel."""

    def signature(self, types: Sequence[Any]) -> list[DType]:
        """The dtypes to which the operands are converted, and then the result's."""
        assert self.ufunc is not None
        given, short = dtypes.stand_ins(types)
        found = map(dtypes.canonical, self.ufunc.resolve_dtypes((*given, None)))
        return [short if dtype is dtypes.float16 else dtype for dtype in found]

    def rule(self, operands: tuple[Form | type, ...]) -> Rule:
        types = [_type_of(operand) for operand in operands]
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
        children = [
            cast(operand, dtype) if isinstance(operand, Form) else form_of("constant", dtype)
            for operand, dtype in zip(operands, inputs, strict=True)
        ]
        rule = Rule(form_of(callee, result, *children), tuple(map(packer, inputs)))
        if rule.form.fits():
            self.rules[operands] = rule
        return rule


def _type_of(operand: Form | type) -> Any:
    """A dtype, or the Python type of a number that adapts to the other operands."""
    if isinstance(operand, Form):
        return operand.dtype
    return operand if operand in (int, float, complex) else dtypes.canonical(operand)


class _Logical(Operation):
    def signature(self, types: Sequence[Any]) -> list[DType]:
        return [dtypes.bool] * (len(types) + 1)


class _Where(Operation):
    def signature(self, types: Sequence[Any]) -> list[DType]:
        common = dtypes.result_type(*(t(0) if isinstance(t, type) else t for t in types[1:]))
        return [dtypes.bool, common, common, common]


class _Offset(Operation):
    def signature(self, types: Sequence[Any]) -> list[DType]:
        return [dtypes.int64] * 4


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
        ufunc("fabs", f="math::abs"),
        ufunc("conj", iuf=same, c="ops::conjugate"),
        ufunc("rint", fc="math::round"),
        ufunc("reciprocal", iu="ops::integer::reciprocal", fc="ops::reciprocal"),
        ufunc("isnan", biu="ops::never", fc="math::isnan"),
        ufunc("isinf", biu="ops::never", fc="math::isinf"),
        ufunc("isfinite", biu="ops::always", fc="math::isfinite"),
        _Where("where", None, biufc="ops::where"),
        _Offset("offset", None, i="ops::offset"),
    ]


OPERATIONS = {operation.name: operation for operation in _table()}
