"""Software binary64 against the processor's, bit for bit, on a million operands an operation."""

import ctypes
import ctypes.util
import functools

import ml_dtypes
import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_same_bits
from harness.expressions import EMULATED, Expressions
from harness.operands import edges, every_choice, hard_doubles

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
sweep = pytest.mark.not_on("sanitizer")

COUNT = 1_000_000
BINARY = {
    "a + b": np.add,
    "a - b": np.subtract,
    "a * b": np.multiply,
    "a / b": np.divide,
    "math::fmod(a, b)": np.fmod,
    "math::nextafter(a, b)": np.nextafter,
    "math::copysign(a, b)": np.copysign,
    "f64(a == b)": np.equal,
    "f64(a != b)": np.not_equal,
    "f64(a < b)": np.less,
    "f64(a <= b)": np.less_equal,
    "f64(a > b)": np.greater,
    "f64(a >= b)": np.greater_equal,
}
UNARY = {
    "-a": np.negative,
    "math::sqrt(a)": np.sqrt,
    "math::floor(a)": np.floor,
    "math::ceil(a)": np.ceil,
    "math::trunc(a)": np.trunc,
    "math::round(a)": np.rint,
    "f64(bool(a))": lambda a: a != 0,
    "2 * a + 0.5f": lambda a: 2 * a + 0.5,
}
INTEGERS = {
    "char": np.int8,
    "uchar": np.uint8,
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "long": np.int64,
    "ulong": np.uint64,
}
FLOATS = {
    "float": (np.float32, "uint"),
    "half": (np.float16, "ushort"),
    "bfloat": (ml_dtypes.bfloat16, "ushort"),
}


@pytest.fixture(scope="module")
def apply(device):
    table = {text: f"bits_of({text})" for text in [*BINARY, *UNARY, "math::fma(a, b, c)"]}
    for name in INTEGERS:
        table[f"to {name}"] = f"ulong({name}(a))"
        table[f"from {name}"] = f"bits_of(f64({name}(bits_of(a))))"
    for name, (_, bits) in FLOATS.items():
        table[f"to {name}"] = f"as_type<{bits}>({name}(a))"
        table[f"from {name}"] = f"bits_of(f64(as_type<{name}>({bits}(bits_of(a)))))"
    return Expressions(device, "f64", table, EMULATED, "ulong")


@functools.cache
def pairs():
    """Exponents at random, close together, and such that a product or quotient is at a range's end."""
    rng = np.random.default_rng(1)
    first = rng.integers(-40, 2047, COUNT).clip(0)
    end = rng.choice([-20, 2046], COUNT) + rng.integers(-36, 24, COUNT)
    kinds = [
        rng.integers(-40, 2047, COUNT),
        first + rng.integers(-2, 3, COUNT),
        first + rng.integers(-66, 67, COUNT),
        end - first + 1023,
        first - end + 1023,
    ]
    a = hard_doubles(rng, COUNT, first)
    b = hard_doubles(rng, COUNT, np.choose(rng.integers(0, len(kinds), COUNT), kinds))
    b[::50] = (a[::50].view(np.int64) + rng.integers(-2, 3, COUNT // 50)).view(np.float64)
    return [np.concatenate(x) for x in zip(every_choice(edges(), 2), (a, b), strict=True)]


@pytest.mark.parametrize("text", BINARY)
@sweep
def test_binary_operation_is_bit_exact(apply, text):
    a, b = pairs()
    assert_same_bits(apply(text, a, b), BINARY[text](a, b).astype(np.float64), a, b)


@pytest.mark.parametrize("text", UNARY)
@sweep
def test_unary_operation_is_bit_exact(apply, text):
    rng = np.random.default_rng(2)
    moderate = hard_doubles(rng, COUNT // 2, rng.integers(1018, 1080, COUNT // 2))
    a = np.concatenate([pairs()[0], np.abs(pairs()[1]), moderate, moderate**2])
    assert_same_bits(apply(text, a), UNARY[text](a).astype(np.float64), a)


@functools.cache
def fused_cases():
    fma = ctypes.CDLL(ctypes.util.find_library("m")).fma
    fma.restype, fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3
    rng = np.random.default_rng(3)
    a, b = pairs()
    field = ((a * b).view(np.int64) >> 52) & 2047
    c = hard_doubles(rng, len(a), field + rng.integers(-110, 60, len(a)))
    c[::4] = ((-a * b)[::4].view(np.int64) + rng.integers(-1, 2, len(c[::4]))).view(np.float64)
    special = every_choice(edges()[::3], 3)
    operands = [np.concatenate(x) for x in zip(special, (a, b, c), strict=True)]
    return operands, np.array(list(map(fma, *(x.tolist() for x in operands))))


@sweep
def test_fma_rounds_once(apply):
    operands, expected = fused_cases()
    assert_same_bits(apply("math::fma(a, b, c)", *operands), expected, *operands)


@pytest.mark.parametrize("name", INTEGERS)
@sweep
def test_integers_convert_both_ways(apply, name):
    rng, dtype = np.random.default_rng(4), INTEGERS[name]
    info = np.iinfo(dtype)
    a = hard_doubles(rng, 3 * COUNT, rng.integers(1018, 1023 + info.bits, 3 * COUNT))
    a = np.concatenate([edges(), [info.min, info.max], a])
    a = a[(np.trunc(a) >= info.min) & (a < float(info.max + 1))]
    got = apply(f"to {name}", a, dtype=np.uint64)
    assert_same_bits(got.astype(dtype), a.astype(dtype), a)

    bits = rng.integers(0, 2**64, COUNT, np.uint64) << rng.integers(0, 14, COUNT, np.uint64)
    bits >>= rng.integers(0, 64, COUNT, np.uint64) * rng.integers(0, 2, COUNT, np.uint64)
    whole = np.concatenate([np.array([0, 1, info.min, info.max], dtype), bits.astype(dtype)])
    got = apply(f"from {name}", whole.astype(np.uint64), dtype=np.float64)
    assert_same_bits(got, whole.astype(np.float64), whole)


@sweep
def test_a_number_out_of_range_converts_to_the_nearest_long(apply):
    a = np.array([np.nan, np.inf, -np.inf, 2.0**63, -1e300])
    assert apply("to long", a, dtype=np.int64).tolist() == [0, *[2**63 - 1, -(2**63)] * 2]


@pytest.mark.parametrize("name", FLOATS)
@sweep
def test_shorter_floats_convert_both_ways_with_one_rounding(apply, name):
    rng, dtype = np.random.default_rng(5), FLOATS[name][0]
    info, unsigned = ml_dtypes.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    fields = 1023 + rng.integers(info.minexp - info.nmant - 3, info.maxexp + 2, COUNT)
    a = np.concatenate([edges(), hard_doubles(rng, COUNT, fields)])
    # ml_dtypes rounds twice, through float32, so the doubles are first rounded in their own type.
    step = np.ldexp(1.0, np.maximum(np.frexp(a)[1] - 1, info.minexp) - info.nmant)
    expected = (np.rint(a / step) * step if name == "bfloat" else a).astype(dtype)
    got = apply(f"to {name}", a, dtype=np.uint64).astype(unsigned).view(dtype)
    assert_same_bits(got, expected, a)

    bits = np.concatenate([expected.view(unsigned), rng.integers(0, 2**32, COUNT).astype(unsigned)])
    got = apply(f"from {name}", bits.astype(np.uint64), dtype=np.float64)
    assert_same_bits(got, bits.view(dtype).astype(np.float64), bits)


IN_EVERY_SPACE = """
    #include <metalcore/complex.h>
    using namespace metal;
    using metalcore::complex;
    using metalcore::f64;
    kernel void exchange(device f64* x, device complex<f64>* z, device float* narrow, constant f64* k,
                    uint i [[thread_position_in_grid]]) {
      threadgroup f64 shared[2];
      threadgroup complex<f64> pairs[2];
      shared[i] = x[i];
      shared[i] *= k[0];
      pairs[i] = z[i];
      pairs[i] += complex<f64>(1, k[0]);
      threadgroup_barrier(mem_flags::mem_threadgroup);
      x[i] += shared[1 - i];
      z[i] *= pairs[1 - i];
      narrow[i] = float(x[i]) + float(shared[i]) + float(k[0]);
    }"""


def test_numbers_move_between_address_spaces(device):
    x, z, k = np.array([1 + 2.0**-40, 3]), np.array([1 + 2j, 3 - 1j]), np.array([2.0])
    buffers = [device.buffer(a) for a in (x, z, np.zeros(2, np.float32), k)]
    kernel = device.compile(IN_EVERY_SPACE, defines=EMULATED)["exchange"]
    kernel(*(buffer.view(None) for buffer in buffers), groups=1, threadgroup=2)
    assert buffers[0].numpy().tolist() == (x + 2 * x[::-1]).tolist()
    assert buffers[1].numpy().tolist() == (z * (z[::-1] + (1 + 2j))).tolist()
    assert buffers[2].numpy().tolist() == [11, 13]


@pytest.mark.unposed
def test_the_environment_forces_software_doubles_on_any_kernel(run_python):
    script = """
        device, out = mc.device("cpu"), np.zeros(1, np.int32)
        source = "#include <metalcore/float64.h>\\n"
        source += "kernel void k(device int* out) { *out = METALCORE_SOFTWARE_FLOAT64; }"
        device.compile(source)["k"](out, grid=1)
        print("float64" in device.features, out[0])"""
    assert run_python(script, METALCORE_FLOAT64="emulated").stdout.split() == ["False", "1"]
    assert run_python(script, METALCORE_FLOAT64="native").stdout.split() == ["True", "0"]
    refused = run_python(script, METALCORE_FLOAT64="soft", check=False)
    assert "METALCORE_FLOAT64: expected 'native' or 'emulated', got 'soft'" in refused.stderr


def test_nvrtc_takes_a_class_to_a_short_float_without_going_through_float():
    try:
        nvrtc = mc.device("nvrtc")
    except mc.Error as absent:
        pytest.skip(str(absent))
    source = """
        struct Number {
          template <typename S, typename = metal::enable_if_t<metal::is_floating_point_v<S>>>
          explicit operator S() const thread {
            static_assert(sizeof(S) == 2, "rounded twice");
            return S(1.0f);
          }
        };
        using Alias = Number;
        kernel void narrow(device half* out) {
          const Alias x = {};
          *out = half(x);
        }"""
    assert nvrtc.compile("#include <metal_stdlib>\n" + source)["narrow"].name == "narrow"
