"""The Library template: elementwise work that a hand-written kernel does to its sums as it stores
them. The shader's side is gemm/results.h."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from metalcore.compiler import scalars
from metalcore.compiler.lowering import Lowering, Unfit
from metalcore.compiler.nodes import Node
from metalcore.compiler.target import Target
from metalcore.compiler.values import Index, Value, operands
from metalcore.graph.layout import dense

_MOST_COST = 200
"""An engine has many copies of its epilogue, and few registers to spare."""
_MOST_BUFFERS = 12
_LONGEST_RUN = 16
_TYPES = {"float", "half", "ushort", "uchar", "bool"}
_PRODUCTS = {"multiply", "square", "pow"}
_HEADERS = {"math.h": "math::", "array/powers.h": "fixed_power", "array/operations.h": "ops::"}


class Epilogue(NamedTuple):
    text: str
    """MSL, to go before the library's shader."""
    outputs: list[Node]
    sources: list[Node]
    """Their buffers follow those of the outputs."""
    arguments: bytes
    numbers: list[tuple[Node, int]]
    """With their places in `arguments`."""


def epilogue_for(
    target: Target, sums: Node, axis: int, outputs: Sequence[Node], loaded: Callable[[Node], bool]
) -> Epilogue | None:
    """`None` unless each element of the outputs needs only the sum in its place, and of other
    arrays the element in that place, or at its coordinate along `axis`, or a fixed one."""
    if any(node.size != sums.size for node in outputs):
        return None
    lowering = Lowering(target, loaded)
    shape = outputs[0].shape
    at = tuple(map(lowering.variable, shape))
    place = lowering.flat(at, dense(shape).strides)
    line = lowering.divmod(place, math.prod(sums.shape[axis + 1 :]))[0]
    column = lowering.divmod(line, sums.shape[axis])[1]
    try:
        stored = []
        for node in outputs:
            own = at if node.shape == shape else lowering.unflat(place, node.shape)
            stored.append(scalars.to_memory(lowering, lowering.element(node, own), node.dtype))
        writer = _Writer(sums, place, column)
        for value in _needed(stored):
            writer.compute(value)
        return writer.epilogue(outputs, stored)
    except Unfit:
        return None


def _needed(roots: Sequence[Value]) -> list[Value]:
    found, stack = set(roots), list(roots)
    while stack:
        value = stack.pop()
        if value.kind != "load":
            more = set(operands(value.args)) - found
            found |= more
            stack += more
    if sum(value.cost for value in found) > _MOST_COST:
        raise Unfit
    return sorted(found, key=lambda value: value.number)


class _Writer:
    def __init__(self, sums: Node, place: Index, column: Index) -> None:
        self.sums, self.place, self.column = sums, place, column
        self.names: dict[Value, str] = {}
        self.loads: list[Value] = []
        self.offsets: list[int] = []
        self.numbers: list[Node] = []
        self.before: list[str] = []
        self.inside: list[str] = []

    def compute(self, value: Value) -> None:
        if value.type not in _TYPES:
            raise Unfit
        if value.kind == "load":
            text = self._sum(value) if value.detail[0] is self.sums else self._load(value)
        elif value.kind == "number" and value.type == "float":
            text = f"p.n{len(self.numbers)}"
            self.numbers.append(value.detail)
        elif value.text and all(isinstance(arg, Value) for arg in value.args):
            text = value.text.format(*(self.names[arg] for arg in operands(value.args)))
            if value.kind == "apply" and value.detail in _PRODUCTS and value.type == "float":
                # The shader may contract a product with the next sum. This one changes no value.
                text += " + p.negative_zero"
        else:
            raise Unfit
        self.names[value] = f"v{len(self.names)}"
        self.inside.append(f"const {value.type} {self.names[value]} = {text};")

    def _sum(self, value: Value) -> str:
        dtype = self.sums.dtype
        if value.args[0] != self.place or value.detail[1] is not dtype:
            raise Unfit
        return "sums[i]" if value.type == "float" else f"ops::to_{dtype.name}(sums[i])"

    def _load(self, value: Value) -> str:
        index, number = value.args[0], len(self.loads)
        assert isinstance(index, Index)
        self.loads.append(value)
        start = f"operand{number}"
        if index.constant:
            start += f" + p.s{len(self.offsets)}"
            self.offsets.append(index.constant)
        if not index.terms:
            self.before.append(f"const {value.type} x{number} = *({start});")
            return f"x{number}"
        step = {self.column.terms: "column", self.place.terms: "place"}.get(index.terms)
        if step is None or index.constant % _LONGEST_RUN:
            raise Unfit
        width = "Columns" if step == "column" else "Width"
        run = f"gemm::Run<{value.type}, {width}>"
        self.before.append(f"const {run} x{number} = {run}::load({start} + {step});")
        return f"x{number}.get({width} > 1 ? i : 0)"

    def epilogue(self, outputs: Sequence[Node], stored: Sequence[Value]) -> Epilogue:
        kinds = [scalars.memory_type(node.dtype) for node in outputs]
        pointers = [f"device {kind}* result{n}" for n, kind in enumerate(kinds)]
        pointers += [f"device const {v.type}* operand{n}" for n, v in enumerate(self.loads)]
        if len(pointers) > _MOST_BUFFERS:
            raise Unfit
        fields = [f"long s{n};" for n in range(len(self.offsets))] + ["float negative_zero;"]
        fields += [f"float n{n};" for n in range(len(self.numbers))]
        arguments = struct.pack(f"{len(self.offsets)}qf", *self.offsets, -0.0)
        numbers = [(node, len(arguments) + 4 * n) for n, node in enumerate(self.numbers)]
        arguments += bytes(4 * len(numbers))
        arguments += bytes(-len(arguments) % 8 if self.offsets else 0)

        sets = [f"y{n}.set(i, {self.names[value]});" for n, value in enumerate(stored)]
        store = [
            *self.before,
            *(f"gemm::Run<{kind}, Width> y{n};" for n, kind in enumerate(kinds)),
            "ACROSS_RUN",
            *_block("for (uint i = 0; i < Width; ++i)", [*self.inside, *sets]),
            *(f"y{n}.store(result{n} + place);" for n in range(len(kinds))),
        ]
        head = "void store(long place, uint column, const thread float* sums) const thread"
        members = [*(f"{each};" for each in pointers), "EpilogueNumbers p;"]
        members += ["template <uint Width, uint Columns = Width>", *_block(head, store)]
        names = ", ".join(each.split()[-1] for each in pointers)
        code = "\n".join(self.inside)
        lines = [
            *(f"#include <metalcore/{name}>" for name, mark in _HEADERS.items() if mark in code),
            "#include <metalcore/gemm/run.h>",
            "namespace metalcore {",
            "namespace array {",
            *_block("struct EpilogueNumbers", fields, "};"),
            *_block("struct Epilogue", members, "};"),
            "}",
            "}",
            "#define EPILOGUE_PARAMETERS \\",
            f"  {', '.join(pointers)}, constant metalcore::array::EpilogueNumbers& numbers",
            f"#define EPILOGUE {{{names}, numbers}}",
            "",
        ]
        sources = [value.detail[0] for value in self.loads]
        return Epilogue("\n".join(lines), list(outputs), sources, arguments, numbers)


def _block(head: str, lines: Sequence[str], end: str = "}") -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in lines), end]
