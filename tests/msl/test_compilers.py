"""A kernel means the same under every compiler, and what clang, which Metal is built on, makes it."""

import shutil

import numpy as np
import pytest

import metalcore as mc
from msl import programs

pytestmark = pytest.mark.devices("cpu", "cuda")
PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n"


@pytest.fixture(params=["g++", "clang++"])
def compiled(request, device, monkeypatch):
    """Builds `k` with one host compiler. A GPU has one compiler, and NVRTC checks the g++ run."""
    name = request.param
    if device.driver == "cpu":
        found = map(shutil.which, [name, *(f"{name}-{version}" for version in range(30, 13, -1))])
        if not (path := next(filter(None, found), None)):
            pytest.skip(f"there is no {name}")
        monkeypatch.setenv("METALCORE_CXX", path)
    elif name != "g++":
        pytest.skip("the host's compiler plays no part")
    return lambda source: device.compile(f"{source}\n// {name}")["k"]


def test_random_programs_match_a_model_of_the_language(compiled, exhaustive):
    for seed in range(24 if exhaustive else 2):
        source, texts, expected = programs.program(seed, cases=12)
        out = np.zeros_like(expected)
        compiled(source)(out, programs.REALS, grid=programs.LANES)
        wrong = [
            text for text, same in zip(texts, (out == expected).all(1), strict=True) if not same
        ]
        assert wrong == [], f"seed {seed}"


# Declarations, statements, and the expressions that must then have the given values.
CASES = {
    "order": (
        """float next(thread uint& s) { return ++s; }
        struct Two { float a, b; Two(float x, float y) : a(x), b(y) {} };
        struct Holder { float2 v; Holder(thread uint& s) : v(next(s), next(s)) {} };
        struct Stream { uint s; float get() { return ++s; } float both() { return get() * 10 + get(); } };
        float first(float a, float) { return a; }""",
        """uint s = 0; int i = 0;
        float3 v = float3(next(s), next(s), next(s));
        float2 w(x[i++], x[i++]);
        s = 0; Two two(next(s), next(s));
        s = 0; Holder held(s);
        Stream stream{0};
        auto step = [&] { return float(++i); };
        i = 0; float l = first(step(), step());
        i = 5; float copy = first(i, i++);""",
        {"v.x": 1, "v.z": 3, "w.y": 2, "two.a": 1, "held.v.y": 2, "stream.both()": 12,
         "l": 1, "copy": 5, "int(next(s) - next(s))": -1, "64 >> int(first(next(s), next(s)))": 2},
    ),
    "conversions": (
        "struct Cell { short count; }; template <class T> T to(float f) { T t = f; return t; }",
        """float big = x[2] * 100, nan = (x[0] - 1) / (x[0] - 1);
        uchar byte = big; Cell cell; cell.count = -big * big; int none = nan;
        uchar sum = 200; sum += big; uint2 pair; pair.y = -big; half h = 300;""",
        {"byte": 255, "cell.count": -32768, "none": 0, "sum": 255, "pair.y": 0, "to<char>(big)": 127,
         "uchar(h)": 255, "(ushort)-1.5f": 0, "uchar4(float4(big)).w": 255, "int(2.9f)": 2},
    ),
    "shifts": (
        """struct Word { uint v; Word operator<<(uint n) const { return {v + n}; }
          thread Word& operator>>=(uint n) { v -= n; return *this; } };""",
        "uint u = x[4], n = 32 * x[0]; Word w{u}; w >>= n - 30;",
        {"u >> 32": 5, "u << (32 + 1)": 10, "u >> n": 5, "(w << n).v": 35, "(1ul << 33) >> 32": 2},
    ),
    "constexpr that is not": (
        """struct Word { uint v;
          Word operator>>(uint n) const { return Word{v >> n}; }
          uint low() const { return v & 1; }
          constexpr Word operator>>=(uint n) { *this = *this >> n; return *this; }
          constexpr uint odd() const { return low(); } };
        constexpr int three() { return 3; }""",
        "Word w{uint(x[5])}; w >>= 1; float sized[three()];",
        {"w.v": 3, "w.odd()": 1, "sizeof(sized)": 12},
    ),
    "no return": (
        """float put(device float* o) { o[0] = 1; }
        struct Made { float v; Made(float a) : v(a) {} };
        template <class T> T sometimes(float a) { if (a > 1) return T(a); }""",
        "put(o); sometimes<Made>(x[0]);",
        {"o[0]": 1, "sometimes<Made>(x[2]).v": 3, "sometimes<float>(x[0])": 0},
    ),
    "halves of vectors": (
        "struct Wide { uint lo, hi; };",
        """float4 v(1, 2, 3, 4), w = v; float2 p = v.hi; float3 three = v.xyz; Wide wide{7, 8};
        w.lo = v.hi; w.odd += 10; p.lo = 9; float4 u = v; u.hi.x = 5;""",
        {"v.lo.y": 2, "v.even.y": 3, "v.odd.x": 2, "v.hi.hi": 4, "p.x": 9, "p.odd": 4, "w.x": 3,
         "w.y": 14, "w.w": 14, "three.hi.x": 3, "u.z": 5, "wide.hi": 8},
    ),
    "half through a class": (
        """struct Wide { float v; Wide(float a) : v(a) {} operator float() const { return v; } };
        struct Narrow { half v; Narrow(half a) : v(a) {} operator half() const { return v; } };
        float value(Wide w) { return w.v; }
        float of(Narrow n) { return n.v; }
        float both(float); float2 both(float2);
        float both(float a) { return a; } float2 both(float2 a) { return -a; }
        struct Any { float v; template <class T> Any(T a) : v(a) {}
          friend float kept(Any); };
        using Alias = Any; float both(const thread Alias& a) { return 0; }
        float kept(float a) { return a; } float kept(Any a) { return -a.v; }""",
        "half h = x[1]; Narrow n = h; float f = n; Wide w = 3.0f; half back = w;",
        {"value(h)": 2, "f": 2, "of(x[3])": 4, "back": 3, "both(h)": 2, "both(Any(h))": 0,
         "kept(Any(h))": -2},
    ),
    "attributes and pragmas": (
        """typedef float four __attribute__((ext_vector_type(4)));
        using pair = short __attribute__((__ext_vector_type__(2)));
        #pragma pack(push, 1)
        struct Tight { uchar a; uint b; };
        #pragma pack(pop)
        struct Loose { uchar a; uint b; };""",
        "four f = float4(1, 2, 3, 4);",
        {"sizeof(four)": 16, "f.wz.x": 4, "sizeof(pair)": 4, "sizeof(Tight)": 5, "sizeof(Loose)": 8,
         "sizeof(simdgroup_half8x8::storage_type)": 128},
    ),
}  # fmt: skip


def source_of(case):
    declarations, statements, values = CASES[case]
    stores = "".join(f"o[{n}] = {expression};\n" for n, expression in enumerate(values))
    signature = "kernel void k(device float* o, device const float* x)"
    return f"{PRELUDE}{declarations}\n{signature} {{\n{statements}\n{stores}}}"


@pytest.mark.parametrize("case", CASES)
def test_what_cpp_leaves_open_is_as_on_a_mac(compiled, case):
    values = CASES[case][2]
    out = np.zeros(len(values), np.float32)
    compiled(source_of(case))(out, np.arange(1, 9, dtype=np.float32), grid=1)
    assert dict(zip(values, out.tolist(), strict=True)) == values


@pytest.mark.parametrize("case", [*CASES, "random"])
def test_nvrtc_builds_them_too(case):
    try:
        nvrtc = mc.device("nvrtc")
    except mc.Error as absent:
        pytest.skip(str(absent))
    source = source_of(case) if case in CASES else programs.program(1, cases=4)[0]
    assert len(nvrtc.compile(source)["k"].parameters) == 2


def test_a_kernel_may_be_named_like_the_function_that_it_calls(compiled):
    kernel = compiled(
        PRELUDE
        + """template <class T> kernel void fmax(device T* x) { x[0] = fmax(x[0], x[1]); }
        template [[host_name("k")]] kernel void fmax<float>(device float*);"""
    )
    x = np.array([1, 2], np.float32)
    kernel(x, grid=1)
    assert x.tolist() == [2, 2]
