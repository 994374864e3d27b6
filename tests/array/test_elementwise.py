"""Every operation against NumPy. Many share one kernel, since a compile is what a test costs."""

import operator
import zlib

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.operands import DTYPES, bfloat16, random_shape, strided, values
from metalcore.graph.operations import OPERATIONS

UFUNCS = {name: operation.ufunc for name, operation in OPERATIONS.items() if operation.ufunc}
ROUNDED = set(
    [
        "acos",
        "acosh",
        "asin",
        "asinh",
        "atan",
        "atan2",
        "atanh",
        "cos",
        "cosh",
        "exp",
        "exp2",
        "expm1",
        "hypot",
        "log",
        "log10",
        "log1p",
        "log2",
        "logaddexp",
        "pow",
        "sin",
        "sinh",
        "tan",
        "tanh",
    ]
)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def expected_of(name, hosts):
    """NumPy's result, or `None` where it has none. bfloat16 is float32, rounded."""
    if name == "exp2" and hosts[0].dtype.kind == "c":
        return None
    short = hosts[0].dtype == bfloat16 and name != "nextafter"
    try:
        result = UFUNCS[name](*(host.astype("f4") if short else host for host in hosts))
    except TypeError:
        return None
    return result.astype(bfloat16) if short and result.dtype == np.float32 else result


def operands_of(rng, name, dtypes):
    hosts = [values(rng, (3, 67), dtype, edges=True) for dtype in dtypes[: UFUNCS[name].nin]]
    if name == "pow" and hosts[1].dtype.kind == "i":
        hosts[1] &= 7
    if name == "reciprocal" and hosts[0].dtype.kind in "biu":
        hosts[0][hosts[0] == 0] = 1
    return hosts


def tolerance_of(name, hosts):
    inexact = name in ROUNDED or any(host.dtype.kind == "c" for host in hosts)
    return (64 if name == "pow" else 8) * inexact


def compare_in_batches(device, names, dtype, size=12):
    """Selects among several operations' results by row, so that they fuse into one kernel."""
    rng = np.random.default_rng(0)
    by_result = {}
    for name in names:
        hosts = operands_of(rng, name, [dtype, dtype])
        if (expected := expected_of(name, hosts)) is not None:
            by_result.setdefault(expected.dtype, []).append((name, hosts, expected))
    for cases in by_result.values():
        for start in range(0, len(cases), size):
            batch = cases[start : start + size]
            x, y = (mc.asarray(np.stack([c[1][n] for c in batch]), device=device) for n in (0, -1))
            rows = mc.asarray(np.arange(len(batch), dtype="i1")[:, None, None], device=device)
            fused = None
            for row, (name, hosts, expected) in enumerate(batch):
                result = getattr(mc, name)(*(x, y)[: len(hosts)])
                assert result.dtype == expected.dtype, name
                fused = result if fused is None else mc.where(rows == row, result, fused)
            del result
            mc.eval(fused)
            for row, (name, hosts, expected) in enumerate(batch):
                same(fused[row], expected, tolerance_of(name, hosts), name)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "c8"])
def test_every_operation(device, dtype):
    names = [name for name in UFUNCS if dtype[0] in OPERATIONS[name].callees or "logical" in name]
    compare_in_batches(device, names, np.dtype(dtype), 8)


@pytest.mark.parametrize("dtype", [d for d in DTYPES if d not in ("f4", "f8", "i4", "c8")], ids=str)
def test_a_sample_of_operations_for_each_other_dtype(device, dtype):
    rng = np.random.default_rng(
        zlib.crc32(f"{device.driver}{device.features & {'sanitizer'}}{dtype}".encode())
    )
    hosts = [np.ones(1, dtype)] * 2
    closed = [
        n for n in UFUNCS if getattr(expected_of(n, hosts[: UFUNCS[n].nin]), "dtype", "") == dtype
    ]
    cheap = [name for name in closed if name not in ROUNDED]
    rounded = sorted(set(closed) & ROUNDED)
    names = [*rng.choice(cheap, 7, replace=False), *rng.permutation(rounded)[:1]]
    compare_in_batches(device, map(str, names), dtype)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_operation_for_every_dtype(device, dtype):
    compare_in_batches(device, UFUNCS, dtype, 8)


@pytest.mark.devices("cpu")
def test_result_dtypes_and_refusals_are_numpys(device):
    plain = [dtype for dtype in DTYPES if dtype != bfloat16]
    arrays = {dtype: mc.empty(0, dtype, device=device) for dtype in plain}
    for name, ufunc in UFUNCS.items():
        for first in plain:
            for second in [*plain, True, 3, 2.5, 1j][: None if ufunc.nin == 2 else 1]:
                given = [first, second][: ufunc.nin]
                hosts = [np.empty(0, g) if isinstance(g, np.dtype) else g for g in given]
                ours = [arrays[g] if isinstance(g, np.dtype) else g for g in given]
                try:
                    expected = ufunc(*hosts).dtype
                except TypeError:
                    with pytest.raises(TypeError, match=name):
                        getattr(mc, name)(*ours)
                else:
                    if name != "exp2" or expected.kind != "c":
                        assert getattr(mc, name)(*ours).dtype == expected, (name, given)


def convert(device, source, target):
    host = values(np.random.default_rng(1), 200, source, edges=target.kind not in "iu")
    if source.kind not in "biu" and target.kind == "u":
        host = np.abs(host).astype(source)
    real = host.real if source.kind == "c" and target.kind not in "bc" else host
    expected = (real.astype("f4") if source == bfloat16 else real).astype(target)
    same(mc.asarray(host, device=device).astype(target), expected, context=(source, target))


def test_conversions_along_a_chain_of_every_dtype(device):
    host = np.abs(values(np.random.default_rng(2), 200, "f8")) * 9
    array = mc.asarray(host, device=device)
    for dtype in [
        "c16",
        "c8",
        "f4",
        "f8",
        "f2",
        "f4",
        bfloat16,
        "f4",
        "u8",
        "i1",
        "u2",
        "f8",
        "i8",
    ]:
        host = (host.real if np.dtype(dtype).kind != "c" else host).astype(dtype)
        array = array.astype(dtype)
    same(array, host)


@pytest.mark.exhaustive
@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_conversion(device, source):
    for target in DTYPES:
        convert(device, source, target)


def test_shapes_strides_and_broadcasting(device, exhaustive):
    rng = np.random.default_rng(3)
    for _ in range(60 if exhaustive else 20):
        shape = random_shape(rng, 5)
        other = tuple(1 if rng.random() < 0.3 else n for n in shape)[rng.integers(len(shape) + 1) :]
        x, y = values(rng, shape, "f4"), values(rng, other, "f4")
        same(strided(rng, x, device) - strided(rng, y, device), x - y)
    for shape in [(2500,), (3, 700), (700, 3), (0, 3), (2,) * 9]:
        x, y = values(rng, shape, "f4"), values(rng, shape, "f4")
        same(strided(rng, x, device) - strided(rng, y, device), x - y)


@pytest.mark.devices("cpu")
def test_operators_take_numbers_and_numpy_arrays_on_either_side(device):
    host = np.arange(1, 7, dtype="i4")

    def everything(x, other):
        names = [
            "add",
            "sub",
            "mul",
            "floordiv",
            "mod",
            "and_",
            "or_",
            "xor",
            "lshift",
            "rshift",
            "pow",
            "lt",
            "le",
            "gt",
            "ge",
            "eq",
            "ne",
        ]
        return [getattr(operator, n)(*pair) for n in names for pair in ((x, other), (other, x))]

    array = mc.asarray(host, device=device)
    for other in (3, np.int32(3)):
        same(sum(everything(array, other)), sum(everything(host, other)))
    same(host[::-1] - array, host[::-1] - host)
    same(np.float64(2) / array, 2 / host)
    same(-abs(~+array), -abs(~+host))


@pytest.mark.devices("cpu")
def test_integers_out_of_range_compare_but_do_not_add(device):
    array = mc.asarray([0, 255], "u1", device=device)
    assert ((array < 300) & (array != -1) & (array > -(10**30))).tolist() == [True, True]
    with pytest.raises(OverflowError):
        array + 300
    with pytest.raises(ValueError, match="pow"):
        array.astype("i4") ** -1


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.clip(x, -1, 0.5) + np.round(x, 1) + np.nan_to_num(x, posinf=3, neginf=-3),
        lambda x: np.sinc(np.fmod(x, 0.5)) + abs(x) ** 0.5 + x**2,
        lambda x: np.isclose(x, x[::-1], 0.5, equal_nan=True),
        lambda x: np.angle(np.nan_to_num(x, posinf=3, neginf=-3) + 1j, deg=True),
    ],
)
def test_composite_functions(device, function):
    host = values(np.random.default_rng(4), 99, "f8", edges=True)
    same(function(mc.asarray(host, device=device)), function(host), 4)


def test_float64_is_not_narrowed(device):
    x = mc.asarray([2**-40, 1e300], mc.float64, device=device)
    assert ((1 + x) - 1).tolist()[0] == 2**-40
    assert (x * 10).tolist()[1] == 1e301


def test_a_transposed_view_is_not_taken_for_contiguous(device):
    x = mc.linspace(-1, 1, 6, device=device).reshape(2, 3).T
    np.testing.assert_allclose(mc.log1p(mc.exp(x))[0].read(), [0.3133, 0.7981], atol=1e-4)


def test_emulated_float64_is_chosen_by_the_environment(run_python):
    script = """
        device = mc.device("cpu")
        host = np.random.default_rng(0).normal(size=99)
        x = mc.asarray(host, device=device)
        assert ((x * x - 0.1) / x).tolist() == ((host * host - 0.1) / host).tolist()
        probe = device.compile('''#include <metalcore/float64.h>
            kernel void mode(device int* out) { *out = METALCORE_SOFTWARE_FLOAT64; }''')["mode"]
        out = np.zeros(1, np.int32)
        probe(out, grid=1)
        print(out[0], "float64" in device.features)
    """
    assert run_python(script, METALCORE_FLOAT64="emulated").stdout.split() == ["1", "False"]
    assert "METALCORE_FLOAT64" in run_python(script, check=False, METALCORE_FLOAT64="yes").stderr


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_powers_whose_exponent_is_compiled_in(device, dtype):
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, -2.0, 1e-30, 1e30]
    host = np.array([*special, *np.random.default_rng(0).uniform(0.01, 50, 500)], dtype)
    array, exponents = mc.asarray(host, device=device), [-3, -2.5, -1.5, -1, -0.5, 0, 1.5, 3, 4]
    powers = [array**exponent for exponent in exponents]
    mc.eval(*powers)
    for power, exponent in zip(powers, exponents, strict=True):
        expected = np.power(host.astype(np.longdouble), np.full(1, exponent)).astype(dtype)
        same(power, expected, ulps=8, context=exponent)
