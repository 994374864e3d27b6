"""Rules about a kernel's name and parameters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from metalcore.check.declarations import Declaration
from metalcore.check.unit import ADDRESS_SPACES, Attribute, Unit, is_name
from metalcore.check.vocabulary import INDEX_ATTRIBUTES, POSITION_ATTRIBUTES

MAX_SLOTS = 31
_SLOT_RULES = {"buffer": "buffer-index", "threadgroup": "threadgroup-index"}
_NOT_NAMES = ADDRESS_SPACES | {"const", "volatile", "__restrict", "__restrict__"}


def integer(tokens: Sequence[str]) -> int | None:
    """The value of a literal or a sum of literals; None for any other expression."""
    text = re.sub(r"(?<=\d)[uU]", "", "".join(tokens))
    if "-" not in text:
        text = text.replace("(", "").replace(")", "")
    if not re.fullmatch(r"-?\d{1,18}([-+]\d{1,18})*", text):
        return None
    return sum(map(int, re.findall(r"-?\d+", text)))


@dataclass(frozen=True)
class _Parameter:
    position: int
    label: str
    type: str  # C++ that names its type inside the kernel.
    words: frozenset[str]
    attributes: dict[str, Attribute]


class Kernels:
    """The kernels of one source."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.names: set[str] = set()

    def name(self, declaration: Declaration, own_name: str | None) -> None:
        """Takes note of the name by which the host would ask for a kernel or an instance of one."""
        unit = self.unit
        last = declaration.body or declaration.end
        given = [a for a in unit.attributes_in(declaration.start, last) if a.name == "host_name"]
        if given:
            name = "".join(part[1:-1] for part in given[0].arguments)
        elif own_name and declaration.body is not None and not declaration.is_template:
            name = own_name
        else:
            return
        if name in self.names:
            where = given[0] if given else declaration.name(unit)
            unit.report(where, "kernel-name", f"there is already a kernel named '{name}'")
        self.names.add(name)

    def check(self, declaration: Declaration, opening: int) -> None:
        unit, body = self.unit, declaration.body
        if not {"void", "auto"} & set(declaration.words(unit)):
            unit.report(declaration.name(unit), "kernel-signature", "a kernel must return void")
        if body is None:
            return
        slots: dict[str, list[_Parameter]] = {kind: [] for kind in _SLOT_RULES}
        built_in: dict[str, _Parameter] = {}
        for parameter in self._parameters(opening):
            names = parameter.attributes.keys()
            if inputs := sorted(names & (POSITION_ATTRIBUTES | INDEX_ATTRIBUTES)):
                self._check_built_in(body, parameter, inputs[0], built_in)
            elif names & _SLOT_RULES.keys() or parameter.words & {"*", "&"}:
                shared = "threadgroup" in (names if names & _SLOT_RULES.keys() else parameter.words)
                slots["threadgroup" if shared else "buffer"].append(parameter)
            elif not names - {"function_constant", "maybe_unused"}:
                self._require(
                    body,
                    parameter,
                    f"!::__msl::is_scalar_or_vector<{parameter.type}>",
                    "cannot be passed by value; make it a constant reference",
                )
        for kind, parameters in slots.items():
            self._check_slots(body, kind, parameters)

    def _require(
        self, body: int, parameter: _Parameter, condition: str, message: str, rule: str = ""
    ) -> None:
        message = f"{parameter.label} {message}"
        self.unit.require(body, condition, parameter.position, rule or "kernel-signature", message)

    def _check_built_in(
        self, body: int, parameter: _Parameter, name: str, seen: dict[str, _Parameter]
    ) -> None:
        rank = f"::__msl::rank<{parameter.type}>"
        if name in INDEX_ATTRIBUTES:
            self._require(body, parameter, f"{rank} == 1", "must be a uint or a ushort")
        else:
            message = "must be a uint or a ushort, or a vector of 2 or 3 of them"
            self._require(body, parameter, f"{rank} > 0", message)
            if first := next((seen[n] for n in seen if n in POSITION_ATTRIBUTES), None):
                other = f"::__msl::rank<{first.type}>"
                message = f"must have as many components as {first.label}"
                self._require(body, parameter, f"!{other} || !{rank} || {rank} == {other}", message)
        if seen.setdefault(name, parameter) is not parameter:
            self.unit.report(parameter.position, "kernel-signature", f"[[{name}]] appears twice")

    def _check_slots(self, body: int, kind: str, parameters: list[_Parameter]) -> None:
        rule = _SLOT_RULES[kind]
        spaces = "device or constant" if kind == "buffer" else "threadgroup"
        taken: list[tuple[str, _Parameter]] = []
        always = [p for p in parameters if "function_constant" not in p.attributes]
        for parameter in parameters:
            message = f"must be a pointer or reference to {spaces} memory"
            self._require(body, parameter, f"::__msl::is_{kind}<{parameter.type}>", message)
            if kind not in parameter.attributes:
                continue
            arguments = parameter.attributes[kind].arguments
            value = integer(arguments)
            index = f"long({' '.join(arguments)})" if value is None else str(value)
            message = f"needs a {kind} index from 0 to {MAX_SLOTS - 1}"
            self._require(body, parameter, f"{index} >= 0 && {index} < {MAX_SLOTS}", message, rule)
            if parameter in always:
                for other_index, other in taken[:MAX_SLOTS]:
                    if index == other_index or not (index + other_index).isdigit():
                        message = f"has the same {kind} index as {other.label}"
                        self._require(body, parameter, f"{index} != {other_index}", message, rule)
                taken.append((index, parameter))
        if len(always) > MAX_SLOTS:
            message = f"a kernel may have {MAX_SLOTS} {kind} parameters; this has {len(always)}"
            self.unit.report(always[MAX_SLOTS].position, rule, message)

    def _parameters(self, opening: int) -> Iterator[_Parameter]:
        unit, tokens = self.unit, self.unit.tokens
        closing = unit.partner[opening]
        ends = [at for at in unit.outermost(opening + 1, closing) if tokens[at] == ","]
        for before, end in zip([opening, *ends], [*ends, closing], strict=True):
            outer = list(unit.outermost(before + 1, end))
            words = [tokens[at] for at in outer]
            if words in ([], ["void"]) or "..." in words or "=" in words:
                continue
            name = end - 1
            if "(" in words and tokens[(group := outer[words.index("(")]) + 1] in ("*", "&"):
                name = unit.partner[group] - 1
                words.append(tokens[group + 1])
            elif "[" in words:
                name = outer[words.index("[")] - 1
            attributes = {a.name: a for a in unit.attributes_in(before + 1, end)}
            typed = sum(word not in _NOT_NAMES for word in words) > 1 and tokens[name - 1] != "::"
            if (
                typed
                and is_name(tokens[name])
                and tokens[name] not in _NOT_NAMES | {"int", "short"}
            ):
                label, type_ = f"parameter '{tokens[name]}'", f"decltype({unit.rewritten[name]})"
            else:
                label, type_ = "an unnamed parameter", " ".join(unit.rewritten[before + 1 : end])
            yield _Parameter(name, label, type_, frozenset(words), attributes)
