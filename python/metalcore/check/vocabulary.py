"""Rules that a word and its neighbours decide, and the respelling of MSL's words for clang."""

import difflib
import re

from metalcore.check.unit import ADDRESS_SPACES, Unit, is_name

RENAMED = "__msl_name"
TEMPORARY = "__msl_temporary"  # `thread`, in the places where it may have to take a temporary.
THREADGROUP_METHOD = "__msl_threadgroup_method"
_OPENCL_WORD = re.compile(
    r"local|global|generic|pipe|vec_step|addrspace_cast|(read|write)_only|read_write"
    r"|image[123]d\w*_t|(sampler|event|clk_event|queue|reserve_id)_t|cl_\w+|CL_VERSION_\w+"
    r"|atomic_(u?int|u?long|float|half|flag)"
)

_FLOAT_LITERAL = re.compile(
    r"((?:\d[\d']*\.[\d']*|\.\d[\d']*)(?:[eE][-+]?\d+)?|\d+[eE][-+]?\d+|0[xX].*[pP][-+]?\d+)(bf|BF)?"
)

_ABSENT = {
    **dict.fromkeys(
        ("double", "double2", "double3", "double4"), ("double", "Metal has no double; use float")
    ),
    "goto": ("goto", "Metal has no goto"),
    "new": ("new-delete", "Metal has no new"),
    **dict.fromkeys(("try", "catch", "throw"), ("exceptions", "Metal has no exceptions")),
    **dict.fromkeys(("typeid", "dynamic_cast"), ("rtti", "Metal has no run-time type information")),
    "virtual": ("virtual", "Metal has no virtual functions"),
    "thread_local": ("storage-class", "Metal has no thread_local"),
    "register": ("storage-class", "Metal has no register"),
    **dict.fromkeys(("asm", "__asm", "__asm__"), ("asm", "Metal has no inline assembly")),
    **dict.fromkeys(
        ("__int128", "__int128_t", "__uint128_t"), ("long-long", "Metal has no 128-bit integers")
    ),
}
_RESERVED = ADDRESS_SPACES | {
    "kernel", "vertex", "fragment", "half", "threadgroup_imageblock", "ray_data", "object_data",
}  # fmt: skip
_BEFORE_A_TYPE = ADDRESS_SPACES | {
    "const",
    "volatile",
    "constexpr",
    "static",
    "typedef",
    "operator",
}

_STANDARD_ATTRIBUTES = "deprecated fallthrough maybe_unused nodiscard noreturn likely unlikely"
POSITION_ATTRIBUTES = frozenset(
    [
        "dispatch_threads_per_threadgroup",
        "grid_origin",
        "grid_size",
        "thread_position_in_grid",
        "thread_position_in_threadgroup",
        "threadgroup_position_in_grid",
        "threadgroups_per_grid",
        "threads_per_grid",
        "threads_per_threadgroup",
    ]
)
INDEX_ATTRIBUTES = frozenset(
    [
        "dispatch_quadgroups_per_threadgroup",
        "dispatch_simdgroups_per_threadgroup",
        "quadgroup_index_in_threadgroup",
        "quadgroups_per_threadgroup",
        "simdgroup_index_in_threadgroup",
        "simdgroups_per_threadgroup",
        "thread_execution_width",
        "thread_index_in_quadgroup",
        "thread_index_in_simdgroup",
        "thread_index_in_threadgroup",
        "threads_per_simdgroup",
    ]
)
_ATTRIBUTES = (
    POSITION_ATTRIBUTES
    | INDEX_ATTRIBUTES
    | set(
        f"""{_STANDARD_ATTRIBUTES} kernel vertex fragment visible stitchable mesh object
        intersection access buffer threadgroup texture sampler id stage_in attribute function_constant
        host_name max_total_threads_per_threadgroup required_threads_per_threadgroup
        max_total_threadgroups_per_mesh_grid user_annotation raster_order_group payload position
        point_size point_coord clip_distance color index depth stencil user flat invariant
        center_perspective center_no_perspective centroid_perspective centroid_no_perspective
        sample_perspective sample_no_perspective front_facing sample_id sample_mask primitive_id
        vertex_id instance_id base_vertex base_instance render_target_array_index
        viewport_array_index early_fragment_tests barycentric_coord amplification_id
        amplification_count patch patch_id position_in_patch imageblock_data""".split()
    )
)


def check_vocabulary(unit: Unit) -> None:
    """Reports words that Metal lacks or reserves, and attributes that it does not know."""
    words = set(unit.tokens)
    for word in words & _ABSENT.keys():
        for position in unit.find(word):
            unit.report(position, *_ABSENT[word])
    for word, follower, rule, message in (
        ("long", "long", "long-long", "Metal has no long long; long has 64 bits"),
        ("std", "::", "standard-library", "Metal has no C++ standard library; use namespace metal"),
    ):
        for position in unit.find(word):
            if unit.tokens[position + 1] == follower and not _opens_namespace(unit, word):
                unit.report(position, rule, message)
    for position in unit.find("delete"):
        if unit.tokens[position - 1] != "=":
            unit.report(position, "new-delete", "Metal has no delete")
    for word in words & _RESERVED:
        for position in unit.find(word):
            if _is_used_as_name(unit, position):
                unit.report(position, "reserved-name", f"'{word}' is reserved in Metal; rename it")
    for word in words:
        if (needed := _first_version(word)) > unit.version:
            for position in unit.find(word):
                unit.report(position, "version", f"{word} needs MSL {needed / 100}")
    for attribute in unit.attributes:
        if attribute.name not in _ATTRIBUTES and "::" not in attribute.name:
            close = difflib.get_close_matches(attribute.name, _ATTRIBUTES, 1)
            hint = f"; did you mean '{close[0]}'?" if close else ""
            unit.report(attribute, "attribute", f"unknown attribute '{attribute.name}'{hint}")


def _first_version(word: str) -> int:
    if "bfloat" in word and re.fullmatch(r"(packed_|simdgroup_)?bfloat(\d(x\d)?)?", word):
        return 310
    return 320 if word in ("os_log_default", "atomic_thread_fence") else 0


def _opens_namespace(unit: Unit, name: str) -> bool:
    return any(unit.tokens[at + 1 : at + 3] == [name, "{"] for at in unit.find("namespace"))


def _is_used_as_name(unit: Unit, position: int) -> bool:
    before, word, after = (unit.tokens[position + step] for step in (-1, 0, 1))
    if before in (".", "->"):
        return word != "half" and after in (";", "=", ")", ",", "[", ".")
    declares = before in ("&", "*", ">") or (is_name(before) and before not in _BEFORE_A_TYPE)
    if word in ADDRESS_SPACES and before in ("*", ">", "noexcept"):
        return after in ("=", "[", ";")
    return declares and after in ("=", ";", ",", ")", "[") and (word, after) != ("half", "(")


def respell(unit: Unit) -> None:
    """Rewrites the tokens that mean something else, or nothing, in C++ for OpenCL."""
    tokens, rewritten = unit.tokens, unit.rewritten
    replacements = {word: new for word in set(tokens) if (new := _respelling(word)) is not None}
    for position, token in enumerate(tokens):
        if token in replacements:
            rewritten[position] = replacements[token]
    for position in range(len(tokens) - 1):
        if tokens[position].endswith('"') and tokens[position + 1].endswith('"'):
            rewritten[position + 1] = ""
    for word in ("static_assert", "__attribute__"):
        for position in unit.find(word):
            for inner in range(position + 2, unit.partner.get(position + 1, 0)):
                if tokens[inner].endswith('"') and "\n" not in tokens[inner]:
                    rewritten[inner] = tokens[inner]
    for position in unit.find("extern"):
        if tokens[position + 1].endswith('"'):
            rewritten[position + 1] = '"C++"'
    for position in unit.find("decltype"):
        if tokens[position + 1] == "(" and tokens[position + 2] != "auto":
            rewritten[position] = "::__msl::plain<decltype"
            rewritten[unit.partner[position + 1]] = ")>"
    _respell_function_pointers(unit)
    for position in unit.find("thread"):
        words = [tokens[position - 1], *(tokens[at] for at in unit.specifiers(position))]
        after = words[1:]
        if "*" not in after and (("const" in words and "&" in after) or "&&" in after):
            rewritten[position] = TEMPORARY
    for position in unit.find("coherent"):
        scope = "".join(tokens[position + 1 : position + 4])
        is_known = scope == "(device)" or (scope == "(system)" and unit.is_internal(position))
        if unit.version >= 320 and is_known:
            rewritten[position : position + 4] = [""] * 4


def _respell_function_pointers(unit: Unit) -> None:
    """OpenCL's function pointers are no use as template parameters; function types mean the same."""
    tokens = unit.tokens
    spans = [(at, unit.skip(at + 1)) for at in unit.find("template") if tokens[at + 1] == "<"]
    in_parameters = {token for start, stop in spans for token in tokens[start:stop]}
    for at in (*unit.find("using"), *unit.find("typedef")):
        stop = next(unit.find(";", at), at)
        if tokens[at + 1] in in_parameters or any(
            tokens[star + 1] in in_parameters for star in unit.find("*", at, stop)
        ):
            spans.append((at, stop))
    for start, stop in spans:
        for star in unit.find("*", start, stop):
            if tokens[star - 1] == "(" and tokens[(closing := unit.partner[star - 1]) + 1] == "(":
                unit.rewritten[star - 1] = unit.rewritten[star] = unit.rewritten[closing] = ""


def _respelling(word: str) -> str | None:
    if word.endswith('"'):
        return "::__msl::text"
    if word in ("kernel", "vertex", "fragment"):
        return ""
    if _OPENCL_WORD.fullmatch(word):
        return word + RENAMED
    if number := _FLOAT_LITERAL.fullmatch(word):
        return f"__bf16({number[1]}f)" if number[2] else f"{word}f"
    if number := re.fullmatch(r"(\d\w*?)(ll|LL)([uU]?)", word):
        return f"{number[1]}l{number[3]}"
    return None
