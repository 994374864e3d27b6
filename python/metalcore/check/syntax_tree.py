"""Rules that need clang's syntax tree."""

from typing import Any

from metalcore.check import clang
from metalcore.check.messages import in_metal_terms
from metalcore.check.unit import Unit

_NO_SPACE = (0, 5)  # Clang's numbers for no address space and for OpenCL's generic one.
_DECLARATIONS = "VAR_DECL PARM_DECL FIELD_DECL TYPEDEF_DECL TYPE_ALIAS_DECL"
_CASTS = "CSTYLE_CAST_EXPR CXX_STATIC_CAST_EXPR CXX_REINTERPRET_CAST_EXPR CXX_CONST_CAST_EXPR"
_FUNCTIONS = "FUNCTION_DECL CXX_METHOD FUNCTION_TEMPLATE CONVERSION_FUNCTION"


def check_tree(unit: Unit, tree: Any) -> None:
    """Reports pointers and references with no address space, and lambdas that come too early."""
    cindex = clang.bindings()
    kind, type_kind = cindex.CursorKind, cindex.TypeKind
    functions = {getattr(kind, name) for name in _FUNCTIONS.split()}
    typed = {getattr(kind, name) for name in f"{_DECLARATIONS} {_CASTS}".split()}
    arrays = (type_kind.CONSTANTARRAY, type_kind.INCOMPLETEARRAY, type_kind.DEPENDENTSIZEDARRAY)
    indirect = (type_kind.POINTER, type_kind.LVALUEREFERENCE, type_kind.RVALUEREFERENCE)

    def report(cursor: Any, rule: str, message: str) -> None:
        position = clang.line_index(cursor)
        if position is not None and not unit.is_internal(position):
            unit.report(position, rule, message)

    def lacks_space(type_: Any) -> bool:
        if type_.kind in arrays:
            return lacks_space(type_.element_type)
        if type_.kind not in indirect:
            return False
        pointee = type_.get_pointee()
        canonical = pointee.get_canonical()
        if canonical.kind == type_kind.FUNCTIONPROTO or pointee.kind == type_kind.AUTO:
            return False
        if canonical.kind == type_kind.POINTER:  # Apple's compiler takes `device T*&` as it is.
            return lacks_space(pointee)
        return canonical.get_address_space() in _NO_SPACE

    def inspect(cursor: Any) -> None:
        if cursor.kind == kind.LAMBDA_EXPR:
            if unit.version < 320:
                report(cursor, "version", "lambdas need MSL 3.2")
            return
        type_ = cursor.result_type if cursor.kind in functions else cursor.type
        if cursor.kind in (kind.TYPEDEF_DECL, kind.TYPE_ALIAS_DECL):
            type_ = cursor.underlying_typedef_type
        if lacks_space(type_) and not cindex.conf.lib.clang_isInvalidDeclaration(cursor):
            report(
                cursor,
                "address-space",
                f"'{in_metal_terms(type_.spelling)}' must say what it points into: "
                "device, constant, threadgroup or thread",
            )

    clang.visit(tree, {*functions, *typed, kind.LAMBDA_EXPR}, inspect)
