// The GPU engine for types that SIMD-group matrices do not serve well. A threadgroup sums a
// Rows x Columns block, Depth at a time from two alternating pieces of threadgroup memory. Each
// thread keeps PartRows x PartColumns sums, as 4 x 4 squares spread evenly over the block.
#pragma once

#include <metalcore/gemm/stager.h>

namespace gemm {

template <typename Left, typename Right, typename Sum, uint Rows, uint Columns, uint Depth,
          uint PartRows, uint PartColumns>
struct Registers {
  enum : uint {
    down = Rows / PartRows,
    across = Columns / PartColumns,
    threads = down * across,
    left_pitch = Rows + 4,
    right_pitch = Columns + 4,
    piece = Depth * (left_pitch + right_pitch),
    scratch_bytes = 2 * piece * sizeof(Sum),
  };
  static_assert(down % 4 == 0 && across % 8 == 0, "a SIMD group is 4 x 8 threads");

  struct alignas(16) Four {
    Sum at[4];
  };

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position, threadgroup uint4* scratch) {
    const Block block = block_of(product, position.x / threads, position.y);
    const uint index = position.x % threads;
    const uint first_row = (index / 32 / (across / 8) * 4 + index % 32 / 8) * 4;
    const uint first_column = (index / 32 % (across / 8) * 8 + index % 8) * 4;
    threadgroup Sum* const pieces = reinterpret_cast<threadgroup Sum*>(scratch);

    Sum sums[PartRows][PartColumns] = {};
    Stager<Left, Rows, Depth, threads> a(left, block.row, index);
    Stager<Right, Columns, Depth, threads> b(right, block.column, index);
    a.fetch(left, block.begin);
    b.fetch(right, block.begin);
    uint current = 0;
    for (uint depth = block.begin; depth < block.end; depth += Depth, current ^= 1) {
      threadgroup Sum* const lefts = pieces + current * piece;
      threadgroup Sum* const rights = lefts + Depth * left_pitch;
      a.template put_by_depth<left_pitch>(lefts);
      b.template put_by_depth<right_pitch>(rights);
      a.fetch(left, depth + Depth);
      b.fetch(right, depth + Depth);
      threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
      for (uint k = 0; k < Depth; ++k) {
        Four rows[PartRows / 4], columns[PartColumns / 4];
#pragma unroll
        for (uint i = 0; i < PartRows / 4; ++i) {
          rows[i] = *reinterpret_cast<threadgroup const Four*>(lefts + k * left_pitch + first_row +
                                                               i * down * 4);
        }
#pragma unroll
        for (uint j = 0; j < PartColumns / 4; ++j) {
          columns[j] = *reinterpret_cast<threadgroup const Four*>(rights + k * right_pitch +
                                                                  first_column + j * across * 4);
        }
#pragma unroll
        for (uint i = 0; i < PartRows; ++i) {
#pragma unroll
          for (uint j = 0; j < PartColumns; ++j) {
            sums[i][j] = sums[i][j] + rows[i / 4].at[i % 4] * columns[j / 4].at[j % 4];
          }
        }
      }
    }

#pragma unroll
    for (uint i = 0; i < PartRows; ++i) {
      const uint row = block.row + first_row + i / 4 * down * 4 + i % 4;
      if (row >= product.rows) continue;
      const auto place = epilogue.row(row);
#pragma unroll
      for (uint j = 0; j < PartColumns; j += Epilogue::width) {
        const uint column = block.column + first_column + j / 4 * across * 4 + j % 4;
        if (column < product.columns) epilogue.store(place, column, &sums[i][j]);
      }
    }
  }
};

}  // namespace gemm
