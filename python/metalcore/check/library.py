"""Declarations of Metal's standard library, cut down to the names that a source uses.

Functions are real overloads, as they are in Apple's library, because that is what makes a call
such as `max(x, 0)` on a float ambiguous there.
"""

import re
from collections.abc import Iterator, Set
from functools import cache
from pathlib import Path

# `constant` is not OpenCL's `__constant`, out of which a struct cannot be copied. OpenCL's own
# spaces are used where they can be, since only they may qualify a member function.
_SPACES = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#pragma OPENCL EXTENSION __cl_clang_bitfields : enable
#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
#define thread __private
#define device __local
#define constant const __global
#define threadgroup __attribute__((address_space(33)))
"""

_FLOATS = ("half", "float")
_INTEGERS = ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong")
_VECTORS = ("2", "3", "4")
_WIDTHS = ("", *_VECTORS)

# In a signature, @ is the name, S a scalar type, T a scalar or vector of S, and B, I and U are
# bool, int and the unsigned S at T's width.
_MATH = {
    "T @(T)": "abs acos acosh asin asinh atan atanh ceil cos cosh cospi exp exp2 exp10 fabs floor"
    " fract log log2 log10 rint round rsqrt saturate sin sinh sinpi sqrt tan tanh tanpi trunc",
    "T @(T, T)": "atan2 copysign divide fdim fmax fmin fmod max min nextafter pow powr",
    "T @(T, T, T)": "clamp fma fmax3 fmedian3 fmin3 max3 median3 min3",
    "T @(T, thread I&)": "frexp",
    "T @(T, thread T&)": "modf sincos",
    "T @(T, I)": "ldexp",
    "I @(T)": "ilogb",
}
_LENGTHS = {"S @(T)": "length", "S @(T, T)": "distance", "T @(T)": "normalize"}
# These two have no fast and precise forms.
_STEPS = {"T @(T)": "sign", "T @(T, T)": "step", "T @(T, T, T)": "mix smoothstep"}
_GEOMETRY = {
    "S @(T)": "length_squared",
    "S @(T, T)": "distance_squared dot",
    "T @(T, T)": "reflect",
    "T @(T, T, S)": "refract",
    "T @(T, T, T)": "faceforward",
}
_INTEGER_MATH = {
    "T @(T)": "abs clz ctz popcount reverse_bits",
    "T @(T, T)": "addsat hadd max min mulhi rhadd rotate subsat",
    "T @(T, T, T)": "clamp madhi madsat max3 median3 min3",
    "U @(T, T)": "absdiff",
    "T @(T, uint, uint)": "extract_bits",
    "T @(T, T, uint, uint)": "insert_bits",
}
_CLASSIFY = {
    "B @(T)": "isfinite isinf isnan isnormal signbit",
    "B @(T, T)": "isordered isunordered",
}
_SELECT = {"T @(T, T, B)": "select"}

# The namespace, the signatures, and the types and widths that each is declared for.
_FAMILIES = (
    ("metal", _MATH | _CLASSIFY, _FLOATS, _WIDTHS),
    ("metal", _STEPS, _FLOATS, _WIDTHS),
    ("metal", _LENGTHS, _FLOATS, _VECTORS),
    ("metal", _GEOMETRY, _FLOATS, _VECTORS),
    ("metal", {"T @(T, T)": "cross"}, _FLOATS, ("3",)),
    ("metal", {"T @(T)": "dfdx dfdy fwidth"}, _FLOATS, _WIDTHS),
    ("metal", _INTEGER_MATH, _INTEGERS, _WIDTHS),
    ("metal", {"T @(T, T)": "mul24", "T @(T, T, T)": "mad24"}, ("int", "uint"), _WIDTHS),
    ("metal", _SELECT, ("bool", *_INTEGERS, *_FLOATS), _WIDTHS),
    ("metal", {"bool @(T)": "all any"}, ("bool",), _WIDTHS),
    *((f"metal::{mode}", _MATH, ("float",), _WIDTHS) for mode in ("fast", "precise")),
    *((f"metal::{mode}", _LENGTHS, ("float",), _VECTORS) for mode in ("fast", "precise")),
)
_BFLOAT_FAMILY = ("metal", _SELECT | _CLASSIFY, ("bfloat",), _WIDTHS)

_LANE = "template <class T, enable_if_t<__msl::crosses_lanes<T>, int> = 0> T @"
_LANE_FUNCTIONS = {
    "(T)": "broadcast_first max min prefix_exclusive_product prefix_exclusive_sum"
    " prefix_inclusive_product prefix_inclusive_sum product sum",
    "(T, ushort)": "broadcast shuffle shuffle_down shuffle_rotate_down shuffle_rotate_up"
    " shuffle_up shuffle_xor",
    "(T, T, ushort, ushort = 0)": "shuffle_and_fill_down shuffle_and_fill_up",
}
_CROSSES_LANES = """
namespace __msl {
template <class T> constexpr bool crosses_lanes =
    __is_arithmetic(T) && sizeof(T) <= 4 && !__is_same(T, bool) && !__is_same(T, __bf16);
template <class T, int N> constexpr bool crosses_lanes<vec<T, N>> = crosses_lanes<T>;
template <class T, int N> constexpr bool crosses_lanes<packed_vec<T, N>> = crosses_lanes<T>;
}
namespace metal {
template <class T, class = void>
struct __is_valid_simdgroup_type : bool_constant<__msl::crosses_lanes<T>> {};
}"""

_TILE = "simdgroup_matrix<{}, 8, 8>"
_PLACE = "ulong = 8, ulong2 = 0, bool = false"
_OTHERS = {
    "void @(mem_flags)": "simdgroup_barrier threadgroup_barrier",
    "bool @(bool)": "quad_all quad_any simd_all simd_any",
    "bool @()": "quad_is_first quad_is_helper_thread simd_is_first simd_is_helper_thread",
    "simd_vote @(bool)": "simd_ballot",
    "quad_vote @(bool)": "quad_ballot",
    "simd_vote @()": "simd_active_threads_mask",
    "quad_vote @()": "quad_active_threads_mask",
    "void @()": "discard_fragment",
    "template <class T, int N> T @(matrix<T, N, N>)": "determinant",
    "template <class T, int C, int R> matrix<T, R, C> @(matrix<T, C, R>)": "transpose",
    f"template <class T, int C, int R = C, class U> {_TILE.format('T')} @(U)": (
        "make_filled_simdgroup_matrix"
    ),
    "template <class D, class A, class B> void @(thread {}&, {}, {})".format(
        *map(_TILE.format, "DAB")
    ): "simdgroup_multiply",
    "template <class D, class A, class B, class C> void @(thread {}&, {}, {}, {})".format(
        *map(_TILE.format, "DABC")
    ): "simdgroup_multiply_accumulate",
}
for _space in ("device", "threadgroup"):
    _head = f"template <class T> void @({{}}{_TILE.format('T')}{{}} {_space} T*, {_PLACE})"
    _OTHERS[_head.format("thread ", "&, const")] = "simdgroup_load"
    _OTHERS[_head.format("", ",")] = "simdgroup_store"

_PACKED_FORMATS = {
    "snorm4x8": ("uint", 4),
    "unorm4x8": ("uint", 4),
    "srgb_unorm4x8": ("uint", 4),
    "snorm2x16": ("uint", 2),
    "unorm2x16": ("uint", 2),
    "unorm10a2": ("uint", 4),
    "unorm565": ("ushort", 3),
}

# The signature (A is the atomic, S its value), then the values it takes in device memory.
_ORDER = "memory_order order) MSL_ORDER(order)"
_ATOMICS = (
    (f"S @(const A*, {_ORDER}", "load", "int uint bool float"),
    (f"void @(A*, S, {_ORDER}", "store", "int uint bool float"),
    (f"S @(A*, S, {_ORDER}", "exchange", "int uint bool float"),
    (
        f"bool @(A*, thread S*, S, memory_order, {_ORDER}",
        "compare_exchange_weak",
        "int uint bool float",
    ),
    (f"S @(A*, S, {_ORDER}", "fetch_add fetch_sub", "int uint float"),
    (f"S @(A*, S, {_ORDER}", "fetch_and fetch_max fetch_min fetch_or fetch_xor", "int uint"),
    (f"void @(A*, S, {_ORDER}", "max min", "ulong"),
)


def _fill(signature: str, **types: str) -> str:
    return re.sub(r"\b[A-Z]\b", lambda letter: types[letter[0]], signature)


def _overloads(bfloat: bool) -> Iterator[tuple[str, str, str]]:
    """Namespace, names and declarations, with @ for the name."""
    for namespace, table, scalars, widths in (*_FAMILIES, *[_BFLOAT_FAMILY] * bfloat):
        for signature, names in table.items():
            template = _fill(signature, S="{0}", T="{0}{1}", B="bool{1}", I="int{1}", U="u{2}{1}")
            types = ((s, n, s.removeprefix("u")) for s in scalars for n in widths)
            yield namespace, names, "".join(template.format(*each) + ";" for each in types)
    for count, signature in enumerate(("T @(T)", "T @(T, T)", "T @(T, T, T)") * bfloat, start=1):
        # A bfloat converts to float and not to half, so it picks the float overload.
        condition = "(__is_same(A, bfloat) || ...) && (__is_arithmetic(A) && ...)"
        head = (
            f"template <class... A, enable_if_t<sizeof...(A) == {count} && {condition}, int> = 0>"
        )
        yield "metal", f"{_MATH[signature]} {_STEPS[signature]}", f"{head} float @(A...);"
    for parameters, names in _LANE_FUNCTIONS.items():
        prefixed = (f"{group}_{name}" for name in names.split() for group in ("simd", "quad"))
        yield "metal", " ".join(prefixed), f"{_LANE}{parameters};"
    integral = _LANE.replace("<T>,", "<T> && __is_integral(make_scalar_t<T>),")
    yield "metal", "simd_and simd_or simd_xor quad_and quad_or quad_xor", f"{integral}(T);"
    for signature, names in _OTHERS.items():
        yield "metal", names, f"{signature};"
    for form, (bits, width) in _PACKED_FORMATS.items():
        unpacked = form.replace("srgb_unorm4x8", "unorm4x8_srgb")
        for scalar in _FLOATS:
            yield "metal", f"pack_{scalar}_to_{form}", f"{bits} @({scalar}{width});"
            yield "metal", f"unpack_{unpacked}_to_{scalar}", f"{scalar}{width} @({bits});"
    for signature, names, values in _ATOMICS:
        names = " ".join(f"atomic_{name}_explicit" for name in names.split())
        for value in values.split():
            for space in ("device",) if value in ("float", "ulong") else ("device", "threadgroup"):
                atomic = f"volatile {space} atomic<{value}>"
                yield "metal", names, _fill(signature, A=atomic, S=value) + ";"


@cache
def _functions(bfloat: bool) -> dict[str, str]:
    functions: dict[str, str] = {}
    for namespace, names, declarations in _overloads(bfloat):
        for name in names.split():
            block = f"namespace {namespace} {{ {declarations.replace('@', name)} }}\n"
            functions[name] = functions.get(name, "") + block
    for name in ("clz", "ctz", "popcount"):  # The front end's macros turn the built-ins into these.
        definition = f"constexpr uint {name}(uint x) {{ return x ? __builtin_{name}(x) : 0; }}"
        functions[name] = functions[name].replace(f"uint {name}(uint);", definition)
    return functions


@cache
def _header(name: str) -> str:
    return (Path(__file__).parent / "stdlib" / name).read_text(encoding="utf-8")


def _components(names: Set[str]) -> str:
    swizzles = sorted(name for name in names if re.fullmatch("[xyzw]{1,4}|[rgba]{1,4}", name))
    structs = []
    for width in (2, 3, 4):
        letters = set("xyzw"[:width] + "rgba"[:width])
        members = " ".join(
            f"MSL_{'WRITE' if len(set(name)) == len(name) else 'READ'}({len(name)}, {name})"
            for name in swizzles
            if letters.issuperset(name)
        )
        structs.append(f"MSL_COMPONENTS({width}, {members})")
    return " ".join(structs)


def prelude(names: Set[str], version: int, *, library: bool) -> str:
    """C++ for OpenCL that declares what Metal does, for a source that mentions only `names`.

    Without `library`, only what exists before any of Metal's headers is included.
    """
    parts = [
        _SPACES,
        f"#define MSL_VERSION {version}",
        f"#define MSL_NAMED_COMPONENTS {_components(names)}",
        *map(_header, ("traits.h", "vectors.h", "signatures.h")),
    ]
    if library:
        parts += [_header("objects.h"), _CROSSES_LANES]
        if any(re.match(r"(texture|depth)(\dd|cube|_buffer)|sampler$", name) for name in names):
            parts.append(_header("textures.h"))
        functions = _functions(version >= 310 and any("bfloat" in name for name in names))
        parts += (functions[name] for name in sorted(functions.keys() & names))
        builtins = sorted(name for name in names if name.startswith("__metal_"))
        parts += (f"template <class T, class... A> T {name}(T, A...);" for name in builtins)
    text = "\n".join(parts)
    macros = sorted(set(re.findall(r"#define (MSL_\w+)", text)))
    return text + "".join(f"\n#undef {macro}" for macro in macros) + "\n"
