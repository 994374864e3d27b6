// Weights times float vectors with no barriers or SIMD groups, for any width. See product.h for the
// parameters; kNorm is not done here. A thread takes 4 rows and one token. Grid: (tokens, strips).
// check: FORMAT=Q4_0
// check: FORMAT=F16
#pragma METAL fp contract(fast)

#include <metalcore/llm/product.h>
#ifdef METALCORE_WIDE_VECTORS
#include <metalcore/llm/integer_products.h>
#endif

using llm::Format;

enum : uint { kRows = 4 };

// Sums as many columns as whole vectors hold, and returns how many that is.
template <typename F, bool IsDense = F::dense>
struct Bulk {
  static METAL_FUNC uint sum(const thread llm::Strip<kRows>& strip, device const float* x,
                             uint columns, thread float* sums) {
    for (uint column = 0; column < columns; column += 8) {
      const float4 low = llm::load<4>(x + column), high = llm::load<4>(x + column + 4);
      for (uint r = 0; r < kRows; ++r) {
        float4 weights[2];
        llm::Decoder<F>::eight(strip.blocks(r), strip.first_block(r), column, weights);
        sums[r] += dot(weights[0], low) + dot(weights[1], high);
      }
    }
    return columns;
  }
};

template <typename F>
struct Bulk<F, true> {
  using Element = typename F::Element;
  using Floats = vec<float, llm::kLanes>;

  static METAL_FUNC uint sum(const thread llm::Strip<kRows>& strip, device const float* x,
                             uint columns, thread float* sums) {
    const uint whole = columns / llm::kLanes * llm::kLanes;
    device const Element* lines[kRows];
    Floats parts[kRows];
#pragma unroll
    for (uint r = 0; r < kRows; ++r) {
      lines[r] =
          reinterpret_cast<device const Element*>(strip.blocks(r).data) + strip.first_block(r);
      parts[r] = Floats(0.0f);
    }
    for (ulong column = 0; column < whole; column += llm::kLanes) {
      const Floats input = llm::load<llm::kLanes>(x + column);
#pragma unroll
      for (uint r = 0; r < kRows; ++r) {
#ifdef METALCORE_WIDE_VECTORS
        prefetch(lines[r] + column + 2 * kRows * columns);
#endif
        parts[r] += llm::load<llm::kLanes>(lines[r] + column) * input;
      }
    }
#pragma unroll
    for (uint r = 0; r < kRows; ++r) sums[r] = llm::Across<llm::kLanes>::sum(parts[r]);
    return whole;
  }
};

kernel void serial_matvec(LLM_PRODUCT(float), uint2 position [[thread_position_in_grid]]) {
  const llm::Route route(routes, rows, position.x);
  const llm::Strip<kRows> strip(first, second, rows, columns, steps, position.y, route.expert);
  x += ulong(route.input) * columns;
  float sums[kRows] = {};
  for (uint column = Bulk<Format>::sum(strip, x, columns, sums); column < columns; ++column) {
    for (uint r = 0; r < kRows; ++r) {
      sums[r] +=
          llm::Decoder<Format>::one(strip.blocks(r), strip.first_block(r), column) * x[column];
    }
  }
  strip.store(LLM_RESULTS, long(position.x) * stride, sums, steps);
}
