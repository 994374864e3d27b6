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
    turns = Depth / step,
    down = PartRows / 16,
    across = PartColumns / 16,
    strip_pitch = PartColumns + 8,
    strip_size = 16 * strip_pitch,
  };
  using A = Stager<Left, Rows, Depth, threads, STAGES != 0>;
  using B = Stager<Right, Columns, Depth, threads, STAGES != 0>;
  enum : uint {
    piece = uint(A::size) + uint(B::size),
    ring = STAGES ? STAGES : 2,
    operand_bytes = ring * piece * sizeof(T),
    strip_bytes = threads / 32 * strip_size * sizeof(float),
    scratch_bytes = operand_bytes > strip_bytes ? operand_bytes : strip_bytes,
  };

  // What a SIMD group multiplies in one turn.
  struct Factors {
    Tile<T> rows[down];
    RightTile<T> columns[across];

    void load(threadgroup const T* from, uint row, uint column, uint k) thread {
#pragma unroll
      for (uint i = 0; i < down; ++i) {
        const uint outer = row + 16 * i;
        tile_load_staged<typename A::Rows>(rows[i], from, A::along_depth ? outer : k,
                                           A::along_depth ? k : outer, !A::along_depth);
      }
#pragma unroll
      for (uint j = 0; j < across; ++j) {
        const uint outer = column + 16 * j;
        tile_load_staged<typename B::Rows>(columns[j], from + A::size, B::along_depth ? outer : k,
                                           B::along_depth ? k : outer, B::along_depth);
      }
    }

    void add_to(thread Tile<float>* sums) const thread {
#pragma unroll
      for (uint n = 0; n < down * across; ++n)
        tile_multiply_accumulate(sums[n], rows[n / across], columns[n % across]);
    }
  };

  // `corner` is the row, the column and the depth at which a SIMD group starts in a piece.
#if STAGES
  // A turn's factors are loaded during the turn before, across the end of a piece too, unless many
  // sums and addresses leave no registers for a second set.
  static METAL_FUNC void sum(thread Tile<float>* sums, const thread Left& left,
                             const thread Right& right, Block block, uint index, uint3 corner,
                             threadgroup T* pieces) {
    static_assert(turns % 2 == 0, "two sets of factors take turns");
    constexpr bool two_sets = down * across + 2 * A::count + B::count <= 32;
    const A a(left, block.row, index);
    const B b(right, block.column, index);
#pragma unroll 1
    for (uint i = 0; i < ring - 1; ++i) {
      if (block.begin + i * Depth < block.end) {
        a.copy(left, block.begin + i * Depth, pieces + i * piece);
        b.copy(right, block.begin + i * Depth, pieces + i * piece + A::size);
      }
      copies_commit();
    }
    copies_wait<ring - 2>();
    threadgroup_barrier(mem_flags::mem_threadgroup);
    Factors factors[2];
    factors[0].load(pieces, corner.x, corner.y, corner.z);
    uint current = 0, spent = (ring - 1) * piece;
#pragma unroll 1
    for (uint depth = block.begin; depth < block.end; depth += Depth) {
      // Past the end of a split there are only zeros to copy, and nothing is read.
      const uint next = depth + (ring - 1) * Depth, ahead = next < block.end ? next : left.depths;
#pragma unroll
      for (uint turn = 0; turn < turns; ++turn) {
        if (!two_sets && turn == turns - 1) factors[turn % 2].add_to(sums);
        if (turn == turns - 1) {
          copies_wait<ring - 2>();
          threadgroup_barrier(mem_flags::mem_threadgroup);
          spent = current;
          current = current == (ring - 1) * piece ? 0 : current + piece;
        }
        const uint k = corner.z + (turn + 1) % turns * step;
        if (two_sets) factors[(turn + 1) % 2].load(pieces + current, corner.x, corner.y, k);
        if (turn == 0) a.copy(left, ahead, pieces + spent);
        if (turn == (turns > 2 && ring > 2 ? 1 : 0)) {
          b.copy(right, ahead, pieces + spent + A::size);
          copies_commit();
        }
        if (two_sets || turn < turns - 1) factors[turn % 2].add_to(sums);
        if (!two_sets) factors[(turn + 1) % 2].load(pieces + current, corner.x, corner.y, k);
      }
    }
    copies_wait<0>();
  }
#else
  static METAL_FUNC void sum(thread Tile<float>* sums, const thread Left& left,
                             const thread Right& right, Block block, uint index, uint3 corner,
                             threadgroup T* pieces) {
    A a(left, block.row, index);
    B b(right, block.column, index);
    a.fetch(left, block.begin);
    b.fetch(right, block.begin);
    refill(a, b, left, right, block.begin + Depth, pieces);
    uint current = 0;
    for (uint depth = block.begin; depth < block.end; depth += Depth, current ^= 1) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
      for (uint turn = 0; turn < turns; ++turn) {
        Factors factors;
        factors.load(pieces + current * piece, corner.x, corner.y, corner.z + turn * step);
        // Here the stores hide behind products, and the loads have a whole piece to arrive.
        if (turn == (turns > 1 ? 1 : 0))
          refill(a, b, left, right, depth + 2 * Depth, pieces + (current ^ 1) * piece);
        factors.add_to(sums);
      }
    }
  }

  // Fills a piece with what was last fetched, and fetches again from `depth`.
  static METAL_FUNC void refill(thread A& a, thread B& b, const thread Left& left,
                                const thread Right& right, uint depth, threadgroup T* to) {
    a.put(to);
    b.put(to + A::size);
    a.fetch(left, depth);
    b.fetch(right, depth);
  }
#endif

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
    constexpr uint each = (runs + lanes - 1) / lanes;
    if (runs < lanes && lane >= runs) return;
    if (top + 16 <= product.rows && left + PartColumns <= product.columns) {
      // With no branch between them, the epilogue's loads are all in flight at once.
#pragma unroll 8
      for (uint i = 0; i < each; ++i)
        store_run<false>(strip, product, top, left, lanes * i + lane, epilogue);
      return;
    }
#pragma unroll 1
    for (uint i = 0; i < each; ++i)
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

    Tile<float> sums[down * across];
#pragma unroll
    for (uint n = 0; n < down * across; ++n) sums[n] = filled_tile<float>(0);
    sum(sums, left, right, block, index, uint3(part_row, part_column, 16 * slice),
        reinterpret_cast<threadgroup T*>(scratch));

    threadgroup_barrier(mem_flags::mem_threadgroup);
    threadgroup float* const strips = reinterpret_cast<threadgroup float*>(scratch);
    threadgroup float* const strip = strips + index / 32 * strip_size;
// One copy of the epilogue, and yet the tiles are indexed by constants.
#pragma unroll 1
    for (uint i = 0; i < down; ++i) {
#pragma unroll
      for (uint n = 0; n < down * across; ++n) {
        if (n / across == i) tile_store_aligned(sums[n], strip + 16 * (n % across), strip_pitch);
      }
      await_slices();
      store_strip(strips + part * strip_size, product, block.row + part_row + 16 * i,
                  block.column + part_column, 32 * slice + index % 32, epilogue);
      await_slices();
    }
  }
};

}  // namespace gemm
