"""Packs a kernel's argument struct from its declaration in a built-in shader, the only one."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from metalcore import _core
from metalcore.runtime.grids import round_up

_NAMES = "bool char uchar short ushort int uint long ulong half float double"
_CODES = dict(zip(_NAMES.split(), "?bBhHiIqQefd", strict=True))
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_INCLUDE = re.compile(r"#include <metalcore/(.*?)>")
_BRACES = re.compile(r"\{[^{}]*\}")
_NO_DATA = re.compile(r"(using|enum|static|typedef)\b|(?!alignas)[\w\s:&*<>]+\(")
_MEMBERS = re.compile(r"(?:\w+::)*(\w+)\s+(.*)", re.DOTALL)
_DECLARATOR = re.compile(r"\s*(\w+)\s*(?:\[(\w+)\])?\s*")


class Packing(NamedTuple):
    """How a type lies in memory."""

    format: str
    """In `struct`'s codes, with all its padding."""
    alignment: int
    fields: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return struct.calcsize(f"={self.format}")


def _statements(source: str, name: str) -> list[str]:
    """What stands between the braces of a struct, without the bodies of its functions."""
    starts = list(re.finditer(rf"\bstruct {name} \{{", source))
    if len(starts) != 1:
        raise ValueError(
            f"expected a scalar, a vector or one struct named {name}, got {len(starts)}"
        )
    rest = source[starts[0].end() :]
    while 0 <= rest.find("{") < rest.index("}"):
        rest = _BRACES.sub(";", rest, count=1)
    return [text for part in rest[: rest.index("}")].split(";") if (text := part.strip())]


def _members(source: str, name: str) -> Iterator[tuple[str, Packing, int]]:
    """The name, the type and the length of each."""
    for statement in _statements(source, name):
        if _NO_DATA.match(statement):
            continue
        members = _MEMBERS.fullmatch(statement)
        for text in members[2].split(",") if members else [""]:
            if not members or not (declared := _DECLARATOR.fullmatch(text)):
                raise ValueError(f"struct {name}: expected plain members, got {statement!r}")
            length = declared[2] or "1"
            if named := re.search(rf"\b{length} = (\d+)u?\s*[;,}}]", source):
                length = named[1]
            yield declared[1], packing_of(source, members[1]), int(length)


def packing_of(source: str, name: str) -> Packing:
    """Of a type of MSL's, or of a struct that `source` declares."""
    scalar, lanes = (name[:-1], int(name[-1])) if name[-1] in "234" else (name, 1)
    if code := _CODES.get(scalar):
        width = struct.calcsize(f"={code}")
        return Packing(code * lanes + "x" * width * (lanes == 3), width * (lanes + (lanes == 3)))
    whole = Packing("", 1)
    for field, member, length in _members(_COMMENT.sub("", source), name):
        gap = round_up(whole.size, member.alignment) - whole.size
        format = whole.format + "x" * gap + member.format * length
        whole = Packing(format, max(whole.alignment, member.alignment), (*whole.fields, field))
    gap = round_up(whole.size, whole.alignment) - whole.size
    return whole._replace(format=whole.format + "x" * gap)


def _with_includes(shader: str) -> str:
    shaders, texts = [shader], []
    for each in shaders:
        texts.append(_core.builtin_source(each))
        shaders += set(_INCLUDE.findall(texts[-1])) - set(shaders)
    return "\n".join(texts)


def _scalars(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [scalar for item in value for scalar in _scalars(item)]
    return [value]


class ShaderStruct:
    """A struct of a built-in shader, such as `ShaderStruct("array/claims.metal", "Table")`.

    Its members are scalars, vectors, other such structs, and arrays of those. The shader is read
    at the first use, with no preprocessing but its includes.
    """

    def __init__(self, shader: str, name: str, **types: str) -> None:
        """`types` says what the shader's own names for types stand for."""
        self.shader, self.name, self.types = shader, name, types

    @cached_property
    def packing(self) -> Packing:
        source = _with_includes(self.shader)
        for alias, meaning in self.types.items():
            source = re.sub(rf"\b{alias}\b", meaning, source)
        return packing_of(source, self.name)

    @cached_property
    def pack(self) -> Callable[..., bytes]:
        """Takes every scalar in order. It is `struct`'s own function, for calls at each launch."""
        return struct.Struct(f"={self.packing.format}").pack

    def __call__(self, **fields: Any) -> bytes:
        """Takes the fields by name. One that holds several scalars is a tuple."""
        names = self.packing.fields
        if fields.keys() != set(names):
            raise TypeError(f"struct {self.name}: expected the fields {names}, got {(*fields,)}")
        return self.pack(*_scalars([fields[name] for name in names]))
