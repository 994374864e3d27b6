// Engines for products with little to reuse: vectors, a few rows, and tiny matrices. Blocks are one
// row high, and neighbouring blocks share their columns through the cache.
#pragma once

#include <metalcore/gemm/operands.h>

namespace gemm {

// Threads (one, or a SIMD group) share one sum. Both operands run along the depth, at one width.
template <typename Left, typename Right, typename Sum, uint Threads>
struct Dots {
  enum : uint { width = Left::width, runs = Threads > 1 ? 4 : width > 1 ? 32 / width : 4 };

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position) {
    const uint row = position.x / Threads % product.rows,
               column = position.x / Threads / product.rows;
    const uint begin = position.y * product.split_depth;
    const uint end = min(begin + product.split_depth, product.depth);
    const auto a = left.line(row);
    const auto b = right.line(column);

    Sum sums[runs * width] = {};
    uint k = begin + position.x % Threads * width;
    for (; k + (runs - 1) * Threads * width < end; k += runs * Threads * width) {
#pragma unroll
      for (uint i = 0; i < runs; ++i) {
        auto here = left.step(k + i * Threads * width);
        auto there = right.step(k + i * Threads * width);
        here.inside = there.inside = true;
        add(sums + i * width, left.load(a, here), right.load(b, there));
      }
    }
    for (; k < end; k += Threads * width) {
      add(sums, left.load(a, left.step(k)), right.load(b, right.step(k)));
    }
    Sum sum = Sum();
#pragma unroll
    for (uint i = 0; i < runs * width; ++i) sum = sum + sums[i];
#if THREADS > 1
    // Word by word, since simd_sum does not take every type of sum.
    for (ushort bit = 1; bit < Threads; bit *= 2) {
      Sum other = sum;
      thread uint* const words = reinterpret_cast<thread uint*>(&other);
#pragma unroll
      for (uint i = 0; i < sizeof(Sum) / 4; ++i) words[i] = simd_shuffle_xor(words[i], bit);
      sum = sum + other;
    }
#endif
    if (position.x % Threads == 0) epilogue.store(epilogue.row(row), column, &sum);
  }

  template <typename Values>
  static METAL_FUNC void add(thread Sum* sums, Values a, Values b) {
#pragma unroll
    for (uint e = 0; e < width; ++e) sums[e] = sums[e] + Sum(a.get(e)) * Sum(b.get(e));
  }
};

// One thread sums Columns neighbours in a row. The left operand has width 1, and runs of the right
// one lie along its columns. This serves every element type.
template <typename Left, typename Right, typename Sum, uint Columns>
struct Plain {
  enum : uint { width = Right::width, runs = Columns / width };

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position) {
    const uint across = divide_up(product.columns, Columns);
    const uint row = position.x / across, column = position.x % across * Columns;
    const uint begin = position.y * product.split_depth;
    const uint end = min(begin + product.split_depth, product.depth);
    const auto a = left.line(row);
    typename Right::Line b[runs];
#pragma unroll
    for (uint i = 0; i < runs; ++i) b[i] = right.line(column + i * width);

    Sum sums[Columns] = {};
#if !WIDE_SUMS
#pragma unroll 4
#endif
    for (uint k = begin; k < end; ++k) {
      auto here = left.step(k);
      auto there = right.step(k);
      here.inside = there.inside = true;
      const Sum factor = Sum(left.load(a, here).get(0));
#pragma unroll
      for (uint i = 0; i < runs; ++i) {
        const auto run = right.load(b[i], there);
#pragma unroll
        for (uint e = 0; e < width; ++e)
          sums[i * width + e] = sums[i * width + e] + factor * Sum(run.get(e));
      }
    }
    const auto place = epilogue.row(row);
#pragma unroll
    for (uint j = 0; j < Columns; j += Epilogue::width) {
      if (column + j < product.columns) epilogue.store(place, column + j, sums + j);
    }
  }
};

}  // namespace gemm
