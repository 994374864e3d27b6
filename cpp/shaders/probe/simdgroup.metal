// SIMD-group functions, for the self-test. Threadgroups of 32 threads.
#include <metal_stdlib>
using namespace metal;

// x, out: [groups, 32]. Each row's running sum, plus its maximum.
kernel void scan_plus_max(device const int* x, device int* out,
                          uint i [[thread_position_in_grid]]) {
  out[i] = simd_prefix_inclusive_sum(x[i]) + simd_max(x[i]);
}

// a, b, out: [groups, 8, 8]. One matrix product per threadgroup.
kernel void multiply_8x8(device const half* a, device const half* b, device float* out,
                         uint group [[threadgroup_position_in_grid]]) {
  simdgroup_half8x8 left, right;
  simdgroup_load(left, a + 64 * group, 8);
  simdgroup_load(right, b + 64 * group, 8);
  simdgroup_float8x8 product = make_filled_simdgroup_matrix<float, 8, 8>(0.0f);
  simdgroup_multiply_accumulate(product, left, right, product);
  simdgroup_store(product, out + 64 * group, 8);
}
