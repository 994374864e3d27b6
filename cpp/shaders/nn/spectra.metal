// Convolution as a product of spectra: the steps before, between and after the Fourier transforms.
// `filters` counts those of one group that are done in this portion.
//
// - spectra_spread -> [outer, inner, rows, columns] of float. Grid: (rows · columns, inner, outer).
// - spectra_multiply -> [images, groups, filters, frequencies].
//   Grid: (frequencies, groups · ceil(filters / 4), images).
// - spectra_results <- [images, groups, filters, rows, columns].
//   Grid: (pixels of a result, groups · filters, images).
//
// check: ELEMENT=half RESULT=half RESULT_WIDTH=1
#pragma METAL fp contract(fast)

#include <metalcore/gemm/results.h>
#include <metalcore/nn/definition.h>

/// Element i of `size` goes to before + i · step, among zeros.
struct Spread {
  int size, before, step;

  int source(uint place) const thread {
    const int offset = int(place) - before;
    return offset >= 0 && offset % step == 0 && offset / step < size ? offset / step : -1;
  }
};

struct Spreads {
  long group;  // The stride from one group of outer planes to the next.
  uint group_size;
  Spread down, across;
  uint columns;
};

kernel void spectra_spread(device const ELEMENT* x, constant long& offset,
                           constant nn::Images& strides, constant Spreads& how, device float* out,
                           uint3 position [[thread_position_in_grid]],
                           uint3 grid [[threads_per_grid]]) {
  const Spread down = how.down, across = how.across;
  const int row = down.source(position.x / how.columns),
            column = across.source(position.x % how.columns);
  const long at = offset + position.z / how.group_size * how.group +
                  position.z % how.group_size * strides.image + position.y * strides.channel +
                  row * strides.row + column * strides.column;
  out[(ulong(position.z) * grid.y + position.y) * grid.x + position.x] =
      row < 0 || column < 0 ? 0.0f : float(x[at]);
}

struct Portion {
  uint groups, channels, filters, first_filter, all_filters, rows, columns;
};

/// Correlation takes the conjugates of the filters' spectra.
kernel void spectra_multiply(device const float2* images, device const float2* filters,
                             device float2* out, constant Portion& portion,
                             uint3 position [[thread_position_in_grid]],
                             uint3 grid [[threads_per_grid]]) {
  const ulong plane = grid.x;
  const uint group = position.y % portion.groups, first = position.y / portion.groups * 4;
  const ulong batch = ulong(position.z) * portion.groups + group;
  images += batch * portion.channels * plane + position.x;
  filters += ulong(group) * portion.filters * portion.channels * plane + position.x;
  float2 sums[4] = {};
  for (uint channel = 0; channel < portion.channels; ++channel) {
    const float2 x = images[channel * plane];
#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      const float2 w =
          filters[(ulong(min(first + i, portion.filters - 1)) * portion.channels + channel) *
                  plane];
      sums[i] += float2(x.x * w.x + x.y * w.y, x.y * w.x - x.x * w.y);
    }
  }
#pragma unroll
  for (uint i = 0; i < 4; ++i) {
    if (first + i < portion.filters)
      out[(batch * portion.filters + first + i) * plane + position.x] = sums[i];
  }
}

kernel void spectra_results(device const float* sums, constant Portion& portion,
                            constant nn::Window& window, device const ELEMENT* x,
                            device const ELEMENT* w, constant nn::Operands& operands,
                            GEMM_RESULT_PARAMETERS, uint3 position [[thread_position_in_grid]],
                            uint3 grid [[threads_per_grid]]) {
  const uint row = position.x / window.across.results.value,
             column = position.x % window.across.results.value;
  const ulong plane = ulong(position.z) * grid.y + position.y;
  float sum = sums[(plane * portion.rows + row * window.down.stride) * portion.columns +
                   column * window.across.stride];
  const uint group = position.y / portion.filters,
             filter = portion.first_filter + position.y % portion.filters;
  if (!isfinite(sum)) {
    const nn::Pixel at = {position.z, row, column};
    sum = nn::sum_by_definition(x, w, operands, window, at, group * portion.all_filters + filter);
  }
  const auto epilogue = GEMM_RESULT(0, group);
  epilogue.store(epilogue.row(position.z * grid.x + position.x), filter, &sum);
}
