// Kernels of the usual shapes, for timing the sanitizer. in: [rows, width].
#include <metal_stdlib>
using namespace metal;

#define ARGUMENTS device const float *in, device float *out, constant uint &width

kernel void scale(ARGUMENTS, uint i [[thread_position_in_grid]]) { out[i] = 2 * in[i] + 1; }

kernel void stencil(ARGUMENTS, uint2 p [[thread_position_in_grid]]) {
  const uint2 low = max(p, 1u) - 1, high = min(p + 1, width - 1);
  const float around = in[low.y * width + p.x] + in[high.y * width + p.x] +
                       in[p.y * width + low.x] + in[p.y * width + high.x];
  out[p.y * width + p.x] = around - 4 * in[p.y * width + p.x];
}

kernel void tree_sum(ARGUMENTS, uint i [[thread_position_in_grid]],
                     uint t [[thread_index_in_threadgroup]]) {
  threadgroup float partial[256];
  partial[t] = in[i];
  for (uint step = 128; step; step /= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (t < step) partial[t] += partial[t + step];
  }
  if (t == 0) out[i / width] = partial[0];
}

kernel void simd_sums(ARGUMENTS, uint i [[thread_position_in_grid]]) {
  float sum = 0;
  for (uint k = i % 32; k < width; k += 32) sum += in[i / 32 * width + k];
  sum = simd_sum(sum);
  if (i % 32 == 0) out[i / 32] = sum;
}

kernel void tiled_square(ARGUMENTS, uint2 p [[thread_position_in_grid]],
                         uint2 t [[thread_position_in_threadgroup]]) {
  threadgroup float a[16][16], b[16][16];
  float sum = 0;
  for (uint start = 0; start < width; start += 16) {
    a[t.y][t.x] = in[p.y * width + start + t.x];
    b[t.y][t.x] = in[(start + t.y) * width + p.x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint k = 0; k < 16; ++k) sum += a[t.y][k] * b[k][t.x];
    threadgroup_barrier(mem_flags::mem_threadgroup);
  }
  out[p.y * width + p.x] = sum;
}
