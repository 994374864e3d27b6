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

    def __call__(self, value: Any = 0, /) -> Any:
        """NumPy's scalar of a number, which costs no work on a device; else an array."""
        if not isinstance(value, Array) and not np.ndim(value):
            return self.dtype.type(value)
        return as_scalar(asarray(value, self.dtype))

    def __eq__(self, other: object) -> Any:
        return self.dtype == other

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


bool = ScalarType(dtypes.bool)
int8 = ScalarType(dtypes.int8)
int16 = ScalarType(dtypes.int16)
int32 = ScalarType(dtypes.int32)
int64 = ScalarType(dtypes.int64)
uint8 = ScalarType(dtypes.uint8)
uint16 = ScalarType(dtypes.uint16)
uint32 = ScalarType(dtypes.uint32)
uint64 = ScalarType(dtypes.uint64)
float16 = ScalarType(dtypes.float16)
bfloat16 = ScalarType(dtypes.bfloat16)
float32 = ScalarType(dtypes.float32)
float64 = ScalarType(dtypes.float64)
complex64 = ScalarType(dtypes.complex64)
complex128 = ScalarType(dtypes.complex128)
