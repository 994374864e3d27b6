"""Rules about what may be declared where: in a namespace, a class or a function."""

from metalcore.check.declarations import CLASS_KEYS, Declaration, declarations, read_declaration
from metalcore.check.kernels import Kernels, integer
from metalcore.check.local_variables import check_locals
from metalcore.check.unit import ADDRESS_SPACES, Attribute, Unit, is_name
from metalcore.check.vocabulary import TEMPORARY, THREADGROUP_METHOD

MAX_FUNCTION_CONSTANT = 65535
_NOT_OBJECTS = frozenset({"typedef", "using", "friend", "static_assert", "namespace"})


def check_scopes(unit: Unit) -> None:
    """Reports misplaced declarations, and rewrites those that OpenCL would misread."""
    walker = _Walker(unit)
    walker.scope(0, len(unit.tokens) - 1, None)
    for span in walker.unused:
        unit.rewritten[span.start : span.stop] = [""] * len(span)


class _Walker:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.kernels = Kernels(unit)
        self.namespaces: list[str] = []
        self.methods: dict[str, set[str]] = {}  # For a method's name, the classes that have it.
        self.constant_aliases = {"constant", "sampler"}
        self.function_constants: dict[int, str] = {}
        # Threadgroup variables are modelled with no constructor call.
        self.unused: list[range] = []

    def scope(self, start: int, stop: int, owner: str | None) -> None:
        """`owner` is the name of the class, or None in a namespace."""
        unit = self.unit
        for declaration in declarations(unit, start, stop):
            words = declaration.words(unit)
            if declaration.members is not None and "enum" not in words:
                self.class_(declaration, declaration.members)
            if declaration.body is not None and declaration.parameters is None:
                self.namespaces.append(words[-1])
                self.scope(declaration.body + 1, declaration.end, None)
                self.namespaces.pop()
            elif words[0] in ("typedef", "using"):
                if (
                    "constant" in unit.tokens[declaration.start : declaration.end]
                    and "*" not in words
                ):
                    self.constant_aliases.add(unit.tokens[declaration.name(unit)])
            elif declaration.is_instantiation:
                self.kernels.name(declaration, None)
            elif declaration.parameters is not None and words[0] != "static_assert":
                self.function(declaration, declaration.parameters, owner)
            elif _NOT_OBJECTS.isdisjoint(words) and (owner is None or "static" in words):
                self.global_(declaration, words)

    def class_(self, declaration: Declaration, members: int) -> None:
        unit = self.unit
        if declaration.bases is not None and not unit.is_internal(members):
            unit.report(declaration.bases, "inheritance", "Metal has no derived classes")
        names = [unit.tokens[at] for at in declaration.head if at < members]
        name = next(filter(is_name, reversed(names)))
        self.scope(members + 1, unit.partner[members], name)

    def function(self, declaration: Declaration, parameters: int, owner: str | None) -> None:
        unit = self.unit
        words = declaration.words(unit)
        name = unit.tokens[declaration.name(unit)]
        if owner is not None:
            if "static" not in words and "friend" not in words:
                self.methods.setdefault(name, set()).add(owner)
                self.qualify_method(declaration, parameters, name == owner)
        elif "::" in words and not self.methods.get(name, set()).isdisjoint(words[:-1]):
            self.qualify_method(declaration, parameters, words.count(name) > 1)
        elif name == "main" and not self.namespaces:
            unit.report(declaration.name(unit), "main", "a Metal function cannot be named main")

        # A result is in `thread` anyway, and Apple's compiler lets that be said.
        if "thread" in words and {"*", "&", "&&"}.isdisjoint(words):
            unit.rewritten[declaration.head[words.index("thread")]] = ""

        attributes = {a.name for a in unit.attributes_in(declaration.start, parameters)}
        is_kernel = "kernel" in words or "kernel" in attributes
        if is_kernel and owner is not None:
            unit.report(declaration.name(unit), "kernel-signature", "a kernel cannot be a member")
        elif is_kernel:
            self.kernels.name(declaration, "::".join([*self.namespaces, name]))
            self.kernels.check(declaration, parameters)
        if declaration.body is not None:
            self.body(declaration.body, is_kernel or not attributes.isdisjoint(("mesh", "object")))

    def body(self, opening: int, is_kernel: bool) -> None:
        unit = self.unit
        closing = unit.partner[opening]
        classes: list[range] = []
        for at in sorted(at for key in CLASS_KEYS for at in unit.find(key, opening, closing)):
            if (classes and at < classes[-1].stop) or unit.tokens[at - 1] == "enum":
                continue
            local = read_declaration(unit, at, closing)
            if local.members is not None:
                self.class_(local, local.members)
                classes.append(range(local.members, unit.partner[local.members]))
        check_locals(unit, opening, is_kernel, classes)

    def qualify_method(self, method: Declaration, parameters: int, is_constructor: bool) -> None:
        """A method that names no address space is `thread` in Metal, but generic in OpenCL.

        Constructors stay generic, as OpenCL gives temporaries no address space. So do threadgroup
        methods, as it has no qualifier left for them.
        """
        unit = self.unit
        closing = unit.partner[parameters]
        at = closing + 1
        while unit.tokens[at] in ("const", "volatile"):
            at += 1
        space = unit.tokens[at] if unit.tokens[at] in ADDRESS_SPACES else None
        if space == "threadgroup" and is_constructor:
            self.unused.append(range(method.start, method.end + 1))
        elif space == "threadgroup" or (is_constructor and space in (None, "thread")):
            if space:
                unit.rewritten[at] = "" if is_constructor else THREADGROUP_METHOD
            unit.generic_methods.append(range(parameters, method.end))
        elif space == "constant" and is_constructor:
            unit.rewritten[at] = "__global"
        elif space is None:
            unit.rewritten[closing] += f" {TEMPORARY}"
        elif space == "thread":
            unit.rewritten[at] = TEMPORARY

    def global_(self, declaration: Declaration, words: list[str]) -> None:
        unit = self.unit
        name = declaration.name(unit)
        if declaration.members is not None and name < declaration.members:
            return
        if declaration.members is None and unit.tokens[name - 1] in (*CLASS_KEYS, "enum"):
            return
        own = words[len(words) - words[::-1].index("*") :] if "*" in words else words
        if self.constant_aliases.isdisjoint(own) and len(words) > 1:
            message = f"'{unit.tokens[name]}' outlives every function, so it must be constant"
            unit.report(name, "global-variable", message)
            return
        for attribute in unit.attributes_in(declaration.start, declaration.end):
            if attribute.name == "function_constant":
                self.function_constant(declaration, attribute)
                return
        defined_elsewhere = "extern" in words or "static" in words or unit.tokens[name - 1] == "::"
        if declaration.initializer is None and not defined_elsewhere and "sampler" not in words:
            unit.report(name, "global-variable", f"'{unit.tokens[name]}' needs an initialiser")

    def function_constant(self, declaration: Declaration, attribute: Attribute) -> None:
        unit, rule = self.unit, "function-constant"
        position = declaration.name(unit)
        name = unit.tokens[position]
        index = integer(attribute.arguments)
        if declaration.initializer is not None:
            unit.report(position, rule, f"function constant '{name}' cannot have an initialiser")
            return
        if index is not None and not 0 <= index <= MAX_FUNCTION_CONSTANT:
            unit.report(attribute, rule, f"the index must be from 0 to {MAX_FUNCTION_CONSTANT}")
        elif index is not None and self.function_constants.setdefault(index, name) != name:
            unit.report(
                attribute, rule, f"'{self.function_constants[index]}' has index {index} too"
            )
        # Its value is not known when the source is compiled, so it must not be a constant here.
        unit.rewritten[declaration.start] = "extern " + unit.rewritten[declaration.start]
        for at in declaration.head:
            if unit.tokens[at] in ("static", "extern", "constexpr"):
                unit.rewritten[at] = unit.rewritten[at].removesuffix(unit.tokens[at])
        condition = f"::__msl::is_scalar_or_vector<decltype({name})>"
        unit.require(
            declaration.end, condition, position, rule, f"'{name}' must be a scalar or vector"
        )
