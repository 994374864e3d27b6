"""Computes the constants and polynomial coefficients of the math shaders, with mpmath.

python tools/shader_constants.py    # rewrites the two headers
"""

import struct
from collections.abc import Callable, Iterable
from pathlib import Path

import mpmath as mp

SHADERS = Path(__file__).parent.parent / "cpp" / "shaders"
NOTICE = "// Written by tools/shader_constants.py.\n// clang-format off\n#pragma once\n"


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
    return (
        f"// Fixed-point constants of the software elementary functions.\n{NOTICE}\n"
        "#include <metal_stdlib>\n\nnamespace metalcore {\nnamespace ieee {\n\n"
        + "\n".join(parts)
        + "\n}  // namespace ieee\n}  // namespace metalcore\n"
    )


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
        steps = "".join(f"  sum = sum * x + {coefficient};\n" for coefficient in rest)
        text += f"inline {kind} {name}({kind} x) {{\n  {kind} sum = {first};\n{steps}  return sum;\n}}\n"
    return text


def scaled_erfc(x: mp.mpf) -> mp.mpf:
    t = 2 * (1 + x) / (1 - x)
    return mp.erfc(t) * mp.exp(t * t)


@mp.workprec(200)
def coefficients_header() -> str:
    constants = {"ln2": mp.ln2, "log2e": 1 / mp.ln2, "log10e": 1 / mp.ln10, "half_pi": mp.pi / 2}
    parts = ["template <typename T>\nstruct Constants {};\n"]
    for kind in ("float", "f64"):
        members = "".join(
            f"  static {kind} {name}() {{ return {literal(value, kind)}; }}\n"
            for name, value in constants.items()
        )
        parts.append(f"template <>\nstruct Constants<{kind}> {{\n{members}}};\n")
    parts += [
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
        "}  // namespace fitted",
    ]
    return (
        f"// Constants and fitted polynomials of metalcore::math.\n{NOTICE}\n"
        "#include <metalcore/float64.h>\n\nnamespace metalcore {\nnamespace math {\n\n"
        + "\n".join(parts)
        + "\n}  // namespace math\n}  // namespace metalcore\n"
    )


if __name__ == "__main__":
    (SHADERS / "float64" / "constants.h").write_text(fixed_point_header(), encoding="utf-8")
    (SHADERS / "math" / "coefficients.h").write_text(coefficients_header(), encoding="utf-8")
