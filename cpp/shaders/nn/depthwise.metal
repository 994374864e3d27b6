// Convolution of each channel with its own filter, by the definition. Images and results have their
// channels last, and filters are [height, width, channels]. A thread sums RESULT_WIDTH channels of
// one pixel. Grid: (runs of channels, pixels of all images).
// check: ELEMENT=half RESULT=half RESULT_WIDTH=4
#pragma METAL fp contract(fast)

#include <metalcore/gemm/results.h>
#include <metalcore/nn/window.h>

kernel void conv2d_depthwise(device const ELEMENT* x, constant long& offset,
                             constant nn::Images& strides, device const ELEMENT* w,
                             constant nn::Window& window, GEMM_RESULT_PARAMETERS,
                             uint2 position [[thread_position_in_grid]],
                             uint2 grid [[threads_per_grid]]) {
  using Channels = gemm::Run<ELEMENT, RESULT_WIDTH>;
  const nn::Slide down = window.down, across = window.across;
  const nn::Pixel pixel = nn::pixel_at(position.y, down.results, across.results);
  const uint channel = position.x * RESULT_WIDTH;
  x += offset + pixel.image * strides.image + channel;
  w += channel;

  float sums[RESULT_WIDTH] = {};
  for (int i = 0; i < down.window; ++i) {
    const int row = down.first(pixel.row) + i * down.dilation;
    for (int j = 0; j < across.window; ++j, w += grid.x * RESULT_WIDTH) {
      const int column = across.first(pixel.column) + j * across.dilation;
      const Channels weights = Channels::load(w);
      if (!down.holds(row) || !across.holds(column)) {
        // Padding times a weight that is not finite is NaN.
        ACROSS_RUN
        for (uint c = 0; c < RESULT_WIDTH; ++c) sums[c] += 0.0f * float(weights.get(c));
        continue;
      }
      const Channels values = Channels::load(x + row * strides.row + column * strides.column);
      ACROSS_RUN
      for (uint c = 0; c < RESULT_WIDTH; ++c)
        sums[c] += float(values.get(c)) * float(weights.get(c));
    }
  }
  const auto epilogue = GEMM_RESULT(0, 0);
  epilogue.store(epilogue.row(position.y), channel, sums);
}
