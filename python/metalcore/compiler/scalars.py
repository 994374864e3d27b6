"""How each dtype is held in a kernel and in memory, and how it becomes another."""

from __future__ import annotations

from metalcore.compiler.nodes import widened
from metalcore.compiler.values import Value, Values
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType, kind_of


def value_type(dtype: DType) -> str:
    return dtypes.MSL_TYPES[widened(dtype)]


def memory_type(dtype: DType) -> str:
    if dtype is dtypes.bool or dtype is dtypes.bfloat16:
        return "uchar" if dtype is dtypes.bool else "ushort"
    return dtypes.MSL_TYPES[dtype]


def from_memory(values: Values, value: Value, dtype: DType) -> Value:
    if dtype is dtypes.bool:
        return values.make("widened", "bool", "{} != 0", value, detail=dtype)
    if widened(dtype) is dtype:
        return value
    return values.make("widened", "float", f"ops::from_{dtype.name}({{}})", value, detail=dtype)


def to_memory(values: Values, value: Value, dtype: DType) -> Value:
    if widened(dtype) is dtype:
        return value
    if value.kind == "widened" and value.detail is dtype:
        assert isinstance(value.args[0], Value)
        return value.args[0]
    return values.make("plain", memory_type(dtype), f"ops::to_{dtype.name}({{}})", value, cost=2)


def rounded(values: Values, value: Value, dtype: DType) -> Value:
    """A 16-bit float is held in a float, and rounded after each operation."""
    if widened(dtype) is dtype:
        return value
    return from_memory(values, to_memory(values, value, dtype), dtype)


def converted(values: Values, value: Value, source: DType, target: DType) -> Value:
    if source is target or widened(source) is target:
        return value
    name = value_type(target)
    if source is dtypes.bool:
        text = f"ops::where({{0}}, {name}(1), {name}(0))"
    elif value.kind == "iota" and value.detail < 1 << 31 and kind_of(target) == "f":
        text = _cast(dtypes.int32, target, "int({0})")
    else:
        text = _cast(source, target, "{0}")
    made = values.make("plain", name, text, value)
    return rounded(values, made, target)


def _cast(source: DType, target: DType, text: str) -> str:
    name = value_type(target)
    if target is dtypes.bool:
        return f"{text} != {value_type(source)}(0)"
    if target.kind == "c":
        part, half = dtypes.real_part(source), dtypes.real_part(target)
        real, imaginary = (f"{text}.re", f"{text}.im") if source.kind == "c" else (text, "0")
        return f"{name}({_cast(part, half, real)}, {value_type(half)}({imaginary}))"
    if source.kind == "c":
        return _cast(dtypes.real_part(source), target, f"{text}.re")
    if source is dtypes.float64 and target is dtypes.float16:
        return f"ops::round_to_odd({text})"
    if kind_of(source) == "f" and target.kind in "iu" and target.itemsize < 8:
        # By way of a wider signed integer, negative values wrap as they do in NumPy.
        text = f"{'long' if target is dtypes.uint32 else 'int'}({text})"
    return f"{name}({text})"
