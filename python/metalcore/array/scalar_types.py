"""The public names of the dtypes, which can also be called, as NumPy's scalar types can."""

from __future__ import annotations

from typing import Any

import numpy as np

from metalcore.array.conversion import asarray
from metalcore.array.ndarray import Array, as_scalar
from metalcore.graph import dtypes
from metalcore.graph.dtypes import NamedDType


class ScalarType(NamedDType):
    """Equal to its dtype, with the same hash and attributes, and taken wherever that is."""

    def __call__(self, value: Any = 0, /, *imaginary: Any) -> Any:
        """NumPy's scalar of a number, which costs no work on a device; else an array."""
        if imaginary or (not isinstance(value, Array) and not np.ndim(value)):
            return self.dtype.type(value, *imaginary)
        return as_scalar(asarray(value, self.dtype))

    def __eq__(self, other: object) -> Any:
        return self.dtype == other

    def __or__(self, other: Any) -> Any:
        """For annotations."""
        return self.dtype.type | other

    __ror__ = __or__

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.dtype, name)

    def __instancecheck__(self, value: object) -> Any:
        if isinstance(value, Array):
            return value._scalar and value.dtype is self.dtype
        return isinstance(value, self.dtype.type)

    def __reduce__(self) -> str:
        return self.dtype.name

    def __str__(self) -> str:
        return self.dtype.name

    def __repr__(self) -> str:
        return f"metalcore.{self}"


bool = bool_ = ScalarType(dtypes.bool)
int8 = byte = ScalarType(dtypes.int8)
int16 = short = ScalarType(dtypes.int16)
int32 = intc = ScalarType(dtypes.int32)
int64 = int_ = intp = long = longlong = ScalarType(dtypes.int64)
uint8 = ubyte = ScalarType(dtypes.uint8)
uint16 = ushort = ScalarType(dtypes.uint16)
uint32 = uintc = ScalarType(dtypes.uint32)
uint64 = uint = uintp = ulong = ulonglong = ScalarType(dtypes.uint64)
float16 = half = ScalarType(dtypes.float16)
bfloat16 = ScalarType(dtypes.bfloat16)
float32 = single = ScalarType(dtypes.float32)
float64 = double = ScalarType(dtypes.float64)
complex64 = csingle = ScalarType(dtypes.complex64)
complex128 = cdouble = ScalarType(dtypes.complex128)
