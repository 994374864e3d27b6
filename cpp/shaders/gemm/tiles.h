// The engine on SIMD-group matrices. A threadgroup sums a Rows x Columns block in float, Depth at a
// time from a ring of pieces of threadgroup memory; each SIMD group has a part of the block. The
// ring is two pieces filled through registers, or STAGES pieces filled by background copies.
// Where blocks are too few to fill a device, SLICES SIMD groups share each part, and its depth.
#pragma once

#include <metalcore/gemm/stager.h>
#include <metalcore/matrix/tile.h>

#ifndef STAGES
#define STAGES 0
#endif
#ifndef SLICES
#define SLICES 1
#endif

namespace gemm {

template <typename Left, typename Right, uint Rows, uint Columns, uint Depth, uint PartRows,
          uint PartColumns>
struct Tiles {
  using T = typename Left::Element;
  enum : uint {
    parts = Rows / PartRows * (Columns / PartColumns),
    threads = parts * SLICES * 32,
    step = 16 * SLICES,
    down = PartRows / 16,
    across = PartColumns / 16,
    strip_pitch = PartColumns + 8,
    strip_size = 16 * strip_pitch,
  };
  using A = Stager<Left, Rows, Depth, threads>;
  using B = Stager<Right, Columns, Depth, threads>;
  enum : uint {
    piece = uint(A::size) + uint(B::size),
    ring = STAGES ? STAGES : 2,
    operand_bytes = ring * piece * sizeof(T),
    strip_bytes = threads / 32 * strip_size * sizeof(float),
    scratch_bytes = operand_bytes > strip_bytes ? operand_bytes : strip_bytes,
  };

  static METAL_FUNC void fetch(thread A& a, thread B& b, const thread Left& left,
                               const thread Right& right, uint depth) {
    a.fetch(left, depth);
    b.fetch(right, depth);
  }

  // Starts filling a piece. Without STAGES its values were fetched a turn ago.
  static METAL_FUNC void refill(thread A& a, thread B& b, const thread Left& left,
                                const thread Right& right, uint depth, threadgroup T* to) {
#if STAGES
    a.copy(left, depth, to);
    b.copy(right, depth, to + A::size);
    copies_commit();
#else
    a.put(to);
    b.put(to + A::size);
    fetch(a, b, left, right, depth + Depth);
#endif
  }

  template <bool AtEdge, typename Epilogue>
  static METAL_FUNC void store_run(threadgroup const float* strip, Product product, uint top,
                                   uint left, uint at, const thread Epilogue& epilogue) {
    constexpr uint width = Epilogue::width, runs = PartColumns / width;
    const bool by_column = epilogue.rows_are_adjacent();
    const uint row = by_column ? at % 16 : at / runs;
    const uint column = (by_column ? at / 16 : at % runs) * width;
    if (AtEdge && (top + row >= product.rows || left + column >= product.columns)) return;
    using Sums = Run<float, width>;
    float sums[width];
#pragma unroll
    for (uint slice = 0; slice < SLICES; ++slice) {
      const Sums run = {*reinterpret_cast<threadgroup const typename Sums::Bits*>(
          strip + slice * parts * strip_size + row * strip_pitch + column)};
#pragma unroll
      for (uint i = 0; i < width; ++i) sums[i] = slice ? sums[i] + run.get(i) : run.get(i);
    }
    epilogue.store(epilogue.row(top + row), left + column, sums);
  }

  // Sums pass through threadgroup memory, 16 rows at a time, to reach the epilogue in runs.
  template <typename Epilogue>
  static METAL_FUNC void store_strip(threadgroup const float* strip, Product product, uint top,
                                     uint left, uint lane, const thread Epilogue& epilogue) {
    constexpr uint runs = 16 * PartColumns / Epilogue::width, lanes = 32 * SLICES;
    constexpr uint turns = (runs + lanes - 1) / lanes;
    if (runs < lanes && lane >= runs) return;
    if (top + 16 <= product.rows && left + PartColumns <= product.columns) {
      // With no branch between them, the epilogue's loads are all in flight at once.
#pragma unroll 8
      for (uint i = 0; i < turns; ++i)
        store_run<false>(strip, product, top, left, lanes * i + lane, epilogue);
      return;
    }
#pragma unroll 1
    for (uint i = 0; i < turns; ++i)
      store_run<true>(strip, product, top, left, lanes * i + lane, epilogue);
  }

  static METAL_FUNC void await_slices() {
    if (SLICES > 1)
      threadgroup_barrier(mem_flags::mem_threadgroup);
    else
      simdgroup_barrier(mem_flags::mem_threadgroup);
  }

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position, threadgroup uint4* scratch) {
    const Block block = block_of(product, position.x / threads, position.y);
    const uint index = position.x % threads, part = index / 32 % parts;
    const uint slice = SLICES > 1 ? index / 32 / parts : 0;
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
    if (!STAGES) fetch(a, b, left, right, block.begin);
#pragma unroll 1
    for (uint i = 0; i < ring - 1; ++i) {
      refill(a, b, left, right, block.begin + i * Depth, pieces + i * piece);
    }
    uint current = 0, spent = ring - 1;
    for (uint depth = block.begin; depth < block.end; depth += Depth) {
      if (STAGES) copies_wait<ring - 2>();
      threadgroup_barrier(mem_flags::mem_threadgroup);
      threadgroup const T* const now = pieces + current * piece;
#pragma unroll
      for (uint turn = 0; turn < Depth / step; ++turn) {
        const uint k = turn * step + 16 * slice;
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
        if (turn == (Depth > step && !STAGES ? 1 : 0)) {
          refill(a, b, left, right, depth + (ring - 1) * Depth, pieces + spent * piece);
        }
#pragma unroll
        for (uint i = 0; i < down; ++i) {
#pragma unroll
          for (uint j = 0; j < across; ++j)
            tile_multiply_accumulate(sums[i][j], rows[i], columns[j]);
        }
      }
      spent = current;
      current = current == ring - 1 ? 0 : current + 1;
    }

    if (STAGES) copies_wait<0>();
    threadgroup_barrier(mem_flags::mem_threadgroup);
    threadgroup float* const strips = reinterpret_cast<threadgroup float*>(scratch);
    threadgroup float* const strip = strips + index / 32 * strip_size;
// One copy of the epilogue, and yet the tiles are indexed by constants.
#pragma unroll 1
    for (uint i = 0; i < down; ++i) {
#pragma unroll
      for (uint n = 0; n < down * across; ++n) {
        if (n / across == i)
          tile_store_aligned(sums[n / across][n % across], strip + 16 * (n % across), strip_pitch);
      }
      await_slices();
      store_strip(strips + part * strip_size, product, block.row + part_row + 16 * i,
                  block.column + part_column, 32 * slice + index % 32, epilogue);
      await_slices();
    }
  }
};

}  // namespace gemm
