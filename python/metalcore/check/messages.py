"""Turns what clang says about C++ for OpenCL into findings about Metal."""

import re
from typing import NamedTuple

from metalcore.check.vocabulary import RENAMED


class Finding(NamedTuple):
    rule: str
    message: str
    position: int | None = None


_RESPELLINGS = (
    (r"__bf16", "bfloat"),
    (r"unsigned (char|short|int|long)", r"u\1"),
    (r"(?:metal::)?\b(packed_)?vec<(\w+), (\d)>", r"\1\2\3"),
    (r"(?:metal::)?\bmatrix<(\w+), (\d), (\d)>", r"\1\2x\3"),
    (r"(?:__msl::)?operations<(\w+), (\d)>", r"\1\2"),
    (r"__attribute__\(\(address_space\(33\)\)\)", "threadgroup"),
    (r"(const )?__global", "constant"),
    (r"__local", "device"),
    (r"(?<=[*&]) ?__private|__private (?![^',]*[*&])|__generic |" + RENAMED, ""),
    (r"__private", "thread"),
    (r"('[^']*') \(aka \1\)", r"\1"),
    (r" in OpenCL| in C\+\+ for OpenCL", ""),
)
_VECTOR = r"\b(?:packed_)?(?:bool|u?char|u?short|u?int|u?long|half|b?float)[234](?:x[234])?\b"
_SCALAR = r"(?:bool|u?char|u?short|u?int|u?long|half|b?float)"
_RESERVED_TYPE = re.compile(
    r"complex|imaginary|quad|u?llong|(packed_|vector_)?"
    rf"({_SCALAR}(8|16)|(double|quad|u?llong)(2|3|4|8|16))"
)

# A value in OpenCL's generic space, such as the result of an implicit `operator=`, is in some
# space that clang has lost track of.
_FROM_GENERIC = re.compile(r"(value of type |expression of type |from |argument \()'[^']*__generic")
# Nor does it deduce one type from a variable and a temporary, or evaluate a braced vector.
_NOTE_OF_AN_ARTEFACT = re.compile(
    r"initializer_list<.*has unexpected layout|"
    r"conflicting types for parameter '\w+' \('(?:__private )?([^']*)' vs\. '(?:__private )?\1'\)"
)

# The first pattern that matches the message names the rule.
_RULES = (
    (r"'(atomic_|memory_order)", "atomic"),
    (r"^use of undeclared|^unknown type name|^no (member|template|type) named", "undeclared"),
    (r"variable length array|array size is not a constant", "variable-length-array"),
    (r"is ambiguous", "ambiguous-call"),
    (r"'half' (with an .value of|from incompatible) type '[a-z ]*bfloat'", "bfloat-conversion"),
    (r"'bfloat' (with an .value of|from incompatible) type '[a-z ]*half'", "bfloat-conversion"),
    (r"property expression|reference of type ('[^']*') to value of type \1", "vector-element"),
    (r"__reserved_name_", "reserved-name"),
    (r"read-only variable|const-qualified|not marked const", "const"),
    (r"address space", "address-space"),
    (r"^expected |^extraneous ", "syntax"),
)

# C++17 that clang refuses in C++14 mode. It takes the rest with a warning, and so does Apple's.
_NOT_AN_EXTENSION = re.compile(
    r"class template argument deduction|non-type template parameters declared with"
    r"|unicode literals"
)


def in_metal_terms(text: str) -> str:
    """`text` with OpenCL's and the prelude's spellings replaced by Metal's."""
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def explain(error: str, notes: list[str]) -> Finding | None:
    """None if the error comes only from how Metal is modelled, or from an earlier error."""
    if own := re.search(r"\[([a-z-]+)(?:@(\d+))?\] (.*)", error):
        message = in_metal_terms(own[3])
        if own[1] == "threadgroup-memory":
            sizes = (re.search(r"evaluates to '(\d+)", note) for note in notes)
            message += "".join(f"; these take {size[1]}" for size in sizes if size)
        return Finding(own[1], message, int(own[2]) if own[2] else None)
    named = re.match(r"(?:redefinition of|definition of type|reference to) '(\w+)'", error)
    if named and _RESERVED_TYPE.fullmatch(named[1]):
        return Finding("reserved-name", f"'{named[1]}' is a type that Metal reserves; rename it")
    if error.startswith("target of using declaration conflicts"):
        return Finding(
            "reserved-name", "this brings in a name that is taken; qualify it at each use"
        )
    message = in_metal_terms(error)
    is_echo = any(re.search(r"substitution failure( \[.*\])?$", note) for note in notes)
    if is_echo or _is_artefact(message) or any(map(_FROM_GENERIC.search, (error, *notes))):
        return None
    if any(map(_NOTE_OF_AN_ARTEFACT.search, notes)):
        return None
    reasons = [in_metal_terms(note) for note in notes if "not viable" in note]
    rule = next((rule for pattern, rule in _RULES if re.search(pattern, message)), None)
    if rule is None and message.startswith("no matching"):
        # Of many candidates, one that fails only for its address space is the one that was meant.
        reasons = [reason for reason in reasons if _differ_in_space(reason)] or reasons
        if len(reasons) == 1 or (reasons and _differ_in_space(reasons[0])):
            message += ": " + reasons[0].partition("not viable: ")[2]
        elif len(notes) == 1 and "deduce" in notes[0]:
            message += ": " + in_metal_terms(notes[0].partition("ignored: ")[2])
    if rule == "vector-element":
        message = "a component of a vector has no address, so nothing can point or refer to it"
    elif rule is None and _differ_in_space(message):
        rule = "address-space"
    elif rule is None and "deleted operator" in message:
        rule, message = (
            "vector-conversion",
            "an integer vector and a float need an explicit conversion",
        )
    elif rule is None and re.search(_VECTOR, " ".join([message, *reasons])):
        rule = "vector-conversion"
    return Finding(rule or "type", message)


def explain_warning(warning: str, option: str, pedantic: bool) -> Finding | None:
    """None unless what clang only warns about is an error in Metal."""
    if option == "-Wimplicit-float-conversion":
        pair = [_bare(type_) for type_ in _types(in_metal_terms(warning))]
        if pair == ["float", "bfloat"] and "computation result" not in warning:
            return Finding("bfloat-conversion", "float does not convert to bfloat without a cast")
    elif (standard := re.search(r"c\+\+(17|20)", option)) and (
        pedantic or _NOT_AN_EXTENSION.search(warning)
    ):
        return Finding(standard[0], in_metal_terms(warning))
    return None


def _types(message: str) -> list[str]:
    """The quoted types, each by its last alias."""
    return [
        alias or name for name, alias in re.findall(r"'([^']*)'(?: \(aka '([^']*)'\))?", message)
    ]


def _bare(type_: str) -> str:
    return re.sub(
        r"\b(const|volatile|device|constant|threadgroup|thread)\b|packed_", "", type_
    ).strip()


def _differ_in_space(message: str) -> bool:
    if "address space" in message:
        return True
    spaces = r"\b(?:device|constant|threadgroup)\b"
    pair = _types(message)[-2:]
    if len(pair) < 2 or not re.search(r"[*&\[]|object|'this'", message):
        return False
    same = len({re.sub(r"\[\d*\]|[ *&]", "", _bare(type_)) for type_ in pair}) == 1
    return same and re.findall(spaces, pair[0]) != re.findall(spaces, pair[1])


def _is_artefact(message: str) -> bool:
    """True for valid Metal that clang refuses in OpenCL, or on classes posing as vectors."""
    types = [_bare(type_) for type_ in _types(message)]
    if re.match("incompatible operand types|conditional expression is ambiguous", message):
        # OpenCL wants a common address space for the arms of `?:` if they are classes. Clang
        # may spell one class in two ways, so namespaces and template arguments are left out.
        if len({re.sub(r"\w*::|<.*>", "", type_) for type_ in types}) == 1 and "*" not in types[0]:
            return True
        vectors = {type_ for type_ in types if re.fullmatch(_VECTOR, type_)}
        return len(vectors) == 1 and all(re.fullmatch(_SCALAR, t) for t in set(types) - vectors)
    if message.startswith("invalid operands") and len(types) == 2:
        # `v.x += n` in a template, and `p += n` where `n` is a class that converts to an integer.
        is_class = not re.fullmatch(f"{_SCALAR}|{_VECTOR}|.*[]*]", types[1])
        return types[0] == "<pseudo-object type>" or (types[0].endswith("*") and is_class)
    return "cast from" in message and set(types) == {"half", "bfloat"}
