// Winograd's F(4 x 4, 3 x 3), on the points 0, 1, -1, 2, -2 and infinity: three transforms, in
// float, around 36 matrix products for each group. The result is cut into 4 x 4 tiles.
//
//   winograd_images   -> [36, tiles, groups * channels]     grid: (groups * channels, tiles)
//   winograd_filters  -> [36, channels, groups * filters]   grid: (groups * filters, channels)
//   winograd_results  <- [36, groups, tiles, filters]       grid: (filters, tiles, groups)
//
// check: ELEMENT=float RESULT=float RESULT_WIDTH=1
#pragma METAL fp contract(fast)

#include <metalcore/gemm/results.h>
#include <metalcore/nn/definition.h>

struct Tiling {
  nn::Window window;
  gemm::Divisor rows;  // Of tiles in an image.
  gemm::Divisor columns;
};

// Each works in place on six values that lie Step apart.
template <uint Step>
METAL_FUNC void transform_image(thread float* v) {
  const float a = v[0], b = v[Step], c = v[2 * Step], d = v[3 * Step], e = v[4 * Step],
              f = v[5 * Step];
  v[0] = 4 * a - 5 * c + e;
  v[Step] = (e - 4 * c) + (d - 4 * b);
  v[2 * Step] = (e - 4 * c) - (d - 4 * b);
  v[3 * Step] = (e - c) + 2 * (d - b);
  v[4 * Step] = (e - c) - 2 * (d - b);
  v[5 * Step] = 4 * b - 5 * d + f;
}

template <uint Step>
METAL_FUNC void transform_filter(thread float* v) {
  const float a = v[0], b = v[Step], c = v[2 * Step];
  v[0] = a * 0.25f;
  v[Step] = (a + c + b) * (-1.0f / 6);
  v[2 * Step] = (a + c - b) * (-1.0f / 6);
  v[3 * Step] = (a + 4 * c + 2 * b) * (1.0f / 24);
  v[4 * Step] = (a + 4 * c - 2 * b) * (1.0f / 24);
  v[5 * Step] = c;
}

template <uint Step>
METAL_FUNC void transform_result(thread float* v) {
  const float near_sum = v[Step] + v[2 * Step], near_difference = v[Step] - v[2 * Step];
  const float far_sum = v[3 * Step] + v[4 * Step], far_difference = v[3 * Step] - v[4 * Step];
  v[0] += near_sum + far_sum;
  v[Step] = near_difference + 2 * far_difference;
  v[2 * Step] = near_sum + 4 * far_sum;
  v[3 * Step] = near_difference + 8 * far_difference + v[5 * Step];
}

METAL_FUNC void scatter(const thread float* values, device float* out, uint2 position, uint2 grid) {
  out += ulong(position.y) * grid.x + position.x;
#pragma unroll
  for (uint i = 0; i < 36; ++i) out[i * (ulong(grid.x) * grid.y)] = values[i];
}

kernel void winograd_images(device const ELEMENT* x, constant long& offset,
                            constant nn::Images& strides, constant Tiling& tiling,
                            device float* out, uint2 position [[thread_position_in_grid]],
                            uint2 grid [[threads_per_grid]]) {
  const nn::Slide down = tiling.window.down, across = tiling.window.across;
  const nn::Pixel tile = nn::pixel_at(position.y, tiling.rows, tiling.columns);
  const long plane = offset + tile.image * strides.image + position.x * strides.channel;
  float v[36];
#pragma unroll
  for (int i = 0; i < 6; ++i) {
#pragma unroll
    for (int j = 0; j < 6; ++j) {
      const int row = down.first(4 * tile.row) + i, column = across.first(4 * tile.column) + j;
      const bool inside = down.holds(row) && across.holds(column);
      v[6 * i + j] = inside ? float(x[plane + row * strides.row + column * strides.column]) : 0.0f;
    }
    transform_image<1>(v + 6 * i);
  }
#pragma unroll
  for (uint j = 0; j < 6; ++j) transform_image<6>(v + j);
  scatter(v, out, position, grid);
}

kernel void winograd_filters(device const ELEMENT* w, constant long& offset,
                             constant nn::Images& strides, device float* out,
                             uint2 position [[thread_position_in_grid]],
                             uint2 grid [[threads_per_grid]]) {
  const long plane = offset + position.x * strides.image + position.y * strides.channel;
  float v[36];
#pragma unroll
  for (uint i = 0; i < 3; ++i) {
#pragma unroll
    for (uint j = 0; j < 3; ++j)
      v[6 * i + j] = float(w[plane + i * strides.row + j * strides.column]);
    transform_filter<1>(v + 6 * i);
  }
#pragma unroll
  for (uint j = 0; j < 6; ++j) transform_filter<6>(v + j);
  scatter(v, out, position, grid);
}

kernel void winograd_results(device const float* products, constant Tiling& tiling,
                             device const ELEMENT* x, device const ELEMENT* w,
                             constant nn::Operands& operands, GEMM_RESULT_PARAMETERS,
                             uint3 position [[thread_position_in_grid]],
                             uint3 grid [[threads_per_grid]]) {
  products += (ulong(position.z) * grid.y + position.y) * grid.x + position.x;
  float v[36];
#pragma unroll
  for (uint i = 0; i < 36; ++i) v[i] = products[i * (ulong(grid.x) * grid.y * grid.z)];
#pragma unroll
  for (uint j = 0; j < 6; ++j) transform_result<6>(v + j);

  const nn::Pixel tile = nn::pixel_at(position.y, tiling.rows, tiling.columns);
  const uint rows = tiling.window.down.results.value, columns = tiling.window.across.results.value;
  const auto epilogue = GEMM_RESULT(0, position.z);
  float total = 0;
#pragma unroll
  for (uint i = 0; i < 4; ++i) {
    transform_result<1>(v + 6 * i);
    total += (v[6 * i] + v[6 * i + 1]) + (v[6 * i + 2] + v[6 * i + 3]);
  }
  if (!isfinite(total)) {
    for (uint i = 0; i < 16; ++i) {
      const nn::Pixel at = {tile.image, 4 * tile.row + i / 4, 4 * tile.column + i % 4};
      if (at.row >= rows || at.column >= columns) continue;
      const float sum = nn::sum_by_definition(x, w, operands, tiling.window, at,
                                              position.z * grid.x + position.x);
      epilogue.store(epilogue.row((at.image * rows + at.row) * columns + at.column), position.x,
                     &sum);
    }
    return;
  }
#pragma unroll
  for (uint i = 0; i < 4; ++i) {
    const uint row = 4 * tile.row + i;
    if (row >= rows) continue;
    const long place = epilogue.row((tile.image * rows + row) * columns + 4 * tile.column);
#pragma unroll
    for (uint j = 0; j < 4; ++j) {
      if (4 * tile.column + j < columns)
        epilogue.store(place + j * to.row, position.x, v + 6 * i + j);
    }
  }
}
