// The CPU engine. One thread sums a block of at most Rows x Columns, with no barriers. For each
// Depth it packs the right operand into panels that stay in the second-level cache, and then the
// left one a strip at a time, which stays in the first.
#pragma once

#include <metalcore/gemm/microkernel.h>
#include <metalcore/gemm/operands.h>

namespace gemm {

// Packs a panel in squares of eight, if it is of a plain matrix whose runs lie along the depth.
// Returns how much of the depth it packed.
template <uint Outers, typename Sum, typename Operand>
METAL_FUNC uint pack_transposed(thread Sum*, const thread Operand&, uint, typename Operand::Step,
                                uint) {
  return 0;
}

#ifdef METALCORE_WIDE_VECTORS
template <uint Outers, typename T, uint Width>
METAL_FUNC uint pack_transposed(thread float* to, const thread Strided<T, true, Width>& operand,
                                uint outer, typename Strided<T, true, Width>::Step step,
                                uint depth) {
  using Eight = vec<float, 8>;
  const uint whole = Width > 1 ? depth / 8 * 8 : 0;
  for (uint side = 0; side < Outers; side += 8) {
    device const T* lines[8];
    for (uint i = 0; i < 8; ++i) lines[i] = operand.address(operand.line(outer + side + i), step);
    for (ulong k = 0; k < whole; k += 8) {
      Eight square[8];
#pragma unroll
      for (uint i = 0; i < 8; ++i)
        square[i] = Eight(*reinterpret_cast<device const vec<T, 8>*>(lines[i] + k));
      transpose_vectors(square);
#pragma unroll
      for (uint i = 0; i < 8; ++i)
        *reinterpret_cast<thread Eight*>(to + (k + i) * Outers + side) = square[i];
    }
  }
  return whole;
}
#endif

template <typename Left, typename Right, typename Sum, uint Rows, uint Columns, uint Depth>
struct Panels {
  using Lanes = typename Panel<Sum>::type;
  enum : uint {
    count = Panel<Sum>::count,
    panel_columns = Panel<Sum>::columns,
    panels = Columns / panel_columns,
    strip_rows = Left::along_depth ? uint(kMicroRows) : 24u,
    row_stride = Left::along_depth ? Depth + 16 : 1u,
    depth_stride = Left::along_depth ? 1u : uint(strip_rows),
  };
  static_assert(Rows % 24 == 0 && Columns % panel_columns == 0,
                "blocks hold whole strips and panels");

  template <uint Stride, typename Operand>
  static METAL_FUNC void unpack(thread Sum* to, const thread Operand& operand,
                                typename Operand::Line line, typename Operand::Step step) {
    const auto run = operand.load(line, step);
    // As a whole where it can be: GCC vectorises the loops around single elements into gathers.
    if (Stride == 1 && sizeof(typename Operand::Element) == sizeof(Sum)) {
      *reinterpret_cast<thread decltype(run.bits)*>(to) = run.bits;
      return;
    }
    ACROSS_RUN
    for (uint e = 0; e < Operand::width; ++e) to[e * Stride] = Sum(run.get(e));
  }

  // Element (outer, k) goes to `to[outer * OuterStride + k * DepthStride]`.
  template <uint Outers, uint OuterStride, uint DepthStride, typename Operand>
  static METAL_FUNC void pack(thread Sum* to, const thread Operand& operand, uint outer,
                              const thread typename Operand::Step* steps, uint depth) {
    constexpr bool along_depth = Operand::along_depth;
    constexpr uint outer_step = along_depth ? 1u : uint(Operand::width);
    constexpr uint depth_step = along_depth ? uint(Operand::width) : 1u;
    typename Operand::Line lines[Outers / outer_step];
    for (uint i = 0; i < Outers / outer_step; ++i) lines[i] = operand.line(outer + i * outer_step);
    for (ulong k = 0; k < depth / depth_step; ++k) {
      const auto step = steps[k];
#pragma unroll 8
      for (ulong i = 0; i < Outers / outer_step; ++i) {
        unpack<(along_depth ? DepthStride : OuterStride)>(
            to + i * outer_step * OuterStride + k * depth_step * DepthStride, operand, lines[i],
            step);
      }
    }
  }

  template <typename Operand>
  static METAL_FUNC void find_steps(thread typename Operand::Step* steps,
                                    const thread Operand& operand, uint begin, uint depth) {
    constexpr uint depth_step = Operand::along_depth ? uint(Operand::width) : 1u;
    for (uint k = 0; k < depth / depth_step; ++k) steps[k] = operand.step(begin + k * depth_step);
  }

  static METAL_FUNC void pack_panel(thread Lanes* to, const thread Right& right, uint column,
                                    const thread typename Right::Step* steps, uint depth) {
    thread Sum* const sums = reinterpret_cast<thread Sum*>(to);
    const uint done = pack_transposed<panel_columns>(sums, right, column, steps[0], depth);
    pack<panel_columns, 1, panel_columns>(sums + done * panel_columns, right, column,
                                          steps + done / (Right::along_depth ? Right::width : 1),
                                          depth - done);
  }

  // A few rows of sums, as [used, kMicroRows, panel_columns].
  template <typename Epilogue>
  static METAL_FUNC void store_band(const thread Lanes* band, Block block, uint top, uint rows,
                                    uint columns, const thread Epilogue& epilogue) {
    for (uint i = 0; i < min(uint(kMicroRows), rows - top); ++i) {
      const auto place = epilogue.row(block.row + top + i);
      const thread Sum* const row = reinterpret_cast<const thread Sum*>(band) + i * panel_columns;
      for (uint j = 0; j < columns; j += Epilogue::width) {
        epilogue.store(place, block.column + j,
                       row + j / panel_columns * kMicroRows * panel_columns + j % panel_columns);
      }
    }
  }

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position) {
    const Block block = block_of(product, position.x, position.y);
    const uint rows = min(product.block_rows, product.rows - block.row);
    const uint columns = min(product.block_columns, product.columns - block.column);
    const uint used = divide_up(columns, panel_columns);

    // Sums are [rows / kMicroRows, used, kMicroRows, panel_columns].
    alignas(64) Lanes sums[Rows * panels * count];
    // Panels are padded, so that their rows fall in different sets of the cache.
    alignas(64) Lanes packed[panels * (Depth + 1) * count];
    alignas(64) Sum strip[strip_rows * (Depth + 16)];
    typename Left::Step left_steps[Depth];
    typename Right::Step right_steps[Depth];

    for (uint begin = block.begin; begin < block.end; begin += Depth) {
      const uint depth = min(Depth, block.end - begin);
      const bool first = begin == block.begin, last = begin + depth == block.end;
      find_steps(left_steps, left, begin, depth);
      find_steps(right_steps, right, begin, depth);
      // Eight rows at a time, where they run across panels: few enough for the prefetcher.
      const uint slab = Right::along_depth ? Depth : 8;
      for (uint k = 0; k < depth; k += slab) {
        for (uint p = 0; p < used; ++p) {
          pack_panel(packed + (p * (Depth + 1) + k) * count, right,
                     block.column + p * panel_columns, right_steps + k, min(slab, depth - k));
        }
      }
      for (uint top = 0; top < rows; top += kMicroRows) {
        if (top % strip_rows == 0) {
          pack<strip_rows, row_stride, depth_stride>(strip, left, block.row + top, left_steps,
                                                     depth);
        }
        thread Lanes* const band = sums + top * used * count;
        for (uint p = 0; p < used; ++p) {
          multiply_panel<count, row_stride, depth_stride>(
              band + p * kMicroRows * count, strip + top % strip_rows * row_stride,
              packed + p * (Depth + 1) * count, depth, first);
        }
        if (last && !epilogue.rows_are_adjacent())
          store_band(band, block, top, rows, columns, epilogue);
      }
    }
    if (epilogue.rows_are_adjacent()) {
      store_by_column(reinterpret_cast<const thread Sum*>(sums), block, rows, columns, epilogue);
    }
  }

  // Some rows at a time: enough to fill lines of the result, and few enough to stay in the cache.
  template <typename Epilogue>
  static METAL_FUNC void store_by_column(const thread Sum* sums, Block block, uint rows,
                                         uint columns, Epilogue epilogue) {
    constexpr uint most = 8 * kMicroRows;
    const uint band = divide_up(columns, panel_columns) * kMicroRows * panel_columns;
    for (uint top = 0; top < rows; top += most) {
      long places[most];
      uint starts[most];
      const uint height = min(most, rows - top);
      for (uint i = 0; i < height; ++i) {
        places[i] = epilogue.row(block.row + top + i);
        starts[i] = (top + i) / kMicroRows * band + i % kMicroRows * panel_columns;
      }
      for (uint j = 0; j < columns; ++j) {
        const thread Sum* const column =
            sums + j / panel_columns * kMicroRows * panel_columns + j % panel_columns;
        for (uint i = 0; i < height; ++i)
          epilogue.store(places[i], block.column + j, column + starts[i]);
      }
    }
  }
};

}  // namespace gemm
