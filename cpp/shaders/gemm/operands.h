// What the engines multiply, and where the result goes.
//
// An operand is `outer` x `depth`: the left one is rows x depth and the right one columns x depth.
// Any type with the members of Strided is one. Its addressing is split in two so that an engine can
// work out each half once and use it many times.
//
//   Element       what `load` yields
//   along_depth   whether a run lies along the depth or along the outer axis
//   width         elements in a run; it divides the extent of that axis
//   line(outer)   past the end it may stand for any line, since those sums are dropped
//   step(depth)   past the end it must load zeros
//
// Only the Tiles engine with STAGES uses `holds`, `address`, `overlaps`, `outers` and `depths`, to
// copy runs unseen.
//
// An epilogue has the members of Store. Engines call it only inside the result.
#pragma once

#include <metalcore/gemm/run.h>

namespace gemm {

// The grid is (the engine's own axis, splits, batches).
struct Product {
  uint rows;
  uint columns;
  uint depth;
  uint split_depth;  // Each split sums this much of the depth: a multiple of the engine's step.
  uint block_rows;   // Of the result, for one threadgroup.
  uint block_columns;
  Divisor batch[2];  // The sizes of the two inner batch axes, innermost first.
};

// Strides in elements.
struct Layout {
  long outer;
  long depth;
  long batch[3];  // Innermost first.
};

METAL_FUNC long batch_offset(Product product, Layout layout, uint batch) {
  const uint middle = divide(batch, product.batch[0]), last = divide(middle, product.batch[1]);
  return (batch - middle * product.batch[0].value) * layout.batch[0] +
         (middle - last * product.batch[1].value) * layout.batch[1] + last * layout.batch[2];
}

template <typename T, bool AlongDepth, uint Width>
struct Strided {
  using Element = T;
  enum : uint { along_depth = AlongDepth, width = Width, overlaps = false };

  struct Line {
    device const T* start;
  };
  struct Step {
    long bytes;
    bool inside;
  };

  device const T* data;
  long outer_stride;
  long depth_stride;
  uint outers;
  uint depths;

  Line line(uint outer) const thread {
    const uint last = outers - (AlongDepth ? 1 : Width);
    return {data + min(outer, last) * (!AlongDepth && Width > 1 ? 1 : outer_stride)};
  }
  Step step(uint depth) const thread {
    // With runs the host keeps the stride within 32 bits, and an address is then one instruction.
    const long stride = long(sizeof(T)) * (AlongDepth && Width > 1 ? 1 : depth_stride);
    return {long(int(depth)) * (Width > 1 ? int(stride) : stride), depth < depths};
  }
  bool holds(Line, Step step) const thread { return step.inside; }
  device const T* address(Line line, Step step) const thread {
    return after(line.start, step.bytes);
  }
  Run<T, Width> load(Line line, Step step) const thread {
    Run<T, Width> run = Run<T, Width>::zeros();
    if (step.inside) run = Run<T, Width>::load(address(line, step));
    return run;
  }
};

template <typename Operand>
METAL_FUNC Operand strided(device const typename Operand::Element* data, Layout layout,
                           Product product, uint outers, uint batch) {
  return {data + batch_offset(product, layout, batch), layout.outer, layout.depth, outers,
          product.depth};
}

// Strides of the result. Its rows come in sections, such as the pixels of one image.
struct Destination {
  long split;
  long batch;
  long section;
  long row;
  long column;
  Divisor section_rows;
  uint batch_columns;  // An epilogue counts columns on from one batch to the next, by this many.
};

template <typename T, uint Width>
struct Store {
  enum : uint { width = Width };

  device T* data;
  Destination to;
  long origin;

  bool rows_are_adjacent() const thread { return Width == 1 && to.row == 1; }
  long row(uint index) const thread {
    const uint section = divide(index, to.section_rows);
    return origin + section * to.section + (index - section * to.section_rows.value) * to.row;
  }
  long offset(long row, uint column) const thread {
    return row + column * (Width > 1 ? 1 : to.column);
  }

  // Takes `width` sums.
  template <typename Sum>
  void store(long row, uint column, const thread Sum* sums) const thread {
    Run<T, Width> run;
#pragma unroll
    for (uint i = 0; i < Width; ++i) run.set(i, T(sums[i]));
    run.store(data + offset(row, column));
  }
};

template <uint Width, typename T>
METAL_FUNC Store<T, Width> store_to(device T* data, Destination to, uint split, uint batch) {
  return {data, to, split * to.split + batch * to.batch};
}

// The part of a product that one threadgroup sums.
struct Block {
  uint row;
  uint column;
  uint begin;  // Along the depth.
  uint end;
};

// Blocks are numbered down bands of eight, so that those which run together share operands.
METAL_FUNC Block block_of(Product product, uint index, uint split) {
  const uint down = divide_up(product.rows, product.block_rows);
  const uint band_blocks = 8 * divide_up(product.columns, product.block_columns);
  const uint top = index / band_blocks * 8, within = index % band_blocks;
  const uint height = min(down - top, 8u), begin = split * product.split_depth;
  return {(top + within % height) * product.block_rows, within / height * product.block_columns,
          begin, min(begin + product.split_depth, product.depth)};
}

// Adds up partial sums, [splits, batches, rows, columns], for the epilogue.
// Grid: (columns / width, rows, batches).
template <typename Sum, typename Epilogue>
METAL_FUNC void finish(device const Sum* partials, uint splits, uint3 position, uint3 grid,
                       Epilogue epilogue) {
  constexpr uint width = Epilogue::width;
  const ulong row_length = ulong(grid.x) * width, split_length = row_length * grid.y * grid.z;
  partials += (ulong(position.z) * grid.y + position.y) * row_length + position.x * width;
  Sum sums[width] = {};
#pragma unroll 4
  for (uint split = 0; split < splits; ++split) {
    const auto run = Run<Sum, width>::load(partials + split * split_length);
#pragma unroll
    for (uint i = 0; i < width; ++i) sums[i] = sums[i] + run.get(i);
  }
  epilogue.store(epilogue.row(position.y), position.x * width, sums);
}

}  // namespace gemm
