// One sum of a convolution by its definition. A transform spreads a NaN or an infinity to results
// that do not depend on it, and may overflow where the sum does not. It never hides one, so it is
// enough to redo the sums that are not finite. The host's side is nn/convolution/direct.py.
#pragma once

#include <metalcore/nn/window.h>

namespace nn {

struct Operands {
  Images x;
  Images w;
  long x_offset;
  long w_offset;
  uint channels;  // Of one group, as are the filters.
  uint filters;
};

template <typename Element>
METAL_FUNC float sum_by_definition(device const Element* x, device const Element* w,
                                   constant Operands& how, constant Window& window, Pixel at,
                                   uint filter) {
  const Slide down = window.down, across = window.across;
  const long image = how.x_offset + at.image * how.x.image +
                     long(filter / how.filters) * how.channels * how.x.channel;
  float sum = 0;
  for (int i = 0; i < down.window; ++i) {
    const int row = down.first(at.row) + i * down.dilation;
    for (int j = 0; j < across.window; ++j) {
      const int column = across.first(at.column) + j * across.dilation;
      const bool inside = down.holds(row) && across.holds(column);
      long pixel = image + row * how.x.row + column * how.x.column;
      long tap = how.w_offset + filter * how.w.image + i * how.w.row + j * how.w.column;
      for (uint c = 0; c < how.channels; ++c, pixel += how.x.channel, tap += how.w.channel)
        sum += float(w[tap]) * (inside ? float(x[pixel]) : 0.0f);
    }
  }
  return sum;
}

}  // namespace nn
