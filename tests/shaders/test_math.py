"""metalcore::math against the C library in long double, and erf against mpmath."""

import functools
import runpy
from pathlib import Path

import mpmath
import numpy as np
import pytest

from harness.comparison import assert_same_bits, ulps
from harness.expressions import EMULATED, Expressions
from harness.operands import edges, every_choice

pytestmark = [
    pytest.mark.not_on("sanitizer"),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.skipif(
        np.finfo(np.longdouble).nmant < 63, reason="long double is no more precise than double"
    ),
]

COUNT = 40_000
KINDS = {"float": np.float32, "native": np.float64, "emulated": np.float64}
CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
SMOOTH = ["sqrt", "exp", "expm1", "log", "log1p", "log2", "log10"]
SMOOTH += CIRCULAR + [f"{name}h" for name in CIRCULAR]
UNARY = [*SMOOTH, "exp2", "erf"]
BINARY = ["pow", "atan2", "hypot"]
EXACT = ["remainder", "floor_divide", "nextafter", "maximum", "minimum"]


@pytest.fixture(scope="module", params=KINDS)
def kind(request, device):
    if request.param == "native" and "float64" not in device.features:
        pytest.skip("the device has no doubles")
    return request.param


def compiled(device, kind, shape, table):
    operand = shape.format("float" if kind == "float" else "f64")
    return Expressions(device, operand, table, EMULATED if kind == "emulated" else None)


@pytest.fixture(scope="module")
def real(device, kind):
    table = {name: f"math::{name}(a)" for name in [*UNARY, "sign"]}
    table |= {name: f"math::{name}(a, b)" for name in [*BINARY, *EXACT, "logaddexp"]}
    return compiled(device, kind, "{}", table)


def spread(rng, dtype, count):
    """Over all exponents, moderate, around ±1, up to exp's limits, and near multiples of π / 2."""
    info, n = np.finfo(dtype), count // 8
    signs = rng.choice([-1, 1], n)
    parts = [
        signs * 2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, n),
        signs * 2 ** rng.uniform(-info.nmant - 4, info.nmant + 4, n),
        signs * (1 + rng.normal(size=n) * 2 ** rng.uniform(-info.nmant, 0, n)),
        rng.uniform(-1.06, 1.01, n) * np.log(info.max),
        np.rint(signs * 2 ** rng.uniform(0, 20, n)) * (np.pi / 2)
        + rng.choice([-1, 0, 1], n) * 2 ** rng.uniform(-30, -10, n),
        rng.uniform(-1, 1, n),
        rng.uniform(-7, 7, 2 * n),
    ]
    return rng.permutation(np.concatenate(parts)).astype(dtype)


def operands_of(name, dtype, count):
    rng = np.random.default_rng(1)
    a, b = spread(rng, dtype, count), spread(rng, dtype, count)
    if name in UNARY:
        return [np.concatenate([edges(dtype), a])]
    if name == "pow":
        a[::2] = np.abs(a[::2])
        b[::2] = rng.uniform(-1.06, 1.01, count // 2) * np.log(np.finfo(dtype).max) / np.log(a[::2])
        b[1::4] = np.rint(b[1::4])
    return [np.concatenate(x) for x in zip(every_choice(edges(dtype), 2), (a, b), strict=True)]


def erf(x):
    with mpmath.workprec(80):
        return np.array([np.longdouble(str(mpmath.erf(float(v)))) if v else v for v in x])


@functools.cache
def cases(name, dtype, count=COUNT):
    operands = operands_of(name, dtype, count // 10 if name == "erf" else count)
    function = erf if name == "erf" else getattr(np, name)
    return operands, function(*(x.astype(np.longdouble) for x in operands))


def comparable(device, dtype, *arrays):
    """Leaves out the floats whose last digits a device may flush to zero."""
    if dtype == np.float64 or "denormals" in device.features:
        return np.full(len(arrays[0]), True)
    least = np.finfo(dtype).tiny / np.finfo(dtype).eps
    return ~np.any([(x != 0) & (np.abs(x) < least) for x in arrays], axis=0)


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_real_function_is_within_its_bound(device, kind, real, name):
    operands, exact = cases(name, KINDS[kind])
    got = real(name, *operands)
    error = np.where(comparable(device, KINDS[kind], *operands, exact), ulps(got, exact), 0)
    worst = error.argmax()
    bound = 1 if kind == "emulated" and name not in ("erf", "hypot") else 4
    assert error[worst] <= bound, [x[worst] for x in (*operands, got, exact)]


@pytest.mark.parametrize("kind", ["emulated"], indirect=True)
def test_the_double_closest_to_a_multiple_of_half_pi_is_reduced_in_full(real):
    x = np.ldexp([6381956970095103.0], 797)
    with mpmath.workprec(1200):
        assert real("cos", x)[0] == float(mpmath.cos(x[0]))


@pytest.mark.parametrize("name", EXACT)
def test_exact_function_matches_numpy(device, kind, real, name):
    a, b = operands_of(name, KINDS[kind], COUNT)
    expected = getattr(np, name)(a, b)
    kept = comparable(device, KINDS[kind], a, b, expected, np.fmod(a, b))
    if name in ("maximum", "minimum"):
        kept &= (a != 0) | (b != 0)
    assert_same_bits(real(name, a, b)[kept], expected[kept], a[kept], b[kept])


def test_sign_and_logaddexp_match_numpy(device, kind, real):
    a, b = operands_of("logaddexp", KINDS[kind], COUNT)
    kept, eps = comparable(device, KINDS[kind], a), np.finfo(a.dtype).eps
    assert_same_bits(real("sign", a)[kept], np.sign(a)[kept])
    np.testing.assert_allclose(real("logaddexp", a, b), np.logaddexp(a, b), 4 * eps, 2 * eps)


OPERATORS = {"a * b": np.multiply, "a / b": np.divide, "a + b": np.add, "a - b": np.subtract}


@pytest.fixture(scope="module")
def complex_(device, kind):
    table = {name: f"math::{name}(a)" for name in [*SMOOTH, "sign", "round"]}
    table |= {"abs": "T(math::abs(a))", "pow": "math::pow(a, b)", "a < b": "T(a < b)"}
    return compiled(device, kind, "complex<{}>", table | {text: text for text in OPERATORS})


def joined(re, im):
    return np.stack([re, im], axis=1).view(np.result_type(re, np.complex64))[:, 0]


def complex_oracle(name, z):
    """NumPy's own expm1 and log1p of complex numbers cancel near zero."""
    z = z.astype(np.clongdouble)
    if name == "expm1":
        return np.where(np.abs(z.real) < 1, 2 * np.exp(z / 2) * np.sinh(z / 2), np.exp(z) - 1)
    if name == "log1p":
        return np.where(
            np.abs(z) < 0.5, 2 * np.arctanh(z / (2 + z)), np.log(joined(z.real + 1, z.imag))
        )
    return getattr(np, name)(z).astype(np.clongdouble)


@pytest.mark.parametrize("name", [*SMOOTH, "sign", "round", "abs"])
def test_complex_function_is_accurate_in_norm(device, kind, complex_, name):
    rng, dtype = np.random.default_rng(2), KINDS[kind]
    finite = edges(dtype)[np.isfinite(edges(dtype))]
    z = joined(spread(rng, dtype, 4000), spread(rng, dtype, 4000))
    z = np.concatenate([z, joined(*every_choice(finite[::2], 2))])
    got, exact, info = complex_(name, z), complex_oracle(name, z), np.finfo(dtype)
    kept = comparable(device, dtype, z.real, z.imag, np.abs(exact)) & (np.abs(exact) < info.max)
    kept &= np.abs(z) > info.tiny if name == "sign" else True
    error = np.where(kept, np.abs(got - exact) / (np.abs(exact) + info.tiny) / info.eps, 0)
    worst = error.argmax()
    assert error[worst] <= 6, (z[worst], got[worst], exact[worst])


@pytest.mark.parametrize("name", [name for name in SMOOTH if name not in ("expm1", "log1p")])
def test_complex_function_has_the_special_cases_and_cuts_of_c99(kind, complex_, name):
    values = np.array([0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, np.inf, -np.inf, np.nan], KINDS[kind])
    z = joined(*every_choice(values, 2))
    got, expected = complex_(name, z), getattr(np, name)(z.astype(np.complex128))
    # With a NaN in the argument, or in the result's other part, C leaves most signs open.
    signed = ~np.isnan(z) & ~np.isnan(expected) & ~(np.isinf(z.real) & np.isinf(z.imag))
    for ours, theirs in (got.real, expected.real), (got.imag, expected.imag):
        np.testing.assert_allclose(np.abs(ours), np.abs(theirs), 1e-5, 0)
        wrong = signed & (np.signbit(ours) != np.signbit(theirs))
        assert not wrong.any(), (z[wrong], got[wrong], expected[wrong])


def test_complex_operators_and_powers_match_numpy(kind, complex_):
    rng, dtype = np.random.default_rng(3), KINDS[kind]
    a, b = (joined(*rng.normal(size=(2, 2000)).astype(dtype)) for _ in range(2))
    b[::3], a[:6], eps = rng.integers(-5, 6, len(b[::3])), 0, np.finfo(dtype).eps
    for text, function in (OPERATORS | {"pow": np.pow, "a < b": np.less}).items():
        expected = function(a, b)
        finite = np.isfinite(expected)
        got = complex_(text, a, b)
        np.testing.assert_allclose(
            got[finite], expected[finite], (32 if text == "pow" else 4) * eps
        )
        assert not np.isfinite(got[~finite]).any()


def test_the_constants_are_those_that_their_script_writes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "shader_constants.py"))
    for path, text in script["HEADERS"].items():
        assert (script["SHADERS"] / path).read_text(encoding="utf-8") == text()
