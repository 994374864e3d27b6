"""Writes a form as the MSL struct that the templates in `<metalcore/array/>` call for each value."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from metalcore.array import dtypes
from metalcore.array.dtypes import DType, kind_of
from metalcore.array.forms import Form

WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "uint4"}
"""The types in which elements of each width are moved."""

_SHORT = (dtypes.float16, dtypes.bfloat16)


class Variant(NamedTuple):
    """All that decides a kernel's source. Shapes, strides and values are its arguments."""

    form: Form
    slots: tuple[int, ...]
    """For each leaf, the number of its constant, or of its operand from 1."""
    gpu: bool
    index_type: str
    capacity: int
    steps: tuple[int, ...] | None
    """Each operand's stride along the inner loop, where all are 0 or 1 and a CPU gains by it."""
    held: int
    """The elements that a thread has in hand at once."""
    fold: str | None = None
    result: DType | None = None
    """Of the fold."""
    staged: bool = False
    """Whether short rows are reduced by way of threadgroup memory."""


def _value_type(dtype: DType) -> str:
    return "float" if dtype in _SHORT else dtypes.MSL_TYPES[dtype]


def _memory_type(dtype: DType) -> str:
    return {dtypes.bool: "uchar", dtypes.bfloat16: "ushort"}.get(dtype, dtypes.MSL_TYPES[dtype])


def _loaded(dtype: DType, text: str) -> str:
    if dtype in _SHORT:
        return f"ops::from_{dtype.name}({text})"
    return f"{text} != 0" if dtype is dtypes.bool else text


def _stored(dtype: DType, text: str) -> str:
    return f"ops::to_{dtype.name}({text})" if dtype in _SHORT else text


def _rounded(dtype: DType, text: str) -> str:
    return _loaded(dtype, _stored(dtype, text)) if dtype in _SHORT else text


def _converted(source: DType, target: DType, text: str) -> str:
    name = _value_type(target)
    if target is dtypes.bool:
        return f"{text} != {_value_type(source)}(0)"
    if target.kind == "c":
        part, half = dtypes.real_part(source), dtypes.real_part(target)
        real, imaginary = (f"{text}.re", f"{text}.im") if source.kind == "c" else (text, "0")
        return f"{name}({_converted(part, half, real)}, {_value_type(half)}({imaginary}))"
    if source.kind == "c":
        return _converted(dtypes.real_part(source), target, f"{text}.re")
    if source is dtypes.float64 and target is dtypes.float16:
        return _rounded(target, f"ops::round_to_odd({text})")
    if kind_of(source) == "f" and target.kind in "iu" and target.itemsize < 8:
        # By way of a wider signed integer, negative values wrap as they do in NumPy.
        text = f"{'long' if target is dtypes.uint32 else 'int'}({text})"
    return _rounded(target, f"{name}({text})")


class _Body:
    """The statements that compute a form. Equal subexpressions are computed once."""

    def __init__(self, variant: Variant, word: str | None) -> None:
        self.steps = variant.steps
        self.word = word
        self.statements: dict[tuple[str, str], str] = {}
        self.buffers: dict[int, str] = {}
        self.constants: dict[int, str] = {}
        self.result = self._visit(variant.form, iter(variant.slots))

    def _place(self, slot: int) -> str:
        step = f" + i * line.step[{slot}]" if self.steps is None else " + i" * self.steps[slot]
        return f"line.base[{slot}]{step}"

    def _visit(self, form: Form, slots: Iterator[int]) -> str:
        dtype = form.dtype
        arguments = [self._visit(child, slots) for child in form.children]
        if form.name == "sliced":
            return arguments[0]
        if form.name == "constant":
            slot = next(slots)
            self.constants[slot] = self.word or _value_type(dtype)
            return f"constants.c{slot}"
        if form.name == "position":
            text = self._place(next(slots))
        elif form.name == "load":
            slot = next(slots)
            self.buffers[slot] = self.word or _memory_type(dtype)
            text = f"x{slot}[{self._place(slot)}]"
            text = text if self.word else _loaded(dtype, text)
        elif form.name == "cast":
            text = _converted(form.children[0].dtype, dtype, arguments[0])
        else:
            text = _rounded(dtype, f"{form.name}({', '.join(arguments)})")
        key = self.word or _value_type(dtype), text
        return self.statements.setdefault(key, f"v{len(self.statements)}")


class Declarations(NamedTuple):
    """Of `Geometry` and `Expression`, and of `Fold` and `Constants` where they are needed.

    An `Expression` is made from a pointer for each load, and then the constants.
    """

    lines: list[str]
    out: str
    loads: list[str]
    """The types in memory, like `out`."""
    constants: bool


def declarations(variant: Variant) -> Declarations:
    form, fold = variant.form, variant.fold
    moves = not fold and (
        form.name == "load" or (form.name == "constant" and form.dtype not in _SHORT)
    )
    word = WORDS[form.dtype.itemsize] if moves else None
    body = _Body(variant, word)
    result = form.dtype if variant.result is None else variant.result
    out = word or _memory_type(result)
    loads = sorted(body.buffers.items())
    slots = [
        s for s, leaf in zip(variant.slots, form.leaves, strict=True) if leaf.name != "constant"
    ]
    operands = 1 + max(slots, default=1 if fold else 0)

    lines = [f"using Geometry = Axes<{variant.index_type}, {operands}, {variant.capacity}>;"]
    if fold:
        lines.append(f"using Fold = fold::{fold}<{_value_type(form.dtype)}>;")
    members = [(f"const device {kind}*", f"x{slot}") for slot, kind in loads]
    if body.constants:
        fields = (f"  {kind} c{slot};" for slot, kind in sorted(body.constants.items()))
        lines += ["struct Constants {", *fields, "};"]
        members.append(("Constants", "constants"))
    returned, value = (
        (_value_type(form.dtype), body.result) if fold else (out, f"stored({body.result})")
    )
    lines += [
        "struct Expression {",
        *(f"  {kind} {name};" for kind, name in members),
        f"  static {out} stored({word or _value_type(result)} value) {{",
        f"    return {'value' if word else _stored(result, 'value')};",
        "  }",
        f"  {returned} operator()(thread const Line<Geometry>& line, {variant.index_type} i) const {{",
        *(f"    const {kind} {name} = {text};" for (kind, text), name in body.statements.items()),
        f"    return {value};",
        "  }",
        "};",
    ]
    return Declarations(lines, out, [kind for _, kind in loads], bool(body.constants))
