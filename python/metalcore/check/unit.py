"""A preprocessed source as the rules see it: tokens to read, and a copy of them to rewrite."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from metalcore._core import Preprocessed
from metalcore.check.diagnostic import Diagnostic

MAX_NESTING = 256
ADDRESS_SPACES = frozenset({"device", "constant", "thread", "threadgroup"})
TAKE_PARENTHESES = frozenset({"decltype", "__attribute__", "alignas", "noexcept", "coherent"})
_INTERNALS_SWITCHES = [f"#pragma METAL internals ?: ?{word}" for word in ("enable", "disable")]
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS = frozenset("()[]{}")


@dataclass(frozen=True)
class Attribute:
    """One entry of a `[[...]]`."""

    name: str
    arguments: tuple[str, ...]
    position: int  # Of the token that follows the closing brackets.
    origin: int


def is_name(token: str) -> bool:
    """True for identifiers and keywords."""
    return token.isidentifier()


class Unit:
    """Tokens are addressed by position, which skips attributes and pragmas; the last is empty.

    An origin is an index into the preprocessor's output, and gives a file, line and column.
    `rewritten` holds, for each position, what clang is to see there.
    """

    def __init__(self, source: Preprocessed, version: int, pedantic: bool) -> None:
        self.version = version
        self.pedantic = pedantic
        self.diagnostics: list[Diagnostic] = []
        self.tokens: list[str] = []
        self.origins: list[int] = []
        self.attributes: list[Attribute] = []
        self.partner: dict[int, int] = {}
        self.generic_methods: list[range] = []  # Where clang does not know the space of `this`.
        self._source = source
        self._internals: list[int] = []  # Where `#pragma METAL internals` turns on and off.
        self._read(source.spellings())
        self._attribute_positions = [attribute.position for attribute in self.attributes]
        self.rewritten = self.tokens.copy()
        self._pair_brackets()

    def locate(self, origin: int) -> tuple[str, int, int]:
        """File, line and column."""
        return self._source.location(origin)

    def report(self, where: int | Attribute, rule: str, message: str) -> None:
        origin = where.origin if isinstance(where, Attribute) else self.origins[where]
        self.diagnostics.append(Diagnostic(*self.locate(origin), rule, message))

    def require(self, after: int, condition: str, where: int, rule: str, message: str) -> None:
        """Has clang decide `condition` after one position, and report a failure at another."""
        self.rewritten[after] += f' static_assert({condition}, "[{rule}@{where}] {message}");'

    def is_internal(self, position: int) -> bool:
        """True where the source has asked for the freedoms of Apple's own headers."""
        return bisect_right(self._internals, position) % 2 == 1

    def attributes_in(self, first: int, last: int) -> list[Attribute]:
        """Those that come just before any position from `first` to `last`."""
        positions = self._attribute_positions
        return self.attributes[bisect_left(positions, first) : bisect_right(positions, last)]

    def find(self, token: str, start: int = 0, stop: int | None = None) -> Iterator[int]:
        stop = len(self.tokens) if stop is None else stop
        try:
            while True:
                start = self.tokens.index(token, start, stop) + 1
                yield start - 1
        except ValueError:
            return

    def outermost(self, start: int, stop: int) -> Iterator[int]:
        """Positions outside brackets and template arguments; of those, only the opener."""
        while start < stop:
            yield start
            start = self.skip(start)

    def specifiers(self, start: int) -> list[int]:
        """The outermost tokens of a declaration, up to and including its first name."""
        positions: list[int] = []
        for at in self.outermost(start, len(self.tokens) - 1):
            token = self.tokens[at]
            if token == "(" and positions and self.tokens[at - 1] in TAKE_PARENTHESES:
                positions.pop()
            elif is_name(token) or token in ("*", "&", "&&", "::", "<"):
                positions.append(at)
            else:
                break
        return positions

    def skip(self, position: int) -> int:
        """The position after this token, or after the group that it opens."""
        token = self.tokens[position]
        if token == "<" and is_name(before := self.tokens[position - 1]) and before != "operator":
            end = self._angle_end(position, False) or self._angle_end(position, True)
            return (end or position) + 1
        return (self.partner[position] if token in _CLOSERS else position) + 1

    def _angle_end(self, position: int, spaced_is_less: bool) -> int | None:
        depth = 0
        while (token := self.tokens[position]) not in (";", ")", "]", "}", ""):
            if token == "<":
                origin = self.origins[position]
                spaced = spaced_is_less and all(map(self._source.is_spaced, (origin, origin + 1)))
                depth += depth == 0 or not spaced
            elif token in (">", ">>") and (depth := depth - len(token)) <= 0:
                return position
            elif token == "{" and self.tokens[position - 1] in (")", "const", *ADDRESS_SPACES):
                break
            position = (self.partner[position] if token in _CLOSERS else position) + 1
        return None

    def _read(self, spellings: list[str]) -> None:
        origin, count = 0, len(spellings)
        while origin < count:
            token = spellings[origin]
            if token == "[" and spellings[origin + 1 : origin + 2] == ["["]:
                origin = self._read_attributes(spellings, origin + 2)
                continue
            if not token.startswith("#pragma"):
                self.tokens.append(token)
                self.origins.append(origin)
            elif re.match(_INTERNALS_SWITCHES[len(self._internals) % 2], token):
                self._internals.append(len(self.tokens))
            origin += 1
        self.tokens.append("")
        self.origins.append(count - 1)

    def _read_attributes(self, spellings: list[str], start: int) -> int:
        opening, depth = start - 1, 0
        for origin in range(start, len(spellings)):
            token = spellings[origin]
            if depth == 0 and token in (",", "]"):
                words = spellings[start:origin]
                split = words.index("(") if "(" in words else len(words)
                if words:
                    name, arguments = "".join(words[:split]), tuple(words[split + 1 : -1])
                    self.attributes.append(Attribute(name, arguments, len(self.tokens), start))
                start = origin + 1
                if spellings[origin : origin + 2] == ["]", "]"]:
                    return origin + 2
            if token == ";" or (depth := depth + (token in ("(", "[")) - (token in (")", "]"))) < 0:
                break
        self.report(Attribute("", (), 0, opening), "syntax", "expected ']]' to close the attribute")
        return len(spellings)

    def _pair_brackets(self) -> None:
        open_: list[int] = []
        for position, token in enumerate(self.tokens):
            if token not in _BRACKETS:
                continue
            if token in _CLOSERS:
                open_.append(position)
                if len(open_) > MAX_NESTING:
                    self.report(position, "syntax", f"brackets nest deeper than {MAX_NESTING}")
                    return
            elif open_ and _CLOSERS[self.tokens[open_[-1]]] == token:
                self.partner[position] = open_[-1]
                self.partner[open_.pop()] = position
            else:
                self.report(position, "syntax", f"'{token}' closes nothing")
                return
        if open_ and not self.diagnostics:
            self.report(open_[-1], "syntax", f"'{self.tokens[open_[-1]]}' is never closed")
