"""Rules about variables declared inside a function."""

from collections.abc import Iterator

from metalcore.check.unit import ADDRESS_SPACES, TAKE_PARENTHESES, Unit, is_name

MAX_THREADGROUP_BYTES = 32768


def check_locals(unit: Unit, opening: int, is_kernel: bool, classes: list[range]) -> None:
    """Checks the body that opens at `opening`, except for the local `classes` in it."""
    tokens, closing = unit.tokens, unit.partner[opening]

    def find(word: str) -> Iterator[int]:
        found = unit.find(word, opening, closing)
        return (at for at in found if not any(at in members for members in classes))

    for at in find("static"):
        start = _statement_start(unit, at)
        words = [tokens[p] for p in unit.specifiers(at if start is None else start)]
        if "constexpr" in words or "constant" in words:
            unit.rewritten[at] = "static" if "constant" in words else ""
        else:
            unit.report(at, "static-local", "a variable in a function cannot be static")

    for at in find("auto"):
        if tokens[at + 1] in ("&", "*", "&&") and ADDRESS_SPACES.isdisjoint(tokens[at - 3 : at]):
            unit.report(at, "address-space", f"'auto{tokens[at + 1]}' must name an address space")

    in_scope: list[tuple[str, int]] = []  # Threadgroup variables, and where each goes out of scope.
    for at in find("threadgroup"):
        names, end = _threadgroup_variables(unit, at)
        if not names:
            continue
        if not is_kernel:
            unit.report(
                at, "threadgroup-variable", "only a kernel can declare threadgroup variables"
            )
        in_scope = [variable for variable in in_scope if variable[1] > at]
        in_scope += ((unit.rewritten[name].strip("(&)"), _block_end(unit, end)) for name in names)
        total = " + ".join(f"sizeof({name})" for name, _ in in_scope)
        message = f"threadgroup variables may take {MAX_THREADGROUP_BYTES} bytes in all"
        unit.require(
            end, f"{total} <= {MAX_THREADGROUP_BYTES}", names[0], "threadgroup-memory", message
        )


def _statement_start(unit: Unit, at: int) -> int | None:
    """None unless only specifiers come before `at` in its statement."""
    while (before := unit.tokens[at - 1]) not in (";", "{", "}", ":"):
        if before == ")" and unit.tokens[unit.partner[at - 1] - 1] in TAKE_PARENTHESES:
            at = unit.partner[at - 1]
        elif (is_name(before) and before not in ("typedef", "return")) or before in ("*", "::"):
            at -= 1
        else:
            return None
    return at


def _block_end(unit: Unit, at: int) -> int:
    while unit.tokens[at] != "}":
        at = unit.partner[at] + 1 if unit.tokens[at] == "{" else at + 1
    return at


def _threadgroup_variables(unit: Unit, at: int) -> tuple[list[int], int]:
    """The variables that the `threadgroup` at `at` declares, and the end of their statement.

    Each becomes a reference to itself: that has its type and size, and OpenCL allows it anywhere.
    """
    tokens = unit.tokens
    specifiers = unit.specifiers(at) if _statement_start(unit, at) is not None else []
    if len(specifiers) < 2 or any(tokens[p] in ("*", "&", "&&") for p in specifiers):
        return [], at
    name = specifiers[-1]
    if tokens[name + 1] == "(" and tokens[name + 2] in ("*", "&"):
        return [], at
    names, skipped = [], 0
    for end in unit.outermost(name, _block_end(unit, at)):
        if tokens[end] == "=" and end >= skipped and not unit.pedantic:
            # The specification allows no initialiser, but Apple's compiler takes one.
            rest = unit.outermost(end, _block_end(unit, at))
            skipped = next((p for p in rest if tokens[p] in (",", ";")), end + 1)
            unit.rewritten[end:skipped] = [""] * (skipped - end)
        elif end < skipped:
            continue
        elif tokens[end] in ("=", "{") or (tokens[end] == "(" and end == name + 1):
            unit.report(end, "threadgroup-variable", "a threadgroup variable cannot be initialised")
            break
        if tokens[end] in (",", ";"):
            if is_name(tokens[name]):
                unit.rewritten[end] = f"= {unit.rewritten[name]}{unit.rewritten[end]}"
                unit.rewritten[name] = f"(&{unit.rewritten[name]})"
                names.append(name)
            if tokens[end] == ";":
                return names, end
            name = end + 1
    return [], at
