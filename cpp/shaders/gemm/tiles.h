// The engine on SIMD-group matrices. A threadgroup sums a Rows x Columns block in float, Depth at a
// time from two alternating pieces of threadgroup memory; each SIMD group has a part of the block.
#pragma once

#include <metalcore/gemm/stager.h>
#include <metalcore/matrix/tile.h>

namespace gemm {

template <typename Left, typename Right, uint Rows, uint Columns, uint Depth, uint PartRows,
          uint PartColumns>
struct Tiles {
  using T = typename Left::Element;
  enum : uint {
    threads = Rows / PartRows * (Columns / PartColumns) * 32,
    down = PartRows / 16,
    across = PartColumns / 16,
    strip_pitch = PartColumns + 8,
  };
  using A = Stager<Left, Rows, Depth, threads>;
  using B = Stager<Right, Columns, Depth, threads>;
  enum : uint {
    piece = uint(A::size) + uint(B::size),
    operand_bytes = 2 * piece * sizeof(T),
    strip_bytes = threads / 32 * 16 * strip_pitch * sizeof(float),
    scratch_bytes = operand_bytes > strip_bytes ? operand_bytes : strip_bytes,
  };

  template <bool AtEdge, typename Epilogue>
  static METAL_FUNC void store_run(threadgroup const float* strip, Product product, uint top,
                                   uint left, uint at, const thread Epilogue& epilogue) {
    constexpr uint width = Epilogue::width, runs = PartColumns / width;
    const bool by_column = epilogue.rows_are_adjacent();
    const uint row = by_column ? at % 16 : at / runs;
    const uint column = (by_column ? at / 16 : at % runs) * width;
    if (AtEdge && (top + row >= product.rows || left + column >= product.columns)) return;
    using Sums = Run<float, width>;
    const Sums run = {*reinterpret_cast<threadgroup const typename Sums::Bits*>(
        strip + row * strip_pitch + column)};
    float sums[width];
#pragma unroll
    for (uint i = 0; i < width; ++i) sums[i] = run.get(i);
    epilogue.store(epilogue.row(top + row), left + column, sums);
  }

  // Sums pass through threadgroup memory, 16 rows at a time, to reach the epilogue in runs.
  template <typename Epilogue>
  static METAL_FUNC void store_strip(threadgroup const float* strip, Product product, uint top,
                                     uint left, uint lane, const thread Epilogue& epilogue) {
    constexpr uint turns = 16 * PartColumns / Epilogue::width / 32;
    if (top + 16 <= product.rows && left + PartColumns <= product.columns) {
      // With no branch between them, the epilogue's loads are all in flight at once.
#pragma unroll 8
      for (uint i = 0; i < turns; ++i)
        store_run<false>(strip, product, top, left, 32 * i + lane, epilogue);
      return;
    }
#pragma unroll 1
    for (uint i = 0; i < turns; ++i)
      store_run<true>(strip, product, top, left, 32 * i + lane, epilogue);
  }

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position, threadgroup uint4* scratch) {
    const Block block = block_of(product, position.x / threads, position.y);
    const uint index = position.x % threads, part = index / 32;
    const uint part_row = part / (Columns / PartColumns) * PartRows;
    const uint part_column = part % (Columns / PartColumns) * PartColumns;
    threadgroup T* const pieces = reinterpret_cast<threadgroup T*>(scratch);

    Tile<float> sums[down][across];
#pragma unroll
    for (uint i = 0; i < down; ++i) {
#pragma unroll
      for (uint j = 0; j < across; ++j) sums[i][j] = filled_tile<float>(0);
    }

    A a(left, block.row, index);
    B b(right, block.column, index);
    a.fetch(left, block.begin);
    b.fetch(right, block.begin);
    a.put(pieces);
    b.put(pieces + A::size);
    a.fetch(left, block.begin + Depth);
    b.fetch(right, block.begin + Depth);
    uint current = 0;
    for (uint depth = block.begin; depth < block.end; depth += Depth, current ^= 1) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      threadgroup const T* const now = pieces + current * piece;
      threadgroup T* const next = pieces + (current ^ 1) * piece;
#pragma unroll
      for (uint k = 0; k < Depth; k += 16) {
        Tile<T> rows[down];
        RightTile<T> columns[across];
#pragma unroll
        for (uint i = 0; i < down; ++i) {
          tile_load_aligned(rows[i], now + A::offset(part_row + 16 * i, k), A::pitch,
                            !A::along_depth);
        }
#pragma unroll
        for (uint j = 0; j < across; ++j) {
          tile_load_aligned(columns[j], now + A::size + B::offset(part_column + 16 * j, k),
                            B::pitch, B::along_depth);
        }
        // Here the stores hide behind products, and the loads have a whole turn to arrive.
        if (k == (Depth > 16 ? 16 : 0)) {
          a.put(next);
          b.put(next + A::size);
          a.fetch(left, depth + 2 * Depth);
          b.fetch(right, depth + 2 * Depth);
        }
#pragma unroll
        for (uint i = 0; i < down; ++i) {
#pragma unroll
          for (uint j = 0; j < across; ++j)
            tile_multiply_accumulate(sums[i][j], rows[i], columns[j]);
        }
      }
    }

    threadgroup_barrier(mem_flags::mem_threadgroup);
    threadgroup float* const strip =
        reinterpret_cast<threadgroup float*>(scratch) + part * 16 * strip_pitch;
// One copy of the epilogue, and yet the tiles are indexed by constants.
#pragma unroll 1
    for (uint i = 0; i < down; ++i) {
#pragma unroll
      for (uint n = 0; n < down * across; ++n) {
        if (n / across == i)
          tile_store_aligned(sums[n / across][n % across], strip + 16 * (n % across), strip_pitch);
      }
      simdgroup_barrier(mem_flags::mem_threadgroup);
      store_strip(strip, product, block.row + part_row + 16 * i, block.column + part_column,
                  index % 32, epilogue);
      simdgroup_barrier(mem_flags::mem_threadgroup);
    }
  }
};

}  // namespace gemm
