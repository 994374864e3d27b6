// The kernels of test_tile.py. `values` is 32 rows of `stride`; `out` gets 16 x 16 results. One
// SIMD group.
#include <metalcore/matrix/tile.h>

template <typename T>
void multiply(device const T* values, device float* out, threadgroup T* staged, uint stride,
              uint lane) {
  for (uint i = lane; i < 32 * stride; i += 32) staged[i] = values[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  Tile<float> sum = filled_tile<float>(1);
  Tile<T> a;
  RightTile<T> b;
#pragma nounroll
  for (uint turn = 0; turn < 4; ++turn) {
    if (turn < 2) {
      tile_load(a, values, stride, turn % 2 == 1);
      tile_load(b, staged + 16 * stride, stride, turn % 2 == 1);
    } else {
      tile_load(a, staged, stride, turn % 2 == 1);
      tile_load(b, values + 16 * stride, stride, turn % 2 == 0);
    }
    tile_multiply_accumulate(sum, a, b);
    tile_store(sum, out + 256 * turn, 16, turn == 3);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

kernel void products(device const half* halves, device const bfloat* bfloats,
                     device const float* floats, device float* out, constant uint& stride,
                     threadgroup float* staged [[threadgroup(0)]],
                     uint lane [[thread_index_in_simdgroup]]) {
  multiply(halves, out, (threadgroup half*)staged, stride, lane);
  multiply(bfloats, out + 1024, (threadgroup bfloat*)staged, stride, lane);
  multiply(floats, out + 2048, staged, stride, lane);
}

// The shape of attention: scores, a causal mask, a pass over each row, and a second product.
kernel void elements(device const half* values, device half* weights, device float* out,
                     device float* totals, uint lane [[thread_index_in_simdgroup]]) {
  Tile<half> a;
  RightTile<half> b;
  Tile<float> scores = filled_tile<float>(0), sum = filled_tile<float>(0);
  tile_load(a, values, 16);
  tile_load(b, values + 256, 16);
  tile_multiply_accumulate(scores, a, b);
#pragma unroll
  for (uint row = 0; row < 2; ++row) {
    float largest = -INFINITY, total = 0;
#pragma unroll
    for (uint column = 0; column < 4; ++column)
      largest = max(largest, tile_get(scores, row, column));
    largest = tile_row_max(largest);
#pragma unroll
    for (uint column = 0; column < 4; ++column) {
      const bool masked = tile_column(lane, column) > tile_row(lane, row);
      tile_set(scores, row, column, masked ? 0 : tile_get(scores, row, column) - largest);
      total += tile_get(scores, row, column);
    }
    total = tile_row_sum(total);
    if (tile_column(lane, 0) == 0) totals[tile_row(lane, row)] = total;
  }
  a = tile_cast<half>(scores);
  tile_store(a, weights, 16);
  tile_multiply_accumulate(sum, a, b);
  tile_store(sum, out, 16);
}
