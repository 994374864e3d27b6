"""The values that a kernel computes, and the arithmetic of its indices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

INDEX = "Index"
"""The MSL name of the type of indices."""


class Value:
    """One statement of a kernel. `text` is an MSL expression with a `{}` for each argument, unless
    `kind` says that the emitter knows better."""

    __slots__ = (
        "args",
        "cost",
        "detail",
        "high",
        "kind",
        "low",
        "number",
        "phase",
        "text",
        "type",
        "varies",
    )

    def __init__(
        self, number: int, kind: str, type: str, text: str, args: tuple[Argument, ...], detail: Any
    ) -> None:
        self.number = number
        self.kind = kind
        self.type = type
        self.text = text
        self.args = args
        self.detail = detail
        self.cost = 1.0
        self.low = self.high = 0
        """The range of an index."""
        self.varies = self.phase = 0
        """A bit for each variable that it depends on, and how many folds in turn precede it."""
        for operand in operands(args):
            self.varies |= operand.varies
            self.phase = max(self.phase, operand.phase)


class Index(NamedTuple):
    """A constant plus multiples of values, which are in the order of their numbers."""

    constant: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    def range(self) -> tuple[int, int]:
        low = high = self.constant
        for atom, factor in self.terms:
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
        return low, high

    def factor(self, atom: Value) -> int:
        return next((factor for each, factor in self.terms if each is atom), 0)

    def plus(self, constant: int) -> Index:
        return Index(self.constant + constant, self.terms)

    @property
    def varies(self) -> int:
        bits = 0
        for atom, _ in self.terms:
            bits |= atom.varies
        return bits


Argument = Value | Index | int
"""An `int` is a size, which a kernel may take as an argument."""
ZERO = Index()


def operands(args: Iterable[Argument]) -> Iterator[Value]:
    for arg in args:
        if isinstance(arg, Value):
            yield arg
        elif isinstance(arg, Index):
            for atom, _ in arg.terms:
                yield atom


def depends(value: Value, on: Value) -> bool:
    found = [value]
    for each in found:
        found += [v for v in operands(each.args) if v.number >= on.number and v not in found]
    return on in found


def index_of(atom: Value) -> Index:
    return Index(0, ((atom, 1),))


class Values:
    """Makes a kernel's values. Equal ones are made once, and indices are kept in a normal form."""

    def __init__(self) -> None:
        self.known: dict[object, Value] = {}
        self.variables: list[Value] = []

    def make(
        self, kind: str, type: str, text: str, *args: Argument, detail: Any = None, cost: float = 1
    ) -> Value:
        key = kind, type, text, args, detail
        value = self.known.get(key)
        if value is None:
            value = self.known[key] = Value(len(self.known), kind, type, text, args, detail)
            value.cost = cost
        return value

    def atom(self, kind: str, low: int, high: int, *args: Argument, cost: float = 1) -> Index:
        value = self.make(kind, INDEX, "", *args, detail=(low, high), cost=cost)
        value.low, value.high = low, high
        return index_of(value)

    def variable(self, extent: int) -> Index:
        """A new one that runs from 0 to below `extent`."""
        if extent == 1:
            return ZERO
        value = self.make("variable", INDEX, "", detail=len(self.variables), cost=0)
        value.high, value.varies = extent - 1, 1 << len(self.variables)
        self.variables.append(value)
        return index_of(value)

    def combined(self, constant: int, parts: Iterable[tuple[Index, int]]) -> Index:
        """A constant plus multiples of indices."""
        factors: dict[Value, int] = {}
        rests = False
        for index, scale in parts:
            if scale:
                constant += index.constant * scale
                for atom, factor in index.terms:
                    factors[atom] = factors.get(atom, 0) + factor * scale
                    rests = rests or atom.kind == "quotient"
        if rests and (joined := self._rejoined(constant, factors)) is not None:
            return joined
        terms = [term for term in factors.items() if term[1]]
        terms.sort(key=lambda term: term[0].number)
        return Index(constant, tuple(terms))

    def _rejoined(self, constant: int, factors: dict[Value, int]) -> Index | None:
        """With a quotient and its remainder put together again, if there is such a pair."""
        for rest, factor in factors.items():
            if rest.kind == "remainder" and factor:
                whole, divisor = rest.args
                assert isinstance(whole, Index) and isinstance(divisor, int)
                for atom, other in factors.items():
                    if atom.kind == "quotient" and atom.args == rest.args:
                        if other != factor * divisor:
                            continue
                        left = (t for t in factors.items() if t[0] is not atom and t[0] is not rest)
                        return self.combined(
                            constant, [(Index(0, tuple(left)), 1), (whole, factor)]
                        )
        return None

    def divmod(self, index: Index, divisor: int) -> tuple[Index, Index]:
        """Rounded down, as Python's."""
        if divisor == 1:
            return index, ZERO
        found = None
        for split in (False, True):
            # Multiples of the divisor go to the quotient; failing that, of each factor those in it.
            quotient, rest = [], []
            for atom, factor in index.terms:
                times = round(factor / divisor) if split or not factor % divisor else 0
                if times:
                    quotient.append((atom, times))
                if factor != times * divisor:
                    rest.append((atom, factor - times * divisor))
            low, high = Index(index.constant, tuple(rest)).range()
            whole = Index(low // divisor, tuple(quotient))
            left = Index(index.constant - whole.constant * divisor, tuple(rest))
            high -= whole.constant * divisor
            if high < divisor:
                return whole, left
            found = found or (whole, left, high)
        assert found
        whole, left, high = found
        more, remainder = self._in_units(left, divisor) or (
            self.atom("quotient", 0, high // divisor, left, divisor, cost=3),
            self.atom("remainder", 0, divisor - 1, left, divisor, cost=3),
        )
        return self.combined(0, [(whole, 1), (more, 1)]), remainder

    def _in_units(self, index: Index, divisor: int) -> tuple[Index, Index] | None:
        """For `unit * a + b` with `b` below a `unit` that divides the divisor."""
        for unit in sorted({math.gcd(f, divisor) for _, f in index.terms} - {1}, reverse=True):
            fine = Index(index.constant, tuple(t for t in index.terms if t[1] % unit))
            low, high = fine.range()
            if low // unit == high // unit:
                coarse = tuple((a, f // unit) for a, f in index.terms if not f % unit)
                quotient, rest = self.divmod(Index(low // unit, coarse), divisor // unit)
                return quotient, self.combined(-(low // unit) * unit, [(rest, unit), (fine, 1)])
        return None

    def wrapped(self, index: Index, extent: int) -> Index:
        parts = [
            (atom.args[0], factor)
            if atom.kind == "remainder" and atom.args[1] == extent
            else (index_of(atom), factor)
            for atom, factor in index.terms
        ]
        return self.divmod(self.combined(index.constant, parts), extent)[1]  # type: ignore[arg-type]

    def clamped(self, index: Index, extent: int) -> Index:
        """The nearest place from 0 to below `extent`."""
        low, high = index.range()
        if high <= 0 or extent == 1:
            return ZERO
        if low >= extent - 1:
            return Index(extent - 1)
        if low < 0:
            index = self.atom("at_least", 0, high, index)
        if high >= extent:
            index = self.atom("at_most", max(low, 0), extent - 1, index, extent - 1)
        return index

    def below(self, index: Index, limit: int) -> Value | bool:
        low, high = index.range()
        if high < limit or low >= limit:
            return high < limit
        return self.make("below", "bool", "", Index(0, index.terms), limit - index.constant)

    def both(self, conditions: Iterable[tuple[Value | bool, bool]]) -> Value | bool:
        """Whether each condition is as it is paired."""
        texts, args = [], []
        for condition, wanted in conditions:
            if isinstance(condition, Value):
                texts.append("{}" if wanted else "!{}")
                args.append(condition)
            elif condition != wanted:
                return False
        return self.make("plain", "bool", " & ".join(texts), *args) if args else True

    def flat(self, coordinates: Iterable[Index], strides: Iterable[int], offset: int = 0) -> Index:
        return self.combined(offset, zip(coordinates, strides, strict=True))

    def unflat(self, place: Index, shape: tuple[int, ...]) -> tuple[Index, ...]:
        coordinates = []
        for extent in shape[:0:-1]:
            place, rest = self.divmod(place, extent)
            coordinates.append(rest)
        if shape:
            coordinates.append(place if shape[0] > 1 else ZERO)
        return tuple(reversed(coordinates))


def apart(a: Index, b: Index) -> bool:
    """Whether no value of `a` is one of `b`. It may say no when that is so."""
    shifts = [[atom for atom, _ in each.terms if atom.kind == "shift"] for each in (a, b)]
    if shifts[0] != shifts[1]:
        return False
    (a_low, a_high), (b_low, b_high) = a.range(), b.range()
    if a_high < b_low or b_high < a_low:
        return True
    for modulus in {abs(factor) for _, factor in (*a.terms, *b.terms)} - {1}:
        (a_low, a_high), (b_low, b_high) = (
            Index(each.constant, tuple(t for t in each.terms if t[1] % modulus)).range()
            for each in (a, b)
        )
        gap = (b_low - a_low) % modulus
        if a_high - a_low < gap and gap + b_high - b_low < modulus:
            return True
    return False
