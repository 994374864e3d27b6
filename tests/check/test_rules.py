"""One source for each thing that Apple's compiler refuses, and sources that it takes.

The verdicts follow the Metal Shading Language Specification. `// !` marks each line to blame.
"""

import pytest

from metalcore.check import check

HEAD = "#include <metal_stdlib>\nusing namespace metal;\n"
KERNEL = (
    "kernel void k(device float* d, constant float* c, threadgroup float* g, device float4* v,\n"
    "              device atomic_uint* a, uint i [[thread_position_in_grid]]) {\n%s\n}"
)
BUFFERS = ", ".join(f"device float* b{index}" for index in range(31))

# Each statement is refused inside KERNEL.
STATEMENTS = {
    "address-space": [
        "float* p = d;",
        "float x; float& r = x;",
        "const auto& r = d[0];",
        "d[0] = *(float*)g;",
        "d[0] = *reinterpret_cast<const float*>(d);",
        "thread float* p = d;",
        "device float* p = g;",
        "constant float* p = d;",
        "constant float* p = g;",
        "device const float* p = c;",
        "float x[2]; device float* p = x;",
        "thread float& r = d[0];",
        "d = (device float*)g;",
        "g = reinterpret_cast<threadgroup float*>(d);",
        "device float x;",
        "d[0] = modf(d[1], d[2]);",
    ],
    "const": ["c[0] = 1;", "const float4 w = 0; w.x = 1;"],
    "double": ["double x = 1;", "d[0] = double(i);"],
    "long-long": ["unsigned long long x = 1;"],
    "vector-conversion": [
        "half4 h = v[0];",
        "float3 t = v[0];",
        "v[0] = int4(1);",
        "v[0] += half4(1);",
        "v[0] = v[1] * uint4(2);",
        "v[0] = float4(half2(1), 0, 1);",
        "v[0] = float4(1, 2, 3);",
        "d[0] = v[0];",
        "v[0].xy = v[1].xyz;",
        "if (v[0] == v[1]) return;",
        "uint2 u = uint2(i) * 0.5f;",
        "float4x4 m = half4x4(1);",
    ],
    "vector-element": ["float4 w; thread float* p = &w.x;", "float4 w; thread float& r = w.y;"],
    "bfloat-conversion": ["bfloat b = d[0];", "half h = bfloat(1);", "bfloat b = exp(bfloat(i));"],
    "ambiguous-call": ["d[0] = max(d[1], 0);", "i = min(i, 4);", "d[0] = sqrt(i);"],
    "reserved-name": [
        "uint half = i / 2;",
        "float kernel[9];",
        "int device;",
        "uint thread = i;",
        "float3 vertex = 0;",
        "float constant = 1;",
        "int fragment, other;",
    ],
    "undeclared": ["d[0] = expf(1);", "d[0] = erf(1.f);", 'printf("x");', "d[0] = float2(0).z;"],
    "standard-library": ["d[0] = std::max(1.f, 2.f);"],
    "static-local": ["static int calls;"],
    "variable-length-array": ["float x[i];", "threadgroup float y[i];"],
    "threadgroup-variable": ["threadgroup float x(0);"],
    "threadgroup-memory": [
        "threadgroup float x[8193];",
        "threadgroup float3 x[1024], y[1024]; threadgroup char z;",
    ],
    "goto": ["goto end; end:;"],
    "new-delete": ["new int;", "delete d;"],
    "exceptions": ["throw 1;"],
    "rtti": ["typeid(i);"],
    "storage-class": ["thread_local int x;"],
    "asm": ['asm("nop");'],
    "version": ["auto f = [&] { return i; };", "atomic_thread_fence();"],
    "atomic": [
        "atomic_fetch_add_explicit(a, 1, memory_order_acquire);",
        "atomic_fetch_add(a, 1);",
        "atomic_fetch_add_explicit(d, 1, memory_order_relaxed);",
        "atomic_fetch_add_explicit((threadgroup atomic_float*)g, 1, memory_order_relaxed);",
        "atomic_fetch_max_explicit((device atomic_float*)d, 1, memory_order_relaxed);",
        "atomic_fetch_add_explicit((device atomic_ulong*)d, 1, memory_order_relaxed);",
    ],
    "as-type": ["i = as_type<ushort>(d[0]);"],
    "type": ["i = simd_sum(ulong(i));", "float x[2] = {i, i};"],
}

SOURCES = [
    ("address-space", "kernel void k(\nfloat* x) {} // !"),
    ("address-space", "float first(const float* x) { return *x; } // !"),
    ("address-space", "template <class T>\nvoid swap(T& a, T& b) {} // !"),
    ("address-space", "struct S {\nfloat* data; // !\n};"),
    ("address-space", "typedef float* pointer; // !"),
    (
        "address-space",
        "void f(thread float& x);\nkernel void k(device float* d) {\nf(d[0]); // !\n}",
    ),
    (
        "address-space",
        "struct S { float x; float get() const { return x; } };\n"
        "kernel void k(device S* s, device float* d) {\nd[0] = s->get(); // !\n}",
    ),
    (
        "address-space",
        "struct S { float x; float get() const { return x; } };\nS make();\n"
        "float f(const thread S& s) { return make().get(); }\n"
        "float g(device S* s) { return f(make()) +\nf(s[0]); } // !",
    ),
    ("kernel-signature", "kernel void k(thread float* x) {} // !"),
    ("kernel-signature", "kernel void k(device float* x,\nuint n) {} // !"),
    ("kernel-signature", "kernel void k(float x [[buffer(0)]]) {} // !"),
    ("kernel-signature", "kernel void k(device float* x [[threadgroup(0)]]) {} // !"),
    ("kernel-signature", "kernel void k(int i [[thread_position_in_grid]]) {} // !"),
    ("kernel-signature", "kernel void k(uint2 i [[thread_index_in_simdgroup]]) {} // !"),
    (
        "kernel-signature",
        "kernel void k(uint2 a [[thread_position_in_grid]],\nuint b [[threads_per_grid]]) {} // !",
    ),
    ("kernel-signature", "kernel int k() { return 0; } // !"),
    ("kernel-name", "kernel void k(device int* x) {}\nkernel void k(device float* x) {} // !"),
    (
        "kernel-name",
        "template <class T> kernel void k(device T* x) {}\n"
        'template [[host_name("a")]] kernel void k(device int*);\n'
        'template [[host_name("a")]] kernel void k(device float*); // !',
    ),
    ("buffer-index", "kernel void k(device float* x [[buffer(31)]]) {} // !"),
    (
        "buffer-index",
        "kernel void k(device int* x [[buffer(1)]],\ndevice int* y [[buffer(1)]]) {} // !",
    ),
    (
        "buffer-index",
        "enum { A = 1 };\nkernel void k(device int* x [[buffer(1)]],\n"
        "device int* y [[buffer(A)]]) {} // !",
    ),
    ("buffer-index", f"kernel void k({BUFFERS},\nconstant int& last) {{}} // !"),
    ("threadgroup-index", "kernel void k(threadgroup int* x [[threadgroup(31)]]) {} // !"),
    (
        "threadgroup-memory",
        "template <int N> kernel void k() {\nthreadgroup float x[N]; // !\n}\n"
        'template [[host_name("a")]] kernel void k<8192>();\n'
        'template [[host_name("b")]] kernel void k<8193>();',
    ),
    ("threadgroup-variable", "void f() {\nthreadgroup float x[4]; // !\n}"),
    ("attribute", "kernel void k(uint i [[thread_postion_in_grid]]) {} // !"),
    ("global-variable", "int counter = 0; // !"),
    ("global-variable", "constexpr int N = 4; // !"),
    ("global-variable", "const float table[] = {1, 2}; // !"),
    ("global-variable", "constant int n; // !"),
    ("global-variable", "struct S {\nstatic constexpr int n = 1; // !\n};"),
    ("const", "constant int n = 1;\nkernel void k() {\nn = 2; // !\n}"),
    ("function-constant", "struct S { int x; };\nconstant S s [[function_constant(0)]]; // !"),
    ("function-constant", "constant int n [[function_constant(0)]] = 1; // !"),
    ("function-constant", "constant int n [[function_constant(65536)]]; // !"),
    (
        "function-constant",
        "constant int a [[function_constant(1)]];\nconstant int b [[function_constant(1)]]; // !",
    ),
    (
        "variable-length-array",
        "constant int n [[function_constant(0)]];\nvoid f() {\nfloat x[n]; // !\n}",
    ),
    ("inheritance", "struct A {};\nstruct B : A {}; // !"),
    ("virtual", "struct A {\nvirtual void f(); // !\n};"),
    ("main", "kernel void main() {} // !"),
    ("reserved-name", "typedef unsigned short uint16; // !"),
    ("reserved-name", "kernel void k(\ndevice const float* kernel [[buffer(0)]]) {} // !"),
    ("c++17", "template <auto N> // !\nvoid f() {}"),
    ("standard-library", "#include <cmath> // !"),
    ("preprocessor", '#include "absent.h" // !'),
    ("syntax", "void f() { // !"),
    ("syntax", "void f() {\nint x = 1 // !\n}"),
]

VALID = """
constant constexpr int N = 4, M = 2;
constant float table[N] = {1, 2, 3, 4.5};
constant float4 ones = float4(1);
constant bool flag [[function_constant(0)]];
constant uint2 size [[function_constant(N + 1)]];
constant bool derived = is_function_constant_defined(flag) && flag;
constant constexpr int3 steps = {13, 19, 12};
struct Table { static constant constexpr int rows[2] = {1, 2}; };
constant constexpr int Table::rows[2];
static_assert(vec_elements<int3>::value == 3 && is_same_v<make_scalar_t<half2>, half>, "");
enum class Mode : uint { a, b };
struct Forward;
typedef struct { packed_float3 position; uint flags : 3; float4x4 m; array<int, 2> pair; } Item;

struct Sum {
  static constant constexpr int lanes = 32;
  float total[2];
  Sum() { clear(total); reset(); }
  Sum(float x) : total{x, x} {}
  static void clear(thread float* p) { p[0] = 0; }
  void reset();
  float get() const { return total[0]; }
  float get() const device { return total[0]; }
  float get() const constant { return total[0]; }
  threadgroup float* data() threadgroup { return total; }
  Sum operator+(Sum other) const { return get() + other.get(); }
  float operator()(int i) const { return total[i]; }
  explicit operator float() const { return get(); }
};
void Sum::reset() { clear(total); }

float load(device const float* p) { return *p; }
float load(constant float* p) { return *p; }
float load(threadgroup const float* p) { return *p; }
float load(thread const float* p) { return *p; }
float by_reference(thread const float& x, thread const float2& y) { return x + y.y; }
int factorial(int n) { return n ? n * factorial(n - 1) : 1; }
thread Sum& operator+=(thread Sum& a, Sum b) { return a = b.get() > 0 ? a + b : a; }
void advance(device float*& p) { ++p; }
template <int K, enable_if_t<K < 4, bool> = true> int small() { return K; }

[[max_total_threads_per_threadgroup(256)]] kernel void everything(
    device float* d [[buffer(0)]], constant float* c [[buffer(30)]], constant Item& item,
    device Item* items [[buffer(N)]], device Sum* sums, constant Sum& sum, constant bool& on,
    device atomic_float* total, device const float4* v [[buffer(9), function_constant(flag)]],
    constant float (&weights)[4], threadgroup float* dynamic [[threadgroup(0)]],
    texture2d<float, access::read_write> image [[texture(0)]],
    uint2 at [[thread_position_in_grid]], ushort2 [[threads_per_threadgroup]],
    ushort lane [[thread_index_in_simdgroup]]) {
  threadgroup float tile[N][M * 1000], one;
  threadgroup atomic_uint count;
  threadgroup Sum shared;
  threadgroup float* row = tile[1];
  threadgroup float (*rows)[M * 1000] = tile;
  alignas(16) threadgroup half halves[8];
  Item copy = item;
  items[0] = item;
  float local = 1.0, global = 1e3, generic = .5h, pipe = 0;
  float4 x = on ? v[0] : ones, y = on ? v[1] : 0.f, z = {1, 2};
  x.xy += y.zw * 2;
  x.w++;
  x[0] = dot(float3(item.position) + item.position, x.rgb) + by_reference(x[1], y.xy);
  x = select(clamp(x, 0.f, 1.f), item.m * x + item.m[1], x > y) + float4(half4(1) * 2.f);
  items[1].position = float3(x.xy, lane);
  items[1].m[0] = float4(float2(at), 0, 1);
  d[0] = load(d) + load(c) + load(row) + load(&local) + load(table) + load(shared.data());
  d[1] = sums[0].get() + sum.get() + float(Sum(1) + 2.f) + copy.pair[1] + small<2>();
  d[2] = simd_sum(x).x + precise::exp(halves[0]) + max(bfloat(local), 1.0bf) + M_PI_F + INFINITY;
  halves[1] = half(bfloat(halves[2])) + as_type<half2>(at.x).y + (1ull << 40);
  int both[2];
  for (thread auto& e : both) e = copy.pair[0] + (any(at >= size) || !all(isnan(x)));
  struct Local { int n; int twice() const { return 2 * n; } } counter{1};
  static_assert(is_same_v<decltype(local), float> && sizeof(float3) == 16, "layout");
  static_assert(sizeof(packed_half3) == 6 && alignof(float4) == 16 && sizeof(float3x3) == 48, "");
  if constexpr (N > 2) advance(d);
  atomic_fetch_add_explicit(total, counter.twice(), memory_order_relaxed);
  atomic_store_explicit(&count, 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
  simdgroup_float8x8 m(0);
  simdgroup_load(m, row, 8);
  simdgroup_multiply_accumulate(m, m, m, m);
  simdgroup_store(m, d);
  image.write(image.read(at), at);
}
"""


def verdicts(source, **options):
    return [(found.line, found.rule) for found in check(source, **options)]


@pytest.mark.parametrize("rule", STATEMENTS)
def test_statements_are_refused(rule):
    blocks = [f"{{ {statement} }}" for statement in STATEMENTS[rule]]
    found = check(HEAD + KERNEL % "\n".join(blocks))
    expected = [(5 + n, rule) for n in range(len(blocks))]
    assert [(d.line, d.rule) for d in found] == expected, "\n".join(map(str, found))


@pytest.mark.parametrize(("rule", "source"), SOURCES, ids=[rule for rule, _ in SOURCES])
def test_declarations_are_refused(rule, source):
    lines = (HEAD + source).splitlines()
    expected = [(n, rule) for n, line in enumerate(lines, start=1) if line.endswith("// !")]
    assert verdicts(HEAD + source) == expected, check(HEAD + source)


@pytest.mark.parametrize("version", ["3.1", "3.2", "4.0"])
def test_valid_source_passes(version):
    found = check(HEAD + VALID, version=version)
    assert not found, "\n".join(map(str, found))


@pytest.mark.parametrize(
    "declaration",
    [
        "struct {} {{ float a; }};",
        "template <class T> struct {} {{ T a; }};",
        "typedef float {};",
        "kernel void {}() {{}}",
        "constant float {} = 1;",
        "namespace own {{ template <class T> struct {0} {{}}; }} using own::{0};",
        "namespace mine {{ struct {0} {{}}; }} using namespace mine; void f({0} x) {{}}",
    ],
)
def test_names_that_apples_headers_declare_globally_are_refused(declaration):
    names = "complex imaginary quad llong ullong quad4 ullong16 packed_half8 packed_llong2"
    names = [*names.split(), "vector_float8", "vector_quad3", "packed_double2", "double8"]
    source = "\n".join(declaration.format(name) for name in names)
    assert verdicts(source) == [(line + 1, "reserved-name") for line in range(len(names))]


def test_reserved_type_names_are_free_in_an_inner_scope():
    inner = "namespace own { struct complex { float imaginary; }; complex f(); }\n"
    assert verdicts(HEAD + inner + KERNEL % "float quad = d[0]; d[1] = quad;") == []


def test_a_conditional_on_one_class_passes_however_it_is_spelled():
    source = """#include <metalcore/complex.h>
    template <typename T> T flip(metalcore::complex<T> a, bool c) { return c ? -a.re : a.re; }
    metalcore::f64 f(metalcore::complex<metalcore::f64> a) { return flip(a, true); }
    struct A {}; struct B {};
    void g(A a, B b, bool c) { c ? a : b; }"""
    assert verdicts(source) == [(5, "type")]


def test_one_type_is_deduced_from_a_variable_and_a_temporary():
    source = """struct A {}; A make();
    template <class F> void both(thread const F& x, thread const F& y) {}
    void good(A a) { both(a, make()); }
    void bad(A a) { both(a, 1); }"""
    (found,) = check(source)
    assert found.line == 4 and "'A' vs. 'int'" in found.message


def test_a_result_may_be_said_to_be_in_thread():
    assert check(HEAD + "static inline thread ushort two() { return 2; }") == []


@pytest.mark.parametrize("declared", ["x[4] = {0}, y[2]", "total = 0.0, x[4], y[2]"])
def test_only_pedantic_refuses_an_initialised_threadgroup_variable(declared):
    source = HEAD + KERNEL % f"threadgroup float {declared}; d[0] = x[0] + y[0];"
    assert verdicts(source) == []
    assert verdicts(source, pedantic=True) == [(5, "threadgroup-variable")]
    assert verdicts(source.replace("[4]", "[8191]")) == [(5, "threadgroup-memory")]


def test_the_limits_themselves_pass():
    assert check(HEAD + f"kernel void k({BUFFERS}) {{ threadgroup float x[8192]; }}") == []


@pytest.mark.parametrize(
    ("statement", "before", "since"),
    [
        ("bfloat b;", "3.0", "3.1"),
        ("auto f = [&](int n) { d[n] = i; }; f(1);", "3.1", "3.2"),
        ('os_log_default.log("%d", i);', "3.1", "3.2"),
    ],
)
def test_features_arrive_with_their_version(statement, before, since):
    assert verdicts(HEAD + KERNEL % statement, version=before) == [(5, "version")]
    assert verdicts(HEAD + KERNEL % statement, version=since) == []


def test_pedantic_refuses_cxx17_before_msl_4():
    source = HEAD + KERNEL % "if constexpr (true) d[0] = 1;"
    assert verdicts(source, pedantic=True) == [(5, "c++17")]
    assert verdicts(source, pedantic=True, version="4.0") == []


def test_the_library_needs_its_header_and_its_namespace():
    body = "kernel void k(device float4* v) {\nv[0] = sqrt(v[1].x);\n}"
    assert verdicts(body) == [(2, "undeclared")]
    assert verdicts("#include <metal_stdlib>\n" + body) == [(3, "undeclared")]


def test_a_template_is_deduced_from_a_temporary_and_a_variable():
    source = """
        template <class T> struct Box { T x; };
        template <class T> Box<T> twice(thread const Box<T>& a) { return {a.x * 2}; }
        template <class T> T sum(thread const Box<T>& a, thread const Box<T>& b) { return a.x + b.x; }
        kernel void k(device uint* out) { Box<uint> a = {1}; *out = sum(twice(a), a); }"""
    assert not verdicts(source)


@pytest.mark.parametrize(
    "statement",
    [
        "d[0] = precise::mix(d[1], d[2], d[3]);",
        "d[0] = fast::dot(v[0], v[1]);",
        "d[0] = simd_xor(d[1]);",
        'static_assert(is_same_v<decltype(absdiff(1, 2)), int>, "it is unsigned");',
        "remove_pointer_t<thread float*> x;",
        "array<int, 2> pair; for (int each : pair) d[0] = each;",
        "bfloat2x2 m;",
    ],
)
def test_what_apples_headers_for_3_1_lack_is_refused(statement):
    assert [found.line for found in check(HEAD + KERNEL % statement)] == [5]
