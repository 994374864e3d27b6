// Vectors as wide as one thread's registers, and the functions that kernels apply to them.
#pragma once

#include <metal_stdlib>
using namespace metal;

namespace llm {

#ifdef METALCORE_WIDE_VECTORS
enum : uint { kLanes = METALCORE_WIDE_VECTORS >= 64 ? 16 : 8 };
#else
enum : uint { kLanes = 4 };
#endif

template <uint N, typename T>
METAL_FUNC vec<float, N> load(device const T* at) {
  return vec<float, N>(vec<T, N>(*reinterpret_cast<device const packed_vec<T, N>*>(at)));
}

// A vector as its two halves.
template <uint N>
struct Halves {
  vec<float, N / 2> low, high;
};

template <uint N>
struct Across {
  static METAL_FUNC float sum(vec<float, N> v) {
    const Halves<N> halves = as_type<Halves<N>>(v);
    return Across<N / 2>::sum(halves.low + halves.high);
  }
};

template <>
struct Across<4> {
  static METAL_FUNC float sum(float4 v) { return (v.x + v.z) + (v.y + v.w); }
};

// Unlike `max`, this is one instruction on a CPU. It gives `a` if either is NaN.
template <typename V>
METAL_FUNC V larger(V a, V b) {
  return select(a, b, b > a);
}

template <typename V>
struct BitsOf {
  using type = uint;
};
template <int N>
struct BitsOf<vec<float, N>> {
  using type = vec<uint, N>;
};

// e^x, which may stop growing at x = 88. A CPU would call its library once for each lane.
template <typename V>
METAL_FUNC V exponential(V x) {
#ifdef METALCORE_WIDE_VECTORS
  x = select(larger(x, V(-88.0f)), V(88.0f), x > V(88.0f));
  const V rounded = x * 1.44269504f + 12582912.0f, n = rounded - 12582912.0f;
  const V r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const V series =
      1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 +
                                          r * (1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720))))));
  return series * as_type<V>((as_type<typename BitsOf<V>::type>(rounded) + 127u) << 23);
#else
  return exp(x);
#endif
}

template <typename V>
METAL_FUNC V silu(V x) {
  return x / (1.0f + exponential(-x));
}

}  // namespace llm
