// The left operand of a convolution, gathered as it is read. A row is the patch under one result's
// window, ordered by window row, window column and channel. Channels are adjacent in memory.
#pragma once

#include <metalcore/nn/window.h>

#ifndef OVERLAPS
#define OVERLAPS true
#endif

namespace nn {

struct Gather {
  long image_stride;
  int row_stride;
  int column_stride;
  Window window;
  gemm::Divisor channels;  // Of one group.
  gemm::Divisor window_columns;
};

template <typename T, uint Width>
struct Patches {
  using Element = T;
  enum : uint { along_depth = true, width = Width, overlaps = OVERLAPS };

  // The corner of a patch, which may lie in the padding.
  struct Line {
    device const T* corner;
    int row;
    int column;
  };
  struct Step {
    long bytes;
    int row;
    int column;
  };

  device const T* data;
  Gather gather;
  uint outers;
  uint depths;

  long offset(int row, int column) const thread {
    return long(row) * gather.row_stride + long(column) * gather.column_stride;
  }
  Line line(uint outer) const thread {
    const Window window = gather.window;
    const Pixel pixel =
        pixel_at(min(outer, outers - 1), window.down.results, window.across.results);
    const int row = window.down.first(pixel.row), column = window.across.first(pixel.column);
    return {data + pixel.image * gather.image_stride + offset(row, column), row, column};
  }
  Step step(uint depth) const thread {
    const uint tap = gemm::divide(depth, gather.channels),
               line = gemm::divide(tap, gather.window_columns);
    const int row = int(line) * gather.window.down.dilation, above_every_image = -(1 << 30);
    const int column =
        int(tap - line * gather.window_columns.value) * gather.window.across.dilation;
    const int channel = int(depth - tap * gather.channels.value);
    return {(offset(row, column) + channel) * long(sizeof(T)),
            depth < depths ? row : above_every_image, column};
  }
  bool holds(Line line, Step step) const thread {
    return gather.window.down.holds(line.row + step.row) &
           gather.window.across.holds(line.column + step.column);
  }
  device const T* address(Line line, Step step) const thread {
    return gemm::after(line.corner, step.bytes);
  }
  gemm::Run<T, Width> load(Line line, Step step) const thread {
    auto run = gemm::Run<T, Width>::zeros();
    if (holds(line, step)) run = gemm::Run<T, Width>::load(address(line, step));
    return run;
  }
};

}  // namespace nn
