// One corner of the language for each kernel. One thread writes the numbers after its `gives:`.
#include <simd/simd.h>
#include <metal_stdlib>
using namespace metal;

// gives: 4 3 2 1  5 3 2 7  15 13 2 7  0 9 9 0
kernel void swizzle_writes(device float4* out) {
  float4 v(1, 2, 3, 4);
  v.xyzw = v.wzyx;
  out[0] = v;
  v.wx = float2(7, 5);
  out[1] = v;
  v.rg += 10;
  out[2] = v;
  out[3] = 0;
  out[3].yzw.xy = 9;
}

struct Point {
  float xy;
  float2 rg;
};

// gives: 1 3 2 5
kernel void members_named_like_swizzles(device float* out) {
  Point p = {1, float2(2, 3)};
  p.rg.xy = p.rg.yx;
  out[0] = p.xy, out[1] = p.rg.x, out[2] = p.rg.rg.y, out[3] = float3(4, 5, 6).xy.y;
}

// gives: 1 2 3 0  1 2 5 6  7 7 7 7
kernel void initializer_lists(device uint4* out) {
  const uint4 fewer = {1, 2, 3};
  const uint4 parts = {fewer.xy, uint2(5, 6)};
  uint all[4] = {[0 ... 3] = 7};
  out[0] = fewer, out[1] = parts, out[2] = uint4(all[0], all[1], all[2], all[3]);
}

// gives: 4 2 2 4 4 0.5 2048 -1
kernel void literals_and_mixed_arithmetic(device float* out) {
  const half h = 0.5h;
  out[0] = sizeof(1.0), out[1] = sizeof(h * 2), out[2] = sizeof(1.5bf), out[3] = sizeof(h + 1.0f);
  out[4] = sizeof(h > 0 ? h : 1.0f);
  out[5] = h < 1 ? (h < 0 ? 0 : h) : 2.0f;
  out[6] = half(2048) + half(1);
  out[7] = char(255);
}

enum class Side { left, right };
template <short N>
struct Tile {
  static constant constexpr short rows = N;
  static constant constexpr short width = N == 8 ? 1 : (64 / rows >= 8 ? 8 : 4);
};

// gives: 1 4 1
kernel void conditionals_beside_halves(device half* out) {
  out[0] = Tile<8>::width, out[1] = Tile<16>::width;
  out[2] = int(out[0] > 0 ? Side::right : Side::left);
}

float where(device const float* p) { return 100 + *p; }
float where(constant float* p) { return 200 + *p; }
float where(threadgroup const float* p) { return 300 + *p; }
float where(thread const float* p) { return 400 + *p; }
float where(int n) { return n; }
template <class T>
T first(device const T* p) {
  return p[0];
}
template <class T>
T first(threadgroup const T* q) {
  return q[0];
}
template <class Pointer>
float first_of_any(Pointer p) {
  return first(p);
}
template <class Pointer>
float where_next(int step, Pointer p) {
  return where(p + step);
}
template <class Pointer>
float where_through(Pointer p) {
  return where_next(0, p);
}
struct Cursor {
  device float* at;
  float own;
  Cursor() thread = default;
  Cursor() threadgroup = default;
  float side() const thread { return where(at); }
  float side() const threadgroup { return where(&own); }
};
constant float kTable[] = {2, 20};

// gives: 1 101 220 303 404 5 101 303 101 306 1 3 303 202
kernel void overloads_by_address_space(device float* out) {
  threadgroup float shared[2];
  threadgroup Cursor common;
  float local = 4;
  out[0] = 1, shared[1] = 3, common.own = 6;
  out[1] = where(out), out[2] = where(kTable + 1), out[3] = where(&shared[1]);
  out[4] = where(&local), out[5] = where(5);
  Cursor cursor;
  cursor.at = out;
  auto alias = 1 + shared;
  out[6] = where((device const float*)cursor.at), out[7] = where(alias);
  out[8] = cursor.side(), out[9] = common.side();
  out[10] = first_of_any(out), out[11] = first_of_any(alias);
  out[12] = where_next(1, shared), out[13] = where_through(kTable);
}

int lanes(float) { return 1; }
int lanes(float4) { return 4; }
template <uint N>
int lanes_in(vec<float, N>) {
  return N;
}

// gives: 1 4 3
kernel void scalar_and_vector_overloads(device int* out) {
  out[0] = lanes(1.0h), out[1] = lanes(float4(1)), out[2] = lanes_in(float3(0));
}

typedef struct {
  union {
    struct {
      half scale;
      half offset;
    };
    half2 both;
  };
  uchar bytes[6];
} Block;
struct Named {
  struct {
    float2 inner;
  };
  Named(float x) { inner = x; }
};
typedef struct Named Alias;

// gives: 12 2 3 5
kernel void anonymous_structs(device uint* out) {
  device Block* block = (device Block*)(out + 8) + 1;
  block->both = half2(2, 3);

  out[0] = sizeof(Block), out[1] = block->scale, out[2] = block->offset, out[3] = Alias(5).inner.y;
}

struct Quantized {
  half scale;
  uchar bits[4];
};

// gives: 50462976 50462976
kernel void misaligned_fields(device uint* out) {
  for (int n = 0; n < 2; ++n) {
    device Quantized* block = (device Quantized*)(out + 8 + out[7]) + n;
    for (int i = 0; i < 4; ++i) block->bits[i] = i;
    out[n] = *((device const uint*)block->bits);
  }
}

struct Scale {
  template <class T>
  T operator()(T x) {
    return 2 * x;
  }
  template <>
  int operator()(int x) {
    return 3 * x;
  }
  template <bool Wide>
  static int size() {
    return 4;
  }
  template <>
  int size<true>() {
    return 8;
  }
};

// gives: 2 3 4 8
kernel void specializations_inside_a_class(device float* out) {
  out[0] = Scale()(1.0f), out[1] = Scale()(1);
  out[2] = Scale::size<false>(), out[3] = Scale::size<true>();
}

namespace library {
namespace metal {
template <class T>
::metal::enable_if_t<::metal::is_floating_point_v<T>, T> twice(T x) {
  return ::metal::max(x, T(0)) * 2;
}
template <class T, int N>
kernel void fill(device T* out) {
  out[0] = twice(T(N));
}
}  // namespace metal
}  // namespace library
typedef void(Filler)(device half*);

// gives: 6
template
    [[host_name("qualified_instance")]] kernel void ::library::metal::fill<float, 3>(device float*);
// gives: 8
template [[host_name("instance_by_typedef")]] kernel Filler library::metal::fill<half, 4>;

constant int forward = 3;
constant int unset [[function_constant(0)]];
constant int optional [[function_constant(1)]];
constant int chosen = is_function_constant_defined(optional) ? optional : 9;
int plain(int unset) { return unset + 1; }
constexpr int never_constant(int x) { return plain(x); }

// gives: 3 9 2
kernel void mix(device int* out [[buffer(3), access(write)]]) {
  out[0] = forward, out[1] = chosen, out[2] = never_constant(1);
}

// gives: 1 2 3 4  2 4 6 8  3 3 3 3
kernel void volatile_vectors(volatile device float4* out) {
  threadgroup volatile half scratch[2] = {0};
  out[0] = float4(1, 2, 3, 4);
  out[1] = out[0] * 2;
  scratch[0] = 1.0h;
  scratch[0] += 2;
  out[2] = float4(float(scratch[0]));
}

// gives: 1 1 0 1 1 0 1 1 0 3 9
kernel void traits_and_arrays(device int* out) {
  out[0] = is_same_v<remove_cv_t<const half>, half>;
  out[1] = is_floating_point<bfloat>::value;
  out[2] = is_signed_v<uint>;
  out[3] = is_same_v<make_unsigned_t<short2>, ushort2>;
  out[4] = is_same_v<conditional_t<is_integral_v<bool>, int, float>, int>;
  out[5] = is_class_v<half>;
  out[6] = is_convertible_v<half, float>;
  out[7] = is_pointer_v<device float*>;
  out[8] = __is_valid_simdgroup_type<long>::value;
  const array<int, 3> items = {2, 3, 4};
  out[9] = items.size();
  for (int item : items) out[10] += item;
}

// gives: 40 2 6 6
kernel void shifts_in_place(device uint* out) {
  uint n = 33 + out[0];
  uint2 v(20, 3);
  out[1] = 4;
  v.xy <<= n;
  out[1] >>= n;
  out[0] = v.x, out[2] = v.y, out[3] = vec<uint, 2>(3 << n).x;
}

struct Pair {
  float a;
  float2 b;
};
constant float2x2 kTurn = float2x2(1, 2, 3, 4) * 2;
constant float kRoot = sqrt(16.0f);
constant float2 kScaled = kRoot * float2(1, 2);
constant Pair kPair = {7, {8, 9}};

// gives: 6 8 9 1
kernel void program_scope_constants(device float* out) {
  out[0] = kTurn[1 + int(out[0])][0], out[1] = kScaled.g, out[2] = kPair.b.y;
  const float kRoot = 1;
  out[3] = kRoot;
}

// gives: 3 4 2 6 5
kernel void initializers_from_c(device float* out) {
  const Pair named = {.a = 1, .b = float2(2, 3)};
  out[0] = named.b.y, out[1] = ((Pair){4, 5}).a, out[2] = (float2){1, 2}.y;
  for (int n : {1, 2, 3}) out[3] += n;
  out[4] = simd::float2(simd_float2x2(5)[1] + vector_float2(0)).y;
}

struct Flags {
  uint low : 4;
  uint high : 1;
};

// gives: 2 1
kernel void bit_fields(device half* out) {
  Flags flags = {5, 1};
  const int one = 1 + out[0];
  flags.low >>= one;
  out[0] = flags.low, out[1] = one > 1 ? flags.low : flags.high;
}

namespace own {
template <class T>
enable_if_t<!is_same_v<T, long>, T> simd_sum(T x) {
  return 1 + metal::simd_sum(x);
}
float total(float x) { return simd_sum(x); }
}  // namespace own

// gives: 3
kernel void own_simd_functions(device float* out) { out[0] = own::total(2); }

// gives: 0 1 2 3 4 5 6 7 8 0
kernel void misaligned_vector_stores(device float* out) {
  device float* row = out + 1 + int(out[0]);
  device float4* wide = (device float4*)row;
  *wide = float4(1, 2, 3, 4);
  wide[1] = float4(5, 6, 7, 8);
}
