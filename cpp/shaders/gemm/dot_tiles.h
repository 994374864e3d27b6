// The CPU's engine for a few rows, where both operands run along the depth, as a linear layer's do.
// Nothing is packed: one thread sums Rows x Columns dot products at a time, with vectors along the
// depth, and takes those columns through all the rows while they are in the cache.
#pragma once

#include <metalcore/gemm/microkernel.h>
#include <metalcore/gemm/operands.h>

namespace gemm {

template <typename Left, typename Right, uint Rows, uint Columns>
struct DotTiles {
  using T = typename Left::Element;
  using Lanes = Panel<float>::type;
  enum : uint { lanes = Panel<float>::lanes };

  static METAL_FUNC Lanes load(device const T* from) {
    return Lanes(*reinterpret_cast<device const vec<T, lanes>*>(from));
  }

  static METAL_FUNC void add(thread Lanes* sums, device const T* const thread* rows,
                             device const T* const thread* columns, ulong k) {
    Lanes right[Columns];
#pragma unroll
    for (uint j = 0; j < Columns; ++j) right[j] = load(columns[j] + k);
#pragma unroll
    for (uint i = 0; i < Rows; ++i) {
      const Lanes left = load(rows[i] + k);
#pragma unroll
      for (uint j = 0; j < Columns; ++j) sums[i * Columns + j] += left * right[j];
    }
  }

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position) {
    const Block block = block_of(product, position.x, position.y);
    const uint last = min(block.column + product.block_columns, product.columns);
    const uint depth = block.end - block.begin, passes = divide_up(product.rows, Rows);
    const auto start = left.step(block.begin);
    for (uint column = block.column; column < last; column += Columns) {
      device const T* columns[Columns];
#pragma unroll
      for (uint j = 0; j < Columns; ++j)
        columns[j] = right.address(right.line(column + j), {start.bytes, true});
      for (uint pass = 0; pass < passes; ++pass) {
        device const T* rows[Rows];
#pragma unroll
        for (uint i = 0; i < Rows; ++i) rows[i] = left.address(left.line(pass * Rows + i), start);
        // The passes take turns to ask the cache for the next columns.
        device const T* const next =
            right.address(right.line(column + Columns + pass % Columns), {start.bytes, true});
        Lanes sums[Rows * Columns];
#pragma unroll
        for (uint i = 0; i < Rows * Columns; ++i) sums[i] = Lanes(0.0f);
        ulong k = 0;
        for (; k + lanes <= depth; k += lanes) {
          prefetch(next + k);
          add(sums, rows, columns, k);
        }

        float totals[Rows * Columns];
#pragma unroll
        for (uint i = 0; i < Rows * Columns; ++i) {
          const float4 four = Fold<lanes>::to_four(sums[i]);
          totals[i] = (four.x + four.z) + (four.y + four.w);
        }
#pragma unroll 1
        for (uint n = 0; n < Rows * Columns; ++n) {
          const uint i = n / Columns, j = n % Columns;
          if (pass * Rows + i >= product.rows || column + j >= last) continue;
          for (ulong rest = k; rest < depth; ++rest)
            totals[n] += float(rows[i][rest]) * float(columns[j][rest]);
          epilogue.store(epilogue.row(pass * Rows + i), column + j, totals + n);
        }
      }
    }
  }
};

}  // namespace gemm
