"""The functions of real numbers, against NumPy in float64 and the specification's error bounds."""

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    1.5,
    2.5,
    2,
    1e-40,
    88.7,
    -103,
    1e30,
    np.inf,
    -np.inf,
    np.nan,
]


def half_turns(x, quarters):
    """sin(pi * (x + quarters / 2)), exact at the zeros."""
    within = np.fmod(x, 2) + quarters / 2
    return np.sin(np.pi * (within - np.rint(within))) * (-1.0) ** np.rint(within)


# An expression, its value, and the units in the last place by which it may be off.
FUNCTIONS = {
    "acos(x)": (lambda x, y: np.arccos(x), 4),
    "acosh(x)": (lambda x, y: np.arccosh(x), 4),
    "asin(x)": (lambda x, y: np.arcsin(x), 4),
    "asinh(x)": (lambda x, y: np.arcsinh(x), 4),
    "atan(x)": (lambda x, y: np.arctan(x), 5),
    "atan2(x, y)": (np.arctan2, 6),
    "atanh(x)": (lambda x, y: np.arctanh(x), 5),
    "ceil(x)": (lambda x, y: np.ceil(x), 0),
    "copysign(x, y)": (np.copysign, 0),
    "cos(x)": (lambda x, y: np.cos(x), 4),
    "cosh(x)": (lambda x, y: np.cosh(x), 4),
    "cospi(x)": (lambda x, y: half_turns(x, 1), 4),
    "divide(x, y)": (np.divide, 0),
    "exp(x)": (lambda x, y: np.exp(x), 4),
    "exp2(x)": (lambda x, y: np.exp2(x), 4),
    "exp10(x)": (lambda x, y: 10**x, 4),
    "fabs(x)": (lambda x, y: abs(x), 0),
    "fdim(x, y)": (lambda x, y: np.where(x <= y, 0, x - y), 0),
    "floor(x)": (lambda x, y: np.floor(x), 0),
    "fma(x, y, x)": (lambda x, y: x * y + x, 1),
    "fmax(x, y)": (np.fmax, 0),
    "fmin(x, y)": (np.fmin, 0),
    "fmod(x, y)": (np.fmod, 0),
    "log(x)": (lambda x, y: np.log(x), 4),
    "log2(x)": (lambda x, y: np.log2(x), 4),
    "log10(x)": (lambda x, y: np.log10(x), 4),
    "max(x, y)": (np.fmax, 0),
    "min(x, y)": (np.fmin, 0),
    "pow(x, y)": (np.power, 16),
    "precise::sqrt(x)": (lambda x, y: np.sqrt(x), 0),
    "rint(x)": (lambda x, y: np.rint(x), 0),
    "round(x)": (lambda x, y: np.trunc(x + np.copysign(0.5, x)), 0),
    "rsqrt(x)": (lambda x, y: 1 / np.sqrt(x), 2),
    "saturate(x)": (lambda x, y: np.fmin(np.fmax(x, 0), 1), 0),
    "sign(x)": (lambda x, y: np.nan_to_num(np.sign(x)), 0),
    "sin(x)": (lambda x, y: np.sin(x), 4),
    "sinh(x)": (lambda x, y: np.sinh(x), 4),
    "sinpi(x)": (lambda x, y: half_turns(x, 0), 4),
    "step(x, y)": (lambda x, y: 1.0 - (y < x), 0),
    "tan(x)": (lambda x, y: np.tan(x), 6),
    "tanh(x)": (lambda x, y: np.tanh(x), 5),
    "trunc(x)": (lambda x, y: np.trunc(x), 0),
    "x + y": (np.add, 0),
    "x * y": (np.multiply, 0),
    "x / y": (np.divide, 0),
}


def operands(dtype):
    rng = np.random.default_rng(1)
    anything = rng.integers(0, 256, (2, 2048 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    moderate = rng.standard_normal((2, 3, 1024)) * [[0.5], [3], [40]]
    special = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
    both = np.hstack([anything, moderate.reshape(2, -1), special]).astype(dtype)
    return np.where(np.isnan(both), dtype(np.nan), both)


def assert_ulps(got, exact, ulps, what):
    rounded = exact.astype(got.dtype)
    same = (got == rounded) | (np.isnan(got) & np.isnan(exact))
    near = abs(got - exact) <= ulps * np.spacing(abs(rounded)).astype(np.float64)
    wrong = ~(same | near)
    assert not wrong.any(), f"{what}: got {got[wrong][:4]}, expected {exact[wrong][:4]}"


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("half", np.float16)])
def test_functions_stay_within_their_bounds(device, evaluate, kind, dtype):
    x, y = operands(dtype)
    for expression, got in evaluate(FUNCTIONS, kind, x=x, y=y).items():
        function, ulps = FUNCTIONS[expression]
        exact = function(x.astype(np.float64), y.astype(np.float64))
        # Metal may flush a subnormal float to zero.
        subnormal = np.any([(v != 0) & (abs(v.astype("f8")) < 2.0**-126) for v in (x, y, exact)], 0)
        kept = ~subnormal | ("denormals" in device.features)
        bound = min(ulps, 1) if kind == "half" else ulps
        assert_ulps(got[kept], exact[kept], bound, expression)


@pytest.mark.devices("cpu", "sanitizer")
@pytest.mark.unposed
def test_wide_vectors_stay_within_the_same_bounds(device):
    names = [
        "exp(x)",
        "exp2(x)",
        "log(x)",
        "log2(x)",
        "tanh(x)",
        "fmax(x, y)",
        "min(x, y)",
        "sin(x)",
    ]
    body = "".join(f"out[{n} * count + i] = {name};" for n, name in enumerate(names))
    kernel = device.compile(f"""
        #include <metal_stdlib>
        using namespace metal;
        using Wide = vec<float, METALCORE_WIDE_VECTORS / 2>;
        kernel void k(device const Wide* a, device const Wide* b, device Wide* out,
                      uint i [[thread_position_in_grid]], uint count [[threads_per_grid]]) {{
          const Wide x = a[i], y = b[i];
          {body}
        }}""")["k"]
    x, y = operands(np.float32)
    out = np.zeros((len(names), len(x)), np.float32)
    kernel(x, y, out, grid=len(x) // kernel.parameters[0].lanes)
    for name, got in zip(names, out, strict=True):
        function, ulps = FUNCTIONS[name]
        assert_ulps(got, function(x.astype(np.float64), y.astype(np.float64)), ulps, name)


def test_fast_and_common_functions_on_vectors(expect):
    x, y, z = np.random.default_rng(2).uniform(0.1, 3, (3, 100, 3)).astype(np.float32)
    t = np.clip((z - x) / (y + 3 - x), 0, 1)
    names = ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "tanh")
    table = {f"fast::{name}(x)": getattr(np, name)(x) for name in names}
    table |= {
        "fast::divide(x, y)": x / y,
        "powr(x, y)": x**y,
        "tanpi(x / 8)": np.tan(np.pi * x / 8),
        "fract(-x)": -x - np.floor(-x),
        "mix(x, y, 0.25)": 0.75 * x + 0.25 * y,
        "smoothstep(x, y + 3, z)": t * t * (3 - 2 * t),
        "clamp(x, 1, 2)": np.clip(x, 1, 2),
        "max3(x, y, z)": np.max([x, y, z], 0),
        "fmin3(x, y, z)": np.min([x, y, z], 0),
        "median3(x, y, z)": np.median([x, y, z], 0),
        "ldexp(x, int3(y))": np.ldexp(x, y.astype(int)),
        "ilogb(x)": np.floor(np.log2(x)),
    }
    expect(table, "float3", 2e-5, x=x, y=y, z=z)


def test_functions_with_a_second_result(build):
    x, out = np.float32([-2.75, 1, 0.3, 1e6]), np.zeros((7, 4), np.float32)
    build("""
        kernel void k(device const float4* x, device float4* out) {
          int4 exponent;
          float4 whole, cosine;
          out[0] = frexp(*x, exponent), out[1] = float4(exponent);
          out[2] = modf(*x, whole), out[3] = whole;
          out[4] = sincos(*x, cosine), out[5] = cosine;
          out[6] = nextafter(*x, 1.0f) - *x;
        }""")(x, out, grid=1)
    step = np.nextafter(x, np.float32(1)) - x
    np.testing.assert_allclose(out, [*np.frexp(x), *np.modf(x), np.sin(x), np.cos(x), step], 1e-6)


def test_classification(expect):
    x, y = operands(np.float32)
    table = {
        f"{name}(x)": getattr(np, name)(x) for name in ("isnan", "isinf", "isfinite", "signbit")
    }
    table["isnormal(x)"] = np.isfinite(x) & (abs(x) >= 2.0**-126)
    table["isunordered(x, y)"] = np.isnan(x) | np.isnan(y)
    table["isinf(half(x))"] = np.isinf(x.astype(np.float16))
    expect(table, "bool", x=x, y=y)


@pytest.mark.parametrize("extra", ["", " + simd_sum(0)"], ids=["in a loop", "on fibers"])
def test_every_half_converts_and_rounds_to_nearest_even(expect, extra):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    between = halves.astype(np.float32) / 2 + np.roll(halves, -1).astype(np.float32) / 2
    table = {f"float(h){extra}": halves, "half(x)": between.astype(np.float16)}
    for direction in ("INFINITY", "-INFINITY"):
        beside = np.nextafter(between, np.float32(direction))
        table[f"half(nextafter(x, {direction}))"] = beside.astype(np.float16)
    expect(table, "float", h=halves, x=between)


def test_bfloat_rounds_to_nearest_even(expect):
    def rounded(values):
        mantissa, exponent = np.frexp(values.astype(np.float64))
        return np.ldexp(np.rint(256 * mantissa) / 256, exponent)

    x = np.append(np.random.default_rng(3).standard_normal(500), np.arange(256, 300)).astype("f4")
    table = {
        "bfloat(x)": rounded(x),
        "bfloat(x) * bfloat(x)": rounded(rounded(x) ** 2),
        "bfloat(x) + 0.7bf": rounded(rounded(x) + rounded(np.float32(0.7))),
        "bfloat(x) * 0.5f + 1": rounded(x) * 0.5 + 1,
        "-bfloat4(bfloat(x)).w": -rounded(x),
        "bfloat(x) < 0": x < 0,
    }
    expect(table, "float", x=x)


def test_limits_and_constants(expect):
    table = {
        "M_PI_F": np.pi,
        "M_LN2_H": np.float16(np.log(2)),
        "MAXHALF": 65504,
        "x + FLT_MIN": 2.0**-126,
    }
    for kind, info in (("float", np.finfo("f4")), ("half", np.finfo("f2"))):
        members = {
            "max()": info.max,
            "min()": info.tiny,
            "lowest()": info.min,
            "epsilon()": info.eps,
        }
        members |= {"infinity()": np.inf, "quiet_NaN()": np.nan, "digits": info.nmant + 1}
        members |= {"denorm_min()": info.smallest_subnormal, "max_exponent": info.maxexp}
        table |= {f"numeric_limits<{kind}>::{name}": value for name, value in members.items()}
    for kind, info in (
        ("char", np.iinfo("i1")),
        ("ushort", np.iinfo("u2")),
        ("long", np.iinfo("i8")),
    ):
        table |= {
            f"numeric_limits<{kind}>::{end}()": float(getattr(info, end)) for end in ("min", "max")
        }
    table["numeric_limits<bfloat>::epsilon()"] = 2.0**-7
    expect(table, "float", x=np.zeros(1, np.float32))
