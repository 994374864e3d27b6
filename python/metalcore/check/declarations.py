"""Splits tokens into declarations, without knowing which names are types."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from metalcore.check.unit import TAKE_PARENTHESES, Unit, is_name

CLASS_KEYS = frozenset({"struct", "class", "union"})


@dataclass
class Declaration:
    """Positions of the parts of a declaration at namespace or class scope."""

    start: int
    end: int = 0  # The `;`, or the `}` of a function or namespace.
    is_template: bool = False
    is_instantiation: bool = False
    head: list[int] = field(default_factory=list)  # Outermost tokens before any of the below.
    parameters: int | None = None  # The `(`.
    initializer: int | None = None  # The `=` or `{`.
    body: int | None = None  # The `{` of a function or namespace.
    members: int | None = None  # The `{` of a class or enumeration.
    bases: int | None = None  # The `:` after the name of a class or enumeration.

    def words(self, unit: Unit) -> list[str]:
        return [unit.tokens[position] for position in self.head]

    def name(self, unit: Unit) -> int:
        """The last name in the head; for an operator, the word `operator`."""
        names = (at for at in reversed(self.head) if is_name(unit.tokens[at]))
        return next((at for at in names if unit.tokens[at] not in TAKE_PARENTHESES), self.start)


def declarations(unit: Unit, start: int, stop: int) -> Iterator[Declaration]:
    """The declarations from `start` up to `stop`."""
    while start < stop:
        if unit.tokens[start] in ("public", "private", "protected"):
            start += 2
            continue
        declaration = read_declaration(unit, start, stop)
        if declaration.head:
            yield declaration
        start = declaration.end + 1


def read_declaration(unit: Unit, start: int, stop: int) -> Declaration:
    """The declaration that begins at `start`."""
    tokens = unit.tokens
    result = Declaration(start)
    at = start
    while tokens[at] == "template":
        result.is_instantiation = tokens[at + 1] != "<"
        result.is_template = not result.is_instantiation
        at = at + 1 if result.is_instantiation else unit.skip(at + 1)

    in_member_initializers = False
    while at < stop and (token := tokens[at]) != ";":
        before = tokens[at - 1]
        if result.initializer is not None:
            pass
        elif result.parameters is not None:
            in_member_initializers |= token == ":"
            if token == "{" and not (in_member_initializers and before not in (")", "}", "...")):
                result.body = at
                break
        elif token == "operator":
            result.head.append(at)
            at = next(unit.find("(", at + 2, stop), stop)
            result.parameters = at if at < stop else None
        elif token == "(" and before not in TAKE_PARENTHESES and tokens[at + 1] not in ("*", "&"):
            result.parameters = at
        elif token == "{":
            words = result.words(unit)
            if "namespace" in words or before.endswith('"'):
                result.body = at
                break
            if result.members is None and not CLASS_KEYS.union(["enum"]).isdisjoint(words):
                result.members = at
            else:
                result.initializer = at
        elif token == "=":
            result.initializer = at
        elif token == ":" and result.members is None:
            result.bases = at
        elif result.bases is None or result.members is not None:
            result.head.append(at)
        at = at + 1 if result.initializer is not None and token == "<" else unit.skip(at)
    result.end = min(at, stop) if result.body is None else unit.partner[result.body]
    return result
