// The left operand of a convolution, gathered as it is read. A row is the patch under one result's
// window, ordered by window row, window column and channel. Channels are adjacent in memory.
#pragma once

#include <metalcore/nn/window.h>

namespace nn {

struct Gather {
  long image_stride;
  int row_stride;  // One image spans fewer than 2^31 elements.
  int column_stride;
  Window window;
  gemm::Divisor channels;  // Of one group.
  gemm::Divisor window_columns;
};

template <typename T, uint Width>
struct Patches {
  using Element = T;
  enum : uint { along_depth = true, width = Width };

  struct Line {
    device const T* image;
    int row;
    int column;
  };
  struct Step {
    int row;
    int column;
    int channel;
  };

  device const T* data;
  Gather gather;
  uint outers;
  uint depths;

  Line line(uint outer) const thread {
    const Window window = gather.window;
    const Pixel pixel =
        pixel_at(min(outer, outers - 1), window.down.results, window.across.results);
    return {data + pixel.image * gather.image_stride, window.down.first(pixel.row),
            window.across.first(pixel.column)};
  }
  Step step(uint depth) const thread {
    const uint tap = gemm::divide(depth, gather.channels),
               row = gemm::divide(tap, gather.window_columns);
    const int above_every_image = -(1 << 30);
    return {depth < depths ? int(row) * gather.window.down.dilation : above_every_image,
            int(tap - row * gather.window_columns.value) * gather.window.across.dilation,
            int(depth - tap * gather.channels.value)};
  }
  gemm::Run<T, Width> load(Line line, Step step) const thread {
    const int row = line.row + step.row, column = line.column + step.column;
    auto run = gemm::Run<T, Width>::zeros();
    if (gather.window.down.holds(row) && gather.window.across.holds(column)) {
      run = gemm::Run<T, Width>::load(
          line.image + (row * gather.row_stride + column * gather.column_stride + step.channel));
    }
    return run;
  }
};

}  // namespace nn
