"""Computes the constants and polynomial coefficients of the math shaders, with mpmath.

python tools/shader_constants.py    # rewrites the headers
"""

import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import mpmath as mp

SHADERS = Path(__file__).parent.parent / "cpp" / "shaders"


def header(summary: str, include: str, namespace: str, parts: list[str]) -> str:
    return (
        f"// {summary} Written by tools/shader_constants.py.\n// clang-format off\n#pragma once\n\n"
        f"#include <{include}>\n\nnamespace metalcore {{\nnamespace {namespace} {{\n\n"
        + "\n".join(parts)
        + f"\n}}  // namespace {namespace}\n}}  // namespace metalcore\n"
    )


def word(value: mp.mpf, fraction_bits: int) -> str:
    return f"0x{int(mp.floor(mp.ldexp(value, fraction_bits))) % 2**64:016x}ul"


def table(comment: str, name: str, words: Iterable[str]) -> str:
    items = list(words)
    rows = ",\n".join("    " + ", ".join(items[i : i + 4]) for i in range(0, len(items), 4))
    return f"/// {comment}\nconstant ulong {name}[] = {{\n{rows}}};\n"


def scalar(comment: str, name: str, value: mp.mpf, fraction_bits: int) -> str:
    return (
        f"/// {comment} · 2^{fraction_bits}.\n"
        f"constant constexpr ulong {name} = {word(value, fraction_bits)};\n"
    )


@mp.workprec(1500)
def fixed_point_header() -> str:
    parts = [
        scalar("π / 2", "kHalfPi", mp.pi / 2, 63),
        scalar("The low word of π / 2", "kHalfPiTail", mp.pi / 2, 127),
        scalar("sqrt(2)", "kSqrt2", mp.sqrt(2), 63),
        scalar("log2(e)", "kLog2E", 1 / mp.ln2, 63),
        scalar("log10(e)", "kLog10E", 1 / mp.ln10, 65),
        table("The first 128 bits of ln(2).", "kLn2", (word(mp.ln2, n) for n in (64, 128))),
        table(
            "2^63 / n!.", "kInverseFactorials", (word(1 / mp.factorial(n), 63) for n in range(20))
        ),
        table(
            "2^63 / (2 n + 1).",
            "kInverseOdds",
            (word(mp.mpf(1) / (2 * n + 1), 63) for n in range(14)),
        ),
        table(
            "atan(n / 4) · 2^64.",
            "kAtanOfQuarters",
            (word(mp.atan(mp.mpf(n) / 4), 64) for n in range(5)),
        ),
        table(
            "2 / π, from 64 bits before the point.",
            "kTwoOverPi",
            (word(2 / mp.pi, 64 * n) for n in range(20)),
        ),
    ]
    return header("Fixed-point constants of the software functions.", "metal_stdlib", "ieee", parts)


def literal(value: mp.mpf, kind: str) -> str:
    if kind == "float":
        return f"{struct.unpack('f', struct.pack('f', float(value)))[0]:.8e}f"
    return f"f64_from_bits(0x{struct.pack('>d', float(value)).hex()}ul)"


def polynomial(
    comment: str,
    name: str,
    function: Callable[[mp.mpf], mp.mpf],
    interval: tuple[float, float],
    terms: dict[str, int],
) -> str:
    """Chebyshev interpolants. An even count of terms puts no node on a removable singularity."""
    text = f"/// {comment}\n"
    for kind, count in terms.items():
        first, *rest = (literal(c, kind) for c in mp.chebyfit(function, interval, count))
        steps = "".join(f"  sum = fma(sum, x, {coefficient});\n" for coefficient in rest)
        text += f"inline {kind} {name}({kind} x) {{\n  {kind} sum = {first};\n{steps}  return sum;\n}}\n"
    return text


def scaled_erfc(x: mp.mpf) -> mp.mpf:
    t = 2 * (1 + x) / (1 - x)
    return mp.erfc(t) * mp.exp(t * t)


def members_of(kind: str, constants: dict[str, mp.mpf]) -> str:
    return "".join(
        f"  static {kind} {name}() {{ return {literal(value, kind)}; }}\n"
        for name, value in constants.items()
    )


@mp.workprec(200)
def constants_header() -> str:
    constants = {"ln2": mp.ln2, "log2e": 1 / mp.ln2, "log10e": 1 / mp.ln10, "half_pi": mp.pi / 2}
    parts = ["template <typename Real>\nstruct Constants {};\n"]
    for kind in ("float", "f64"):
        cosines = [literal(mp.cospi(mp.mpf(n) / 16), kind) for n in range(8)]
        choices = "".join(f"n == {n} ? {cosines[n]} :\n           " for n in range(1, 7))
        parts.append(
            f"template <>\nstruct Constants<{kind}> {{\n{members_of(kind, constants)}"
            "  /// cos(2π n / 32), for n from 1 to 7.\n"
            f"  static {kind} cos_of_32nds(int n) {{\n    return {choices}{cosines[7]};\n  }}\n}};\n"
        )
    return header("Constants in float and f64.", "metalcore/float64.h", "math", parts)


@mp.workprec(200)
def polynomials_header() -> str:
    parts = [
        "namespace fitted {\n",
        polynomial(
            "(e^x - 1 - x) / x^2 on [-1, 1].",
            "expm1_tail",
            lambda x: (mp.expm1(x) - x) / x**2,
            (-1, 1),
            {"float": 8, "f64": 14},
        ),
        polynomial(
            "erf(t) / t - 1, where x = t^2, for t in [0, 1].",
            "erf_tail",
            lambda x: mp.erf(mp.sqrt(x)) / mp.sqrt(x) - 1,
            (0, 1),
            {"float": 7, "f64": 13},
        ),
        polynomial(
            "erfc(t) e^(t^2), where x = (t - 2) / (t + 2), for t in [1, 6].",
            "scaled_erfc",
            scaled_erfc,
            (-1 / 3, 1 / 2),
            {"float": 8, "f64": 17},
        ),
        polynomial(
            "log((1 + s) / (1 - s)) / s, where x = s^2, for |s| up to 0.172.",
            "log_of_ratio",
            lambda x: 2 * mp.atanh(mp.sqrt(x)) / mp.sqrt(x),
            (0, 0.0295),
            {"float": 4, "f64": 8},
        ),
        polynomial(
            "cos(t π / 4), where x = t^2, for |t| up to 1.",
            "cos_of_eighths",
            lambda x: mp.cospi(mp.sqrt(x) / 4),
            (0, 1),
            {"float": 5, "f64": 8},
        ),
        polynomial(
            "sin(t π / 4) / t, where x = t^2, for |t| up to 1.",
            "sin_of_eighths",
            lambda x: mp.sinpi(mp.sqrt(x) / 4) / mp.sqrt(x),
            (0, 1),
            {"float": 4, "f64": 7},
        ),
        "}  // namespace fitted\n",
    ]
    return header("Fitted polynomials.", "metalcore/math/primitives.h", "math", parts)


HEADERS = {
    "float64/constants.h": fixed_point_header,
    "math/constants.h": constants_header,
    "math/polynomials.h": polynomials_header,
}

if __name__ == "__main__":
    for path, text in HEADERS.items():
        (SHADERS / path).write_text(text(), encoding="utf-8")
