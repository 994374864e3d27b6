// Moves Outer x Depth pieces of an operand into threadgroup memory, so that the loads of one piece
// overlap the arithmetic on the piece before: by way of registers, or as background copies.
#pragma once

#include <metalcore/gemm/operands.h>
#include <metalcore/matrix/copies.h>
#include <metalcore/matrix/rows.h>

namespace gemm {

template <typename Operand, uint Outer, uint Depth, uint Threads, bool Copied = false>
struct Stager {
  using T = typename Operand::Element;
  using Rows = StagedRows<T, Operand::along_depth ? Depth : Outer, Copied>;
  enum : uint {
    along_depth = Operand::along_depth,
    width = Operand::width,
    // A piece lies as `height` rows of `length` elements, the way its runs do.
    length = along_depth ? Depth : Outer,
    height = along_depth ? Outer : Depth,
    pitch = Rows::pitch,
    size = height * pitch,
    rows_at_once = Threads / (length / width),
    count = (height + rows_at_once - 1) / rows_at_once,
  };
  static_assert(Threads % (length / width) == 0, "the threads must cover whole rows of a piece");

  typename Operand::Line lines[along_depth ? uint(count) : 1u];
  Run<T, width> runs[count];
  uint along;
  uint across;
  uint first_outer;

  Stager(const thread Operand& operand, uint outer, uint index) thread
      : along(index % (length / width) * width),
        across(index / (length / width)),
        first_outer(outer) {
#pragma unroll
    for (uint i = 0; i < (along_depth ? uint(count) : 1u); ++i) {
      lines[i] = operand.line(outer + (along_depth ? across + i * rows_at_once : along));
    }
  }

  bool holds(uint i) const thread {
    return height % rows_at_once == 0 || across + i * rows_at_once < height;
  }

  void fetch(const thread Operand& operand, uint depth) thread {
#pragma unroll
    for (uint i = 0; i < count; ++i) {
      runs[i] =
          operand.load(lines[along_depth ? i : 0],
                       operand.step(depth + (along_depth ? along : across + i * rows_at_once)));
    }
  }

  // As `Rows`.
  void put(threadgroup T* piece) const thread {
#pragma unroll
    for (uint i = 0; i < count; ++i) {
      if (holds(i)) runs[i].stage(piece + Rows::offset(across + i * rows_at_once, along));
    }
  }

  // `fetch` and `put` in one, which copies_wait finishes.
  void copy(const thread Operand& operand, uint depth, threadgroup T* piece) const thread {
    using Bits = typename Run<T, width>::Bits;
#pragma unroll
    for (uint i = 0; i < count; ++i) {
      const uint row = across + i * rows_at_once;
      const auto line = lines[along_depth ? i : 0];
      const auto step = operand.step(depth + (along_depth ? along : row));
      if (!holds(i)) continue;
      // Most of a thin piece may lie past the end, and every threadgroup would read one line for
      // it.
      const bool spare = along_depth && Outer <= 32 && first_outer + row >= operand.outers;
      copy_begin<bool(Operand::overlaps)>(
          reinterpret_cast<threadgroup Bits*>(piece + Rows::offset(row, along)),
          reinterpret_cast<device const Bits*>(operand.address(line, step)),
          operand.holds(line, step) && !spare);
    }
  }

  // As [Depth, Pitch], converted.
  template <uint Pitch, typename Sum>
  void put_by_depth(threadgroup Sum* piece) const thread {
#pragma unroll
    for (uint i = 0; i < count; ++i) {
      const uint row = across + i * rows_at_once;
      if (!holds(i)) continue;
      if (!along_depth && sizeof(T) == sizeof(Sum)) {
        runs[i].stage(reinterpret_cast<threadgroup T*>(piece + row * Pitch + along));
        continue;
      }
#pragma unroll
      for (uint e = 0; e < width; ++e) {
        piece[along_depth ? (along + e) * Pitch + row : row * Pitch + along + e] =
            Sum(runs[i].get(e));
      }
    }
  }
};

}  // namespace gemm
