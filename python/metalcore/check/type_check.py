"""Has clang type-check the rewritten tokens, one to a line, so that a line is a position.

No address space of OpenCL is Metal's `thread`. `__private` does not take temporaries; `__generic`
takes them, but takes device memory too and does not convert back. So a source that has errors with
the first is parsed again with the second, and the two answers are reconciled.
"""

import re
from typing import Any, NamedTuple

from metalcore.check import clang
from metalcore.check.library import prelude
from metalcore.check.messages import explain, explain_warning
from metalcore.check.syntax_tree import check_tree
from metalcore.check.unit import Unit
from metalcore.check.vocabulary import TEMPORARY, THREADGROUP_METHOD

_STRICT = f"#define {TEMPORARY} __private\n#define {THREADGROUP_METHOD}\n"
# Left unsaid, the space is generic too, and does not get in the way of template deduction.
_LENIENT = f"#define {TEMPORARY}\n#define {THREADGROUP_METHOD} volatile\n"
_WRONG_SPACE = re.compile(
    r"(in address space|(expression|value) of type) '[^']*(__local|__global|_space\(33)"
)
_RULES_FREE_OF_SPACES = ("ambiguous-call", "bfloat-conversion", "undeclared", "vector-conversion")


class _Error(NamedTuple):
    position: int
    rule: str
    message: str
    original: str  # Clang's words, with its notes.


def check_types(unit: Unit, *, library: bool) -> None:
    """Reports clang's errors, and what its syntax tree shows that only OpenCL allows."""
    names = {token for token in set(unit.tokens) if token.isidentifier()}
    declarations = prelude(names, unit.version, library=library)
    warnings = ["-Wno-everything", "-Werror=c++11-narrowing", "-Wc++20-extensions"]
    if unit.version < 400:
        warnings.append("-Wpre-c++17-compat")
    if any("bfloat" in name for name in names):
        warnings.append("-Wimplicit-float-conversion")
    source = "\n".join(unit.rewritten)

    def errors_of(tree: Any) -> list[_Error]:
        return [error for found in tree.diagnostics if (error := _error(unit, found))]

    if (tree := clang.parse(declarations + _STRICT, source, warnings)) is None:
        unit.report(0, "internal", "clang crashed on this source, so it could not be checked")
        return
    check_tree(unit, tree)
    errors = errors_of(tree)
    if errors and TEMPORARY in source:
        lenient = clang.parse(declarations + _LENIENT, source, warnings)
        errors = errors if lenient is None else _reconcile(errors, errors_of(lenient))
    for error in errors:
        unit.report(error.position, error.rule, error.message)


def _reconcile(strict: list[_Error], lenient: list[_Error]) -> list[_Error]:
    blamed = {error.position for error in strict}
    return [
        error
        for error in strict
        if _WRONG_SPACE.search(error.original) and "default address" not in error.original
    ] + [
        error
        for error in lenient
        if error.position in blamed
        or (error.rule in _RULES_FREE_OF_SPACES and "__generic" not in error.original)
    ]


def _error(unit: Unit, diagnostic: Any) -> _Error | None:
    text, position = diagnostic.spelling, clang.line_index(diagnostic)
    if diagnostic.severity < diagnostic.Error:
        finding = (
            None if position is None else explain_warning(text, diagnostic.option, unit.pedantic)
        )
    else:
        finding = explain(text, [note.spelling for note in diagnostic.children])
    if finding is None:
        return None
    notes = list(diagnostic.children)
    original = "\n".join([text, *(note.spelling for note in notes)])
    if "__generic" in original and any((position or 0) in span for span in unit.generic_methods):
        return None
    uses = [
        at
        for note in notes
        if (position is None or "requested here" in note.spelling)
        and (at := clang.line_index(note)) is not None
    ]
    if finding.position is not None:
        position = finding.position
    elif position is None:
        position = uses.pop(0) if uses else 0
    message = finding.message
    if uses:
        file, line, _ = unit.locate(unit.origins[uses[-1]])
        message += f" (instantiated at {file}:{line})"
    return _Error(min(position, len(unit.tokens) - 1), finding.rule, message, original)
