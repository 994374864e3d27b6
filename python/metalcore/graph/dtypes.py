"""The dtypes, and how they promote. The rules are NumPy's."""

from __future__ import annotations

import builtins
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from metalcore import _core

__all__ = [
    "bfloat16",
    "bool",
    "can_cast",
    "complex64",
    "complex128",
    "finfo",
    "float16",
    "float32",
    "float64",
    "get_default_float",
    "iinfo",
    "int8",
    "int16",
    "int32",
    "int64",
    "isdtype",
    "result_type",
    "set_default_float",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

DType = np.dtype[Any]

bool: DType = np.dtype(np.bool)
int8: DType = np.dtype(np.int8)
int16: DType = np.dtype(np.int16)
int32: DType = np.dtype(np.int32)
int64: DType = np.dtype(np.int64)
uint8: DType = np.dtype(np.uint8)
uint16: DType = np.dtype(np.uint16)
uint32: DType = np.dtype(np.uint32)
uint64: DType = np.dtype(np.uint64)
float16: DType = np.dtype(np.float16)
bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
complex64: DType = np.dtype(np.complex64)
complex128: DType = np.dtype(np.complex128)

MSL_TYPES = {
    bool: "bool",
    int8: "char",
    int16: "short",
    int32: "int",
    int64: "long",
    uint8: "uchar",
    uint16: "ushort",
    uint32: "uint",
    uint64: "ulong",
    float16: "half",
    bfloat16: "bfloat",
    float32: "float",
    float64: "metalcore::f64",
    complex64: "metalcore::complex<float>",
    complex128: "metalcore::complex<metalcore::f64>",
}
PYTHON_NUMBERS: dict[type, DType] = {
    builtins.bool: bool,
    int: int64,
    float: float64,
    complex: complex128,
}
"""The dtype that holds each of Python's numbers."""
NUMBERS = frozenset([*PYTHON_NUMBERS, *(dtype.type for dtype in MSL_TYPES), _core.PassedNumber])
"""The types that become a kernel's constants."""

_default_float = float64
_local_float: ContextVar[DType] = ContextVar("float")
_CANONICAL = {dtype: dtype for dtype in MSL_TYPES}
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


class NamedDType:
    """Stands for a dtype, here and in NumPy."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype


def canonical(dtype: Any) -> DType:
    """The one object for a dtype, so that `is` compares dtypes."""
    given = np.dtype(dtype)
    found = _CANONICAL.get(given if given.isnative else given.newbyteorder("="))
    if found is None:
        raise TypeError(
            "dtype: expected bool, an integer, float16, bfloat16, float32, float64, complex64 or "
            f"complex128, got {given}"
        )
    return found


def get_default_float() -> DType:
    """The dtype of Python's floats, and of `zeros` and its like, when nothing else gives one."""
    return _local_float.get(_default_float)


def set_default_float(dtype: Any, /) -> None:
    """Makes float32 or float64 the default in every thread, and so complex64 or complex128.

    float32 is much faster on an Apple GPU. Arrays that exist keep their dtypes.
    """
    global _default_float
    if dtype is None or np.dtype(dtype) not in (float32, float64):
        raise ValueError(f"set_default_float: expected float32 or float64, got {dtype}")
    _default_float = canonical(dtype)
    _core.forget_recipes()


@contextmanager
def floats_as(dtype: DType) -> Iterator[None]:
    """Another default, for one operation in this thread."""
    token = _local_float.set(dtype)
    try:
        yield
    finally:
        _local_float.reset(token)


def or_default(dtype: Any) -> DType:
    """What a `dtype` argument stands for."""
    return get_default_float() if dtype is None else canonical(dtype)


def kind_of(dtype: DType) -> str:
    """NumPy's letter for the kind, with bfloat16 among the floats."""
    return "f" if dtype == bfloat16 else dtype.kind


def real_part(dtype: DType) -> DType:
    """The dtype of the two halves of a complex number; any other dtype is its own."""
    return {complex64: float32, complex128: float64}.get(dtype, dtype)


def _dtype_of(thing: Any) -> DType:
    return canonical(thing if isinstance(thing, type) else getattr(thing, "dtype", thing))


def stand_ins(types: Sequence[Any]) -> tuple[list[Any], DType]:
    """`types` without bfloat16, which promotes like float16, and what float16 then stands for."""
    if not any(each is bfloat16 for each in types):
        return list(types), float16
    stand_in = float32 if any(each is float16 for each in types) else float16
    return [stand_in if each is bfloat16 else each for each in types], bfloat16


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype in which these meet. A Python number adapts to the others where its kind allows."""
    given = [
        each if type(each) in PYTHON_NUMBERS else _dtype_of(each) for each in arrays_and_dtypes
    ]
    if given and all(type(each) in PYTHON_NUMBERS for each in given):
        widest = max(map(type, given), key=list(PYTHON_NUMBERS).index)
        if widest not in (float, complex):
            return PYTHON_NUMBERS[widest]
        given.append(get_default_float())
    types, short = stand_ins(given)
    result = canonical(np.result_type(*types))
    return short if result is float16 else result


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> builtins.bool:
    """Whether `from_`, a dtype or an array, converts to `to` under NumPy's `casting` rule."""
    source, target = stand_ins([_dtype_of(from_), canonical(to)])[0]
    if {_dtype_of(from_), canonical(to)} == {float16, bfloat16}:
        return casting in ("same_kind", "unsafe")
    return builtins.bool(np.can_cast(source, target, casting))


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Whether `dtype` is of a kind such as `"integral"`, is a given dtype, or either of a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return canonical(dtype) is canonical(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: expected a dtype or one of {list(_KINDS)}, got {kind!r}")
    return kind_of(canonical(dtype)) in _KINDS[kind]


class FloatInfo(NamedTuple):
    """From `finfo`."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    def __getattr__(self, name: str) -> Any:
        """NumPy's other limits, such as `tiny` and `nmant`."""
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(ml_dtypes.finfo(self.dtype), name)  # type: ignore[no-untyped-call]
        return found if isinstance(found, int) else float(found)


class IntegerInfo(NamedTuple):
    """From `iinfo`."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: Any, /) -> FloatInfo:
    """The limits of a floating dtype, or of an array's."""
    dtype = real_part(_dtype_of(type))
    if kind_of(dtype) != "f":
        raise ValueError(f"finfo: expected a floating dtype, got {dtype}")
    info: Any = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    eps, high, low, tiny = map(float, (info.eps, info.max, info.min, info.smallest_normal))
    return FloatInfo(info.bits, eps, high, low, tiny, dtype)


def iinfo(type: Any, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's."""
    dtype = _dtype_of(type)
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)
