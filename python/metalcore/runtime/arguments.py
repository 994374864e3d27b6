"""Turns what users pass to a kernel into what the core takes: buffers, numbers, bytes, tuples."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from metalcore import _core
from metalcore.runtime.buffer import Buffer
from metalcore.runtime.texture import Access, Sampler, Texture, TextureType


class Parameter(NamedTuple):
    """A parameter of a kernel that is no built-in input, or a field of an argument buffer."""

    name: str
    type: str
    """As declared, such as `device const float*`."""
    space: Literal["device", "constant", "threadgroup", "texture", "sampler", "value"]
    index: int  # type: ignore[assignment]
    reference: bool
    writable: bool
    """Whether the kernel may write it, or anything that its fields name."""
    scalar: str
    """NumPy's name for the scalars in it; `struct`; or `untyped` for `void`."""
    lanes: int
    """Scalars in one element: 3 for `float3`."""
    size: int
    """Bytes in one element: 16 for `float3`."""
    alignment: int
    texture_type: TextureType | None = None
    access: Access | None = None
    """Of a texture."""
    length: int = 0
    """Of an array of textures, samplers, pointers or structs."""
    fields: tuple[Parameter, ...] = ()
    """Of an argument buffer, or of a struct in one."""


def reflect(parameters: Sequence[_core.ParameterHandle]) -> tuple[Parameter, ...]:
    def one(p: _core.ParameterHandle) -> Parameter:
        fields = reflect(p.fields)
        values = {name: getattr(p, name) for name in Parameter._fields}
        values |= {"fields": fields, "writable": p.writable or any(f.writable for f in fields)}
        if p.space != "texture":
            values |= {"texture_type": None, "access": None}
        return Parameter(**values)

    return tuple(map(one, parameters))


def site(kernel: str, parameter: Parameter) -> str:
    """The start of a message about one argument."""
    table = "buffer" if parameter.space in ("device", "constant") else parameter.space
    return f"kernel '{kernel}', argument '{parameter.name}' ({table} {parameter.index})"


def in_order(
    kernel: str,
    parameters: Sequence[Parameter],
    args: Sequence[object],
    named: Mapping[str, object],
) -> list[object]:
    """One value per parameter, from values given by position and by name."""
    names = [parameter.name for parameter in parameters]
    expected = f"kernel '{kernel}': expected {len(names)} arguments ({', '.join(map(repr, names))})"
    if len(args) > len(names):
        raise TypeError(f"{expected}, got {len(args)}")
    rest = names[len(args) :]
    for name in named:
        if name not in rest:
            problem = f"two values for {name!r}" if name in names else f"the unknown name {name!r}"
            raise TypeError(f"{expected}, got {problem}")
    if missing := [name for name in rest if name not in named]:
        raise TypeError(f"{expected}, got no value for {', '.join(map(repr, missing))}")
    return [*args, *(named[name] for name in rest)]


def _numbers(context: str, value: object, floating: bool) -> list[int | float]:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, tuple | list):
        return [number for item in value for number in _numbers(context, item, floating)]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, int):
        if -(2**63) <= value < 2**64:
            return [value]
        if floating and value.bit_length() <= 1000:
            return [float(value)]
        raise ValueError(
            f"{context}: expected a value that fits, got one of {value.bit_length()} bits"
        )
    if isinstance(value, numbers.Real):
        return [float(value)]
    raise TypeError(
        f"{context}: expected a buffer, an array, a number, a tuple of numbers or bytes, "
        f"got {type(value).__name__}"
    )


def inline(context: str, value: object, floating: bool = False) -> object:
    """The core's form of a value that is passed in the command itself."""
    if isinstance(value, bytes | bytearray | memoryview | ctypes.Structure | ctypes.Array):
        return bytes(value)
    if isinstance(value, np.void):
        return value.tobytes()
    flat = _numbers(context, value, floating)
    return flat[0] if len(flat) == 1 else tuple(flat)


def plain(context: str, parameter: Parameter, value: object) -> object:
    """The core's form of anything but another library's array, or a struct with fields.

    Our own arrays take part through `__metalcore_buffer__(context, writable)`, which returns a
    Buffer over their memory, and `__metalcore_queued__()`, which follows the call.
    """
    if isinstance(value, Buffer | Texture | Sampler | None) or value is _core.STATUS:
        return value
    if parameter.space in ("texture", "sampler"):
        maker = "device.texture" if parameter.space == "texture" else "metalcore.Sampler"
        raise TypeError(
            f"{context}: expected a {parameter.space} for '{parameter.type}', got "
            f"{type(value).__name__}. Make one with {maker}."
        )
    if lend := getattr(value, "__metalcore_buffer__", None):
        return lend(context, parameter.writable)
    return inline(context, value, "float" in parameter.scalar)


Convert = Callable[[str, Parameter, object], object]


def _struct(context: str, parameter: Parameter, value: object, convert: Convert) -> object:
    names = [field.name for field in parameter.fields]
    expected = (
        f"{context}: expected the fields of '{parameter.type}' ({', '.join(map(repr, names))})"
    )
    if isinstance(value, Mapping):
        if unknown := [name for name in value if name not in names]:
            raise TypeError(f"{expected}, got the unknown name {unknown[0]!r}")
        if missing := [name for name in names if name not in value]:
            raise TypeError(f"{expected}, got no value for {', '.join(map(repr, missing))}")
        value = tuple(value[name] for name in names)
    if not isinstance(value, tuple):
        raise TypeError(f"{expected} as a dict or a tuple, got {type(value).__name__}")
    if len(value) != len(names):
        raise TypeError(f"{expected}, got {len(value)} values")
    return _core.Members(
        tuple(
            structured(f"{context}, field '{field.name}'", field, item, convert)
            for field, item in zip(parameter.fields, value, strict=True)
        )
    )


def structured(context: str, parameter: Parameter, value: object, convert: Convert) -> object:
    """The core's form of any argument. `convert` gives that of each part that has no parts."""
    is_value = parameter.space == "value"
    if is_value and isinstance(value, bytes | np.void | ctypes.Structure | ctypes.Array):
        return inline(context, value)
    if parameter.length:
        if not isinstance(value, list | tuple):
            raise TypeError(
                f"{context}: expected a list of {parameter.length}, got {type(value).__name__}"
            )
        element = parameter._replace(length=0)
        return _core.Members(tuple(structured(context, element, item, convert) for item in value))
    if not parameter.fields or value is None:
        return convert(context, parameter, value)
    if parameter.reference or is_value:
        return _struct(context, parameter, value, convert)
    items = value if isinstance(value, list) else [value]
    return _core.Members(tuple(_struct(context, parameter, item, convert) for item in items))
