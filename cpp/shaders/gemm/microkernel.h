// The CPU's innermost product: a few rows by one panel of columns, summed in vector registers.
#pragma once

#include <metal_stdlib>
using namespace metal;

namespace gemm {

// A row of a panel is `count` values of `type`, each of `lanes` sums.
template <typename Sum>
struct Panel {
  using type = Sum;
  enum : uint { lanes = 1, count = sizeof(Sum) > 8 ? 2 : 8, columns = count };
};

#ifdef METALCORE_WIDE_VECTORS
template <>
struct Panel<float> {
  enum : uint { lanes = METALCORE_WIDE_VECTORS >= 64 ? 16 : 8, count = 2, columns = 2 * lanes };
  using type = vec<float, lanes>;
};
template <>
struct Panel<double> {
  enum : uint {
    lanes = METALCORE_WIDE_VECTORS / 8,
    count = lanes > 2 ? 2 : 4,
    columns = count * lanes
  };
  using type = vector_register<double, lanes>;
};
#endif

// Adds a vector's halves until four sums are left.
template <uint N>
struct Fold {
  vec<float, N / 2> low, high;

  static METAL_FUNC float4 to_four(vec<float, N> lanes) {
    const Fold halves = as_type<Fold>(lanes);
    return Fold<N / 2>::to_four(halves.low + halves.high);
  }
};

template <>
struct Fold<4> {
  static METAL_FUNC float4 to_four(float4 lanes) { return lanes; }
};

// Twelve vectors of sums, two of the panel and one broadcast fit in sixteen registers.
enum : uint { kMicroRows = 6 };

// sums[row] += left[row * RowStride + k * DepthStride] * panel[k] for each k below `depth`, or with
// `fresh` the same from zero. `sums` and `panel` have rows of Count values.
template <uint Count, uint RowStride, uint DepthStride, typename Sum, typename Lanes>
METAL_FUNC void multiply_panel(thread Lanes* sums, const thread Sum* left,
                               const thread Lanes* panel, uint depth, bool fresh) {
  Lanes held[kMicroRows][Count];
#pragma unroll
  for (uint i = 0; i < kMicroRows; ++i) {
#pragma unroll
    for (uint j = 0; j < Count; ++j) held[i][j] = Lanes(Sum());
  }
#pragma unroll 2
  for (uint k = 0; k < depth; ++k, left += DepthStride, panel += Count) {
#pragma unroll
    for (uint i = 0; i < kMicroRows; ++i) {
      const Lanes factor = Lanes(left[i * RowStride]);
#pragma unroll
      for (uint j = 0; j < Count; ++j) held[i][j] = held[i][j] + factor * panel[j];
    }
  }
#pragma unroll
  for (uint i = 0; i < kMicroRows; ++i) {
#pragma unroll
    for (uint j = 0; j < Count; ++j) {
      if (!fresh) held[i][j] = held[i][j] + sums[i * Count + j];
      sums[i * Count + j] = held[i][j];
    }
  }
}

}  // namespace gemm
