// Convolution by its definition, for images and filters of any strides. A thread sums STRIP
// neighbours in a row of one channel of the result. Grid: (strips of an image, filters, images), or
// with `by_channel` the first two swapped, so that neighbouring threads touch neighbouring memory.
// ADJACENT promises that the windows of a strip start at adjacent elements.
// check: ELEMENT=float RESULT=float RESULT_WIDTH=1 STRIP=4 ADJACENT=0
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>
#include <metalcore/nn/window.h>

struct Direct {
  nn::Images x;
  nn::Images w;
  nn::Window window;
  gemm::Divisor strips;   // Of a row.
  gemm::Divisor filters;  // Of one group, as are the channels.
  uint channels;
  uint by_channel;
};

kernel void conv2d_direct(device const ELEMENT* x, constant long& x_offset, device const ELEMENT* w,
                          constant long& w_offset, constant Direct& how, GEMM_RESULT_PARAMETERS,
                          GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const nn::Slide down = how.window.down, across = how.window.across;
  const uint filter = how.by_channel ? position.x : position.y;
  const uint strip = how.by_channel ? position.y : position.x;
  const uint row = gemm::divide(strip, how.strips),
             column = (strip - row * how.strips.value) * STRIP;
  const long image = x_offset + position.z * how.x.image +
                     gemm::divide(filter, how.filters) * how.channels * how.x.channel;

  const int stride = ADJACENT ? 1 : across.stride;
  const long step = ADJACENT ? 1 : stride * how.x.column;

  float sums[STRIP] = {};
  for (int i = 0; i < down.window; ++i) {
    const int y = down.first(row) + i * down.dilation;
    for (int j = 0; j < across.window; ++j) {
      const int left = across.first(column) + j * across.dilation;
      long pixel = image + y * how.x.row + left * how.x.column;
      long tap = w_offset + filter * how.w.image + i * how.w.row + j * how.w.column;
      for (uint c = 0; c < how.channels; ++c, pixel += how.x.channel, tap += how.w.channel) {
        const float weight = float(w[tap]);
        ACROSS_RUN
        for (long s = 0; s < STRIP; ++s) {
          // Padding is multiplied too, since zero times a weight that is not finite is NaN.
          const bool inside = down.holds(y) && across.holds(left + int(s) * stride);
          sums[s] += weight * (inside ? float(x[pixel + s * step]) : 0.0f);
        }
      }
    }
  }

  const auto epilogue = GEMM_RESULT(0, 0);
  const uint first = (position.z * down.results.value + row) * across.results.value + column;
  const long place = epilogue.row(first);
  const uint count = min(uint(STRIP), across.results.value - column);
  ACROSS_RUN
  for (long s = 0; s < STRIP; ++s) {
    if (s < count) epilogue.store(place + s * to.row, filter, sums + s);
  }
}
