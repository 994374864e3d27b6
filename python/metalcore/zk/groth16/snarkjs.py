"""Reads and writes snarkjs's JSON for Groth16. Each error names the file and the field."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from metalcore.runtime import Device
from metalcore.zk import integers
from metalcore.zk.curve import Curve, curve_named
from metalcore.zk.field import Field
from metalcore.zk.group import Group, Point, PointArray

__all__ = ["Json", "JsonValue", "key_json", "load", "proof_json", "read_points"]

Json = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]
"""A file's path, or its parsed contents."""

_LARGEST_FILE = 2**28
_DEEPEST = 32
_CURVE_NAMES = {"bn254": "bn128", "bls12_381": "bls12381"}
_NESTING = {"[": 1, "{": 1, "]": -1, "}": -1}
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
_NUMBER = re.compile(r"[0-9]{1,400}|0[xX][0-9a-fA-F]{1,400}")


class JsonValue(NamedTuple):
    """A JSON value and where it is."""

    value: Any
    document: str
    path: str = ""

    @property
    def place(self) -> str:
        """The start of a message."""
        return f"groth16: {self.document}{self.path and ', '}{self.path}"

    def refuse(self, expected: str) -> ValueError:
        """The error for a value that is not what was expected."""
        value = self.value
        if isinstance(value, list | tuple):
            got = f"a list of {len(value)}"
        elif isinstance(value, Mapping):
            got = "an object"
        else:
            got = integers.shown(value) if isinstance(value, int) else f"{value!r:.130}"
        return ValueError(f"{self.place}: expected {expected}, got {got}")

    def member(self, name: str) -> JsonValue:
        """A field that must be there."""
        if not isinstance(self.value, Mapping):
            raise self.refuse(f"an object with the field {name!r}")
        if name not in self.value:
            raise ValueError(f"{self.place}: expected the field {name!r}, which is missing")
        return JsonValue(self.value[name], self.document, name)

    def optional(self, name: str) -> JsonValue | None:
        """A field that may be absent."""
        absent = isinstance(self.value, Mapping) and name not in self.value
        return None if absent else self.member(name)

    def items(self, *lengths: int) -> list[JsonValue]:
        """The items of a list, which has one of these lengths if any is given."""
        if not isinstance(self.value, list | tuple) or (lengths and len(self.value) not in lengths):
            raise self.refuse(f"a list of {lengths[0]}" if lengths else "a list")
        return [
            JsonValue(item, self.document, f"{self.path}[{i}]") for i, item in enumerate(self.value)
        ]

    def integer(self) -> int:
        """An integer, perhaps written as a decimal or hexadecimal string."""
        value = self.value
        if isinstance(value, str) and _NUMBER.fullmatch(text := value.strip()):
            return int(text, 16 if "x" in text.lower() else 10)
        if isinstance(value, Integral) and not isinstance(value, bool):
            return int(value)
        raise self.refuse("an integer, or its digits as a string")

    def element(self, field: Field) -> int:
        """An integer below the field's modulus."""
        return integers.below(self.place, self.integer(), field.modulus)

    def point(self, group: Group) -> Point:
        """A point as `[x, y, z]`, where z is 1, or 0 in the `[0, 1, 0]` of infinity."""
        base, nodes = group._base, self.items(3, 2)
        if group.degree == 1:
            zero, one = 0, 1
            x, y, *z = (node.element(base) for node in nodes)
            return self._affine(x, y, z, zero, one)
        x2, y2, *z2 = (tuple(part.element(base) for part in node.items(2)) for node in nodes)
        return self._affine(x2, y2, z2, (0, 0), (1, 0))

    def _affine(
        self, x: object, y: object, z: Sequence[object], zero: object, one: object
    ) -> Point:
        if [x, y, *z] == [zero, one, zero]:
            return None
        if z and z[0] != one:
            raise self.items()[2].refuse("1, the z of an affine point")
        return x, y

    def check_header(self, curve: Curve) -> None:
        """Refuses a key or proof that says it is for another protocol or curve."""
        if (protocol := self.optional("protocol")) and protocol.value != "groth16":
            raise protocol.refuse("'groth16'")
        if (name := self.optional("curve")) and curve_named(name.value, name.place) is not curve:
            raise name.refuse(f"the key's curve, {curve.name}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two values counts, and a verifier must not."""
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"the field {name!r:.80} appears twice")
        members[name] = value
    return members


def _parse(data: bytes) -> Any:
    text = data.decode(json.detect_encoding(data))
    # Importing py_ecc raises the recursion limit so far that deep nesting crashes the parser.
    steps = (_NESTING.get(token[0], 0) for token in _STRING_OR_BRACKET.finditer(text))
    if any(depth > _DEEPEST for depth in itertools.accumulate(steps)):
        raise ValueError(f"it nests more than {_DEEPEST} deep")
    return json.loads(text, object_pairs_hook=_without_repeats)


def load(role: str, source: Json) -> JsonValue:
    """The root of a file, or of a parsed value. `role` names it in errors."""
    if not isinstance(source, str | os.PathLike):
        return JsonValue(source, role)
    if isinstance(source, str) and source.lstrip()[:1] in ("{", "[") and not os.path.exists(source):
        raise ValueError(f"groth16: {role}: expected a path or parsed JSON, got JSON text")
    document = f"{role} '{os.fspath(source)}'"
    with Path(source).open("rb") as file:
        data = file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise ValueError(f"groth16: {document}: expected at most 256 MiB of JSON, got more")
    try:
        return JsonValue(_parse(data), document)
    except ValueError as error:
        raise ValueError(f"groth16: {document}: not valid JSON: {error}") from None


def read_points(nodes: Sequence[JsonValue], group: Group, device: Device) -> PointArray:
    """An array of checked points."""
    points = [node.point(group) for node in nodes]
    try:
        return group(points, device)
    except integers.InvalidElement as error:
        problem = error.problem.removesuffix(". Infinity is None.")
        raise ValueError(f"{nodes[error.index].place}: {problem}") from None


def _written(points: PointArray) -> list[list[Any]]:
    def digits(value: Any) -> Any:
        return str(value) if isinstance(value, int) else [*map(digits, value)]

    zero, one = (0, 1) if points.kind.degree == 1 else ((0, 0), (1, 0))
    return [digits((*point, one) if point else (zero, one, zero)) for point in points]


def proof_json(curve: Curve, a: PointArray, b: PointArray, c: PointArray) -> dict[str, Any]:
    """A proof, from its three points."""
    (pi_a, pi_c), (pi_b,) = _written(a.concatenate(c)), _written(b)
    header = {"protocol": "groth16", "curve": _CURVE_NAMES[curve.name]}
    return {"pi_a": pi_a, "pi_b": pi_b, "pi_c": pi_c} | header


def key_json(curve: Curve, points: Mapping[str, PointArray], inputs: PointArray) -> dict[str, Any]:
    """A verifying key, from IC and the points alpha1, beta2, gamma2 and delta2."""
    names = ("alpha1", "beta2", "gamma2", "delta2")
    named = {f"vk_{name[:-1]}_{name[-1]}": _written(points[name])[0] for name in names}
    return {"curve": _CURVE_NAMES[curve.name], **named, "IC": _written(inputs)}
