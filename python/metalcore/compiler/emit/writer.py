"""The text of a kernel: its statements, its buffers and its struct of arguments."""

from __future__ import annotations

import math
import re
import struct
from collections import ChainMap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from metalcore.compiler import scalars
from metalcore.compiler.bodies import Axis, Body, Store
from metalcore.compiler.costs import bytes_moved, work_of
from metalcore.compiler.nodes import Node, widened
from metalcore.compiler.values import INDEX, Argument, Index, Value, operands

Size3 = tuple[int, int, int]
FOLDS = ("total", "scan")
_SHORT_STEP = 16
TURNS_FROM = 16 << 20
DIVISIBLE_FROM = 1 << 34
"""With this much work, a kernel may have to run in pieces."""
_MOST_INLINED = 32
_MOST_EARLY_LOADS = 16
_BACKWARD = "backward"
_HEADERS = {
    "float64.h": "::f64",
    "complex.h": "::complex",
    "math.h": "math::",
    "array/operations.h": "ops::",
    "array/powers.h": "fixed_power",
    "array/special.h": "special::",
    "array/places.h": "checked_place",
    "array/folds.h": "fold::",
    "array/blocks.h": "block_",
    "array/teams.h": "team_",
    "array/walks.h": "Walk",
}


class Form(NamedTuple):
    """How a GPU's threads share a kernel's points, which changes no bit of what it computes."""

    threads: int = 256
    """In a threadgroup, where the template is free to choose."""
    holding: float = 1
    """Scales the points that a thread has in hand at once."""
    crosswise: bool = False
    """Whether they lie along another axis than the likeliest."""

    def held(self, usual: int) -> int:
        return max(int(usual * self.holding), 1)


FORMS = Form(), Form(holding=2), Form(holding=0.5), Form(128), Form(512), Form(crosswise=True)


class Launch(NamedTuple):
    template: str
    groups: Size3
    threadgroup: Size3


class KernelSource(NamedTuple):
    name: str
    text: str
    buffers: list[Node]
    arguments: bytes
    numbers: list[tuple[Node, int]]
    """With their places in `arguments`."""
    turn: int
    """The place in `arguments` of the flag for running from the end, or -1."""
    checks: bool
    """Whether it takes a status word."""
    launch: Launch
    work: float
    generic: bool
    """Whether it takes sizes as arguments."""


def cone(roots: Iterable[Argument], known: Container[Any] = ()) -> list[Value]:
    """What the roots are computed from, in order. It ends at folds and at what is known."""
    found: set[Value] = set()
    stack = list(operands(roots))
    while stack:
        value = stack.pop()
        if value not in found and value not in known:
            found.add(value)
            if value.kind not in FOLDS:
                stack += operands(value.args)
    return sorted(found, key=lambda value: value.number)


def parts_of(stores: Iterable[Store]) -> list[Argument]:
    return [part for store in stores for part in store[1:] if part is not None]


class Writer:
    def __init__(
        self, body: Body, in_place: Mapping[Node, Node], sized: bool, form: Form = FORMS[0]
    ) -> None:
        self.form = form
        self.body = body
        self.sized = sized
        self.overwrites_input = any(old in body.sources for old in in_place.values())
        self.lines: list[str] = []
        self.names: ChainMap[object, str] = ChainMap()
        """The text for each value, and for each sum of terms, that is in scope."""
        self.narrowed: tuple[Value, int, int] | None = None
        """A variable that is known to keep to a range here."""
        self._depth = 1
        self._count = 0
        self._sizes: dict[object, tuple[str, int]] = {}
        self._merged = set(body.variables) - {axis.variable for axis in body.axes}

        self._pointers: dict[object, str] = {}
        self._buffers: list[tuple[Node, str]] = []
        for number, node in enumerate(body.outputs):
            name = self._pointers[node] = f"y{number}"
            self._buffers.append((node, f"device {scalars.memory_type(node.dtype)}* {name}"))
            if node in in_place:
                self._pointers[in_place[node], node.dtype] = name
        for number, (node, dtype) in enumerate(body.loads):
            if (node, dtype) not in self._pointers:
                name = self._pointers[node, dtype] = f"x{number}"
                self._buffers.append((node, f"const device {scalars.memory_type(dtype)}* {name}"))
        numbers = [value for value in body.values if value.kind == "number"]
        self._numbers = sorted(numbers, key=lambda value: -widened(value.detail.dtype).itemsize)
        for number, value in enumerate(self._numbers):
            self.names[value] = f"p.n{number}"

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text)

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def let(self, type: str, text: str, prefix: str = "v") -> str:
        name = self.fresh(prefix)
        # GCC 12 keeps a constant struct whole, and then cannot vectorise its loop.
        whole = not self.body.target.gpu and (type == "half" or "complex" in type)
        self.line(f"{'' if whole else 'const '}{type} {name} = {text};")
        return name

    @contextmanager
    def block(self, head: str, pragma: str = "") -> Iterator[None]:
        if pragma:
            self.lines.append(f"#pragma {pragma}")
        self.line(f"{head} {{".lstrip())
        self._depth += 1
        self.names = self.names.new_child()
        yield
        self.names = self.names.parents
        self._depth -= 1
        self.line("}")

    def size(self, number: int, key: object) -> str:
        """A size, which is one argument for each `key`."""
        if self.sized:
            return f"{number}l" if abs(number) >= 1 << 31 else str(number)
        return self._sizes.setdefault((key, number), (f"p.s{len(self._sizes)}", number))[0]

    def extent(self, axis: Axis) -> str:
        return self.size(axis.extent, axis.variable)

    def bind(self, axes: Sequence[Axis], place: str) -> None:
        """Names the variables of these axes, from one number that counts through them all."""
        for axis in axes[:-1]:
            extent = self.extent(axis)
            quotient = self.let(INDEX, f"Index(Unsigned({place}) / Unsigned({extent}))", "i")
            self.names[axis.variable] = self.let(INDEX, f"{place} - {quotient} * {extent}", "i")
            place = quotient
        if axes:
            self.names[axes[-1].variable] = self.let(INDEX, place, "i")

    def range_of(self, index: Index) -> tuple[int, int]:
        low, high = index.range()
        if self.narrowed and (factor := index.factor(self.narrowed[0])):
            variable, first, last = self.narrowed
            moves = factor * first, factor * (last - variable.high)
            low, high = low + max(moves), high + min(moves)
        return low, high

    def settled(self, index: Index) -> Index:
        """Without the wraps and clamps that do nothing while a variable is narrowed."""
        if not self.narrowed or not index.varies & self.narrowed[0].varies:
            return index
        constant, factors = index.constant, dict[Value, int]()
        for atom, factor in index.terms:
            known = self.outcome(atom) if atom.kind not in ("variable", "given", "shift") else None
            own = known if isinstance(known, Index) else Index(0, ((atom, 1),))
            constant += factor * own.constant
            for each, times in own.terms:
                factors[each] = factors.get(each, 0) + factor * times
        terms = sorted((term for term in factors.items() if term[1]), key=lambda t: t[0].number)
        return Index(constant, tuple(terms))

    def threshold(self, value: Value) -> tuple[Index, int]:
        """For an index or a comparison: its operand, and the first value above the lowest at which
        it behaves in another way."""
        operand, *sizes = value.args
        assert isinstance(operand, Index)
        operand, size = self.settled(operand), sizes[0] if sizes else 0
        assert isinstance(size, int)
        if value.kind in ("quotient", "remainder"):
            return operand, (self.range_of(operand)[0] // size + 1) * size
        return operand, size + (value.kind == "at_most")

    def outcome(self, value: Value) -> Index | bool | None:
        """What an index or a comparison comes to, if the narrowed range decides that."""
        operand, threshold = self.threshold(value)
        low, high = self.range_of(operand)
        if low < threshold <= high:
            return None
        under = high < threshold
        sizes = [size for size in value.args if isinstance(size, int)]
        match value.kind:
            case "quotient":
                return Index(low // sizes[0])
            case "remainder":
                return operand.plus(-(low // sizes[0]) * sizes[0])
            case "at_least":
                return Index(0) if under else operand
            case "at_most":
                return operand if under else Index(sizes[0])
            case "mirrored":
                flipped = tuple((atom, -factor) for atom, factor in operand.terms)
                return Index(sizes[1] - operand.constant, flipped) if under else operand
        return under

    def index(self, index: Index, site: object = None) -> str:
        """With a `site`, a small kernel takes the constant as an argument even if it is 0. So does
        a walk down a column, which a loop would otherwise compile again for the next."""
        index = self.settled(index)
        terms = tuple(term for term in index.terms if term[0] not in self._merged)
        parts = []
        if len(terms) == 1 and terms[0][1] == 1:
            parts.append(self.value(terms[0][0]))
        elif terms:
            if terms not in self.names:
                products = " + ".join(self._product(*term) for term in terms)
                self.names[terms] = self.let(INDEX, products, "t")
            parts.append(self.names[terms])
        column = all(abs(factor) > _SHORT_STEP for _, factor in index.terms)
        if site and (self.body.small or column) and not self.sized:
            parts.append(self.size(index.constant, site))
        elif index.constant and abs(index.constant) <= _SHORT_STEP and not self.body.small:
            parts.append(str(index.constant))
        elif index.constant:
            parts.append(self.size(index.constant, site or index))
        return " + ".join(parts) or "0"

    def _product(self, atom: Value, factor: int) -> str:
        if factor == 1:
            return self.value(atom)
        short = abs(factor) <= _SHORT_STEP and not self.body.small
        return f"{self.value(atom)} * {factor if short else self.size(factor, atom)}"

    def value(self, value: Value) -> str:
        if value not in self.names:
            self.compute([value])
        return self.names[value]

    def compute(self, roots: Iterable[Argument], unless_varying: int = 0) -> None:
        values = cone(roots, self.names)
        loads = [value for value in values if value.kind == "load"]
        if self.body.target.gpu and len(loads) <= _MOST_EARLY_LOADS:
            # No compiler moves a load above the branches of an operation, so each would wait alone.
            values = [*cone(loads, self.names), *values]
        for value in values:
            skipped = value.varies & unless_varying or value in self._merged
            if not skipped and value not in self.names:
                self.names[value] = self.let(value.type, self._expression(value))

    def _expression(self, value: Value) -> str:
        kind, args = value.kind, value.args
        if kind == "load":
            assert isinstance(args[0], Index)
            return f"{self._pointers[value.detail]}[{self.index(args[0], value)}]"
        if kind in ("given", "shift"):
            return f"Index({self.names[args[0]]})"
        if value.text:
            return value.text.format(*(self._argument(value, n) for n in range(len(args))))
        known = self.outcome(value) if self.narrowed else None
        if known is not None:
            return self.index(known) if isinstance(known, Index) else str(known).lower()
        operand, *sizes = (self._argument(value, n) for n in range(len(args)))
        if not operand.isidentifier():
            operand = self.let(INDEX, operand, "t")
        if kind in ("quotient", "remainder"):
            whole, divisor = args
            assert isinstance(whole, Index) and isinstance(divisor, int)
            if kind == "remainder" and whole.range()[1] < 2 * divisor:
                return f"{operand} < {sizes[0]} ? {operand} : {operand} - {sizes[0]}"
            return f"Index(Unsigned({operand}) {'/%'[kind != 'quotient']} Unsigned({sizes[0]}))"
        return {
            "at_least": "{0} < 0 ? 0 : {0}",
            "at_most": "{0} < {1} ? {0} : {1}",
            "mirrored": "{0} < {1} ? {2} - {0} : {0}",
            "below": "{0} < {1}",
        }[kind].format(operand, *sizes)

    def _argument(self, value: Value, number: int) -> str:
        arg = value.args[number]
        if isinstance(arg, Value):
            return self.names[arg]
        if isinstance(arg, Index):
            return self.index(arg)
        divides = value.kind in ("quotient", "remainder")
        if divides and arg <= _SHORT_STEP and not self.body.small:
            return str(arg)
        return self.size(arg, value.args if divides else (value, number))

    def store(self, store: Store, only_if: Sequence[str] = ()) -> None:
        self.compute(parts_of([store]))
        conditions = [*only_if, *([self.names[store.only_if]] if store.only_if else [])]
        guard = f"if ({' && '.join(conditions)}) " if conditions else ""
        target = f"{self._pointers[store.node]}[{self.index(store.place, store)}]"
        self.line(f"{guard}{target} = {self.names[store.value]};")

    def store_all(self, stores: Sequence[Store], only_if: Sequence[str] = ()) -> None:
        """Every load comes before the first store."""
        self.compute(parts_of(stores))
        for store in stores:
            self.store(store, only_if)

    def source(self, launch: Launch) -> KernelSource:
        body = self.body
        reach = max((node.size for node in (*body.sources, *body.outputs)), default=0)
        reach = max([reach, body.points, *(abs(end) for i in body.indices() for end in i.range())])
        wide = not body.target.gpu or reach >= (1 << 31) - (1 << 20)
        lines, generic = self.lines, bool(self._sizes)
        work = work_of(body)
        if divisible := work >= DIVISIBLE_FROM:
            lines = ["  const uint3 group = origin + given;", *lines]
        # What one kernel touched last is still in the cache, so the next starts at that end.
        turns = body.target.gpu and not divisible and bytes_moved(body) >= TURNS_FROM
        if turns:
            self._sizes[_BACKWARD] = f"p.{_BACKWARD}", 0
            lines = [f"  const uint3 group = p.{_BACKWARD} ? groups - 1u - given : given;", *lines]
        fields, arguments, numbers, turn = self._arguments("q" if wide else "i")
        checks = any(value.kind == "place" for value in body.values)

        parameters = [text for _, text in self._buffers]
        preamble = [f"using Index = {'long' if wide else 'int'};"]
        preamble.append(f"using Unsigned = {'ulong' if wide else 'uint'};")
        if fields:
            preamble += ["struct Arguments {", *(f"  {field};" for field in fields), "};"]
            # On a CPU a store might change what a reference reads, which keeps loops scalar.
            parameters.append(f"constant Arguments& {'p' if body.target.gpu else 'arguments'}")
            lines = lines if body.target.gpu else ["  const Arguments p = arguments;", *lines]
        if checks:
            parameters.append("device metalcore::Status& status")
        parameters = [f"{text} [[buffer({n})]]" for n, text in enumerate(parameters)]
        code = "\n".join(lines)
        parameters += [
            f"uint3 {name} [[{attribute}]]"
            for name, attribute in (
                ("given" if turns or divisible else "group", "threadgroup_position_in_grid"),
                ("origin", "grid_origin"),
                ("groups", "threadgroups_per_grid"),
                ("lane", "thread_position_in_threadgroup"),
                ("lanes", "threads_per_threadgroup"),
            )
            if re.search(rf"\b{name}\b", code)
        ]
        name = _name_of(body, launch.template)
        threads = math.prod(launch.threadgroup) if launch.template != "map" else self.form.threads
        bound = f"[[max_total_threads_per_threadgroup({threads})]] " * body.target.gpu
        entry = f"{bound}kernel void {name}(\n    " + ",\n    ".join(parameters) + ") {"
        text = "\n".join([*preamble, entry, code, "}", ""])
        text = ("" if body.target.gpu else "#define METALCORE_BLEND\n") + with_headers(text)
        if 0 < _emulated_operations(body) <= _MOST_INLINED:
            text = "#define METALCORE_INLINE_FLOAT64\n" + text
        buffers = [node for node, _ in self._buffers]
        return KernelSource(
            name, text, buffers, arguments, numbers, turn, checks, launch, work, generic
        )

    def _arguments(self, code: str) -> tuple[list[str], bytes, list[tuple[Node, int]], int]:
        """The widest fields come first, so that none needs padding."""
        fields = [
            (widened(value.detail.dtype).itemsize, f"{value.type} n{n}", value.detail)
            for n, value in enumerate(self._numbers)
        ]
        fields += [
            (struct.calcsize(code), f"Index {name[2:]}", number)
            for name, number in self._sizes.values()
        ]
        fields.sort(key=lambda field: -field[0])
        data, numbers, turn = b"", [], -1
        for width, text, content in fields:
            if text.endswith(_BACKWARD):
                turn = len(data)
            if isinstance(content, Node):
                numbers.append((content, len(data)))
            data += bytes(width) if isinstance(content, Node) else struct.pack(code, content)
        padding = -len(data) % fields[0][0] if fields else 0
        return [field[1] for field in fields], data + bytes(padding), numbers, turn


def _emulated_operations(body: Body) -> int:
    if body.small or "float64" in body.target.device.features:
        return 0
    applied = [value.type for value in body.values if value.kind in ("apply", *FOLDS)]
    return sum(4 if "complex" in kind else 1 for kind in applied if "f64" in kind)


def with_headers(text: str) -> str:
    headers = [f"#include <metalcore/{name}>" for name, mark in _HEADERS.items() if mark in text]
    using = ["using namespace metalcore::array;"] if any("array/" in h for h in headers) else []
    text = re.sub(r"(?<![:\w])math::", "metalcore::math::", text)
    return "\n".join(
        ["#pragma METAL fp contract(off)", "#include <metal_stdlib>", *headers, *using, text]
    )


def _name_of(body: Body, template: str) -> str:
    names = [
        value.detail if value.kind == "apply" else value.text
        for value in body.values
        if value.kind in ("apply", *FOLDS)
    ]
    if any(value.kind == "given" for value in body.values):
        names.insert(0, "scatter" if any(store.only_if for store in body.stores) else "gather")
    unique = list(dict.fromkeys(names))[:6] or ["copy" if body.loads else "fill"]
    return "_".join([template, *unique])
