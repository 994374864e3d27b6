// A convolution's derivative by its filters, as a matrix product over all pixels of the result.
// x: [images, height, width, channels]. g: [pixels, filters]. Both are dense, with whole runs.
// The result is [window rows, window columns, channels, filters]. The grid is the engine's: see
// gemm/gemm.h.
// clang-format off
// check: ELEMENT=half SUM=float RESULT=half RESULT_WIDTH=4 LEFT_ALONG_DEPTH=0 LEFT_WIDTH=8 RIGHT_ALONG_DEPTH=0 RIGHT_WIDTH=8 ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32 PART_COLUMNS=32 THREAD_BOUND=128 STAGES=3
// clang-format on
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>
#include <metalcore/nn/window.h>

struct Tapping {
  nn::Window window;
  gemm::Divisor channels;
  gemm::Divisor window_columns;
};

// A line is one channel under one tap of the window, and a step is one place of the window.
struct Taps {
  using Element = ELEMENT;
  enum : uint { along_depth = false, width = LEFT_WIDTH, overlaps = true };

  struct Line {
    device const ELEMENT* start;
    int row;
    int column;
  };
  struct Step {
    long bytes;
    int row;
    int column;
  };

  device const ELEMENT* data;
  Tapping how;
  uint outers;
  uint depths;

  Line line(uint outer) const thread {
    outer = min(outer, outers - width);
    const uint tap = gemm::divide(outer, how.channels),
               line = gemm::divide(tap, how.window_columns);
    const int row = int(line) * how.window.down.dilation;
    const int column = int(tap - line * how.window_columns.value) * how.window.across.dilation;
    const long pixel = long(row) * how.window.across.size + column;
    return {data + pixel * how.channels.value + (outer - tap * how.channels.value), row, column};
  }
  Step step(uint depth) const thread {
    const nn::Slide down = how.window.down, across = how.window.across;
    const nn::Pixel place = nn::pixel_at(min(depth, depths - 1), down.results, across.results);
    const int row = down.first(place.row), column = across.first(place.column);
    const int pixel = (int(place.image) * down.size + row) * across.size + column;
    return {long(pixel) * int(how.channels.value * sizeof(ELEMENT)),
            depth < depths ? row : -(1 << 30), column};
  }
  bool holds(Line line, Step step) const thread {
    return how.window.down.holds(line.row + step.row) &
           how.window.across.holds(line.column + step.column);
  }
  device const ELEMENT* address(Line line, Step step) const thread {
    return gemm::after(line.start, step.bytes);
  }
  gemm::Run<ELEMENT, width> load(Line line, Step step) const thread {
    auto run = gemm::Run<ELEMENT, width>::zeros();
    if (holds(line, step)) run = gemm::Run<ELEMENT, width>::load(address(line, step));
    return run;
  }
};

using Cotangents = gemm::Strided<ELEMENT, false, RIGHT_WIDTH>;

GEMM_KERNEL void filter_gradient(device const ELEMENT* x, constant Tapping& how,
                                 device const ELEMENT* g, constant gemm::Product& product,
                                 GEMM_RESULT_PARAMETERS,
                                 uint3 position [[thread_position_in_grid]]) {
  const Taps left = {x, how, product.rows, product.depth};
  const Cotangents right = {g, 1, product.columns, product.columns, product.depth};
  const auto epilogue = GEMM_RESULT(position.y, position.z);
  GEMM_MULTIPLY(Taps, Cotangents, left, right, epilogue, product, position);
}
