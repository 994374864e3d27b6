// The kernels of test_conformance.py, which gives their layouts and grids.
#include <metal_logging>
#include <metal_stdlib>
using namespace metal;

#ifndef DECLARED_WORDS
#define DECLARED_WORDS 100
#endif

// A row of 29 for each thread.
[[max_total_threads_per_threadgroup(1024)]] kernel void inputs(
    device uint* out, uint3 position [[thread_position_in_grid]], uint3 grid [[threads_per_grid]],
    uint3 local [[thread_position_in_threadgroup]], uint3 size [[threads_per_threadgroup]],
    uint3 asked [[dispatch_threads_per_threadgroup]], uint3 group [[threadgroup_position_in_grid]],
    uint3 groups [[threadgroups_per_grid]], uint index [[thread_index_in_threadgroup]],
    uint lane [[thread_index_in_simdgroup]], uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint simdgroups [[simdgroups_per_threadgroup]],
    uint asked_simdgroups [[dispatch_simdgroups_per_threadgroup]],
    uint width [[threads_per_simdgroup]], uint quad_lane [[thread_index_in_quadgroup]],
    uint quad [[quadgroup_index_in_threadgroup]]) {
  device uint* row = out + 29 * ((position.z * grid.y + position.y) * grid.x + position.x);
  const uint3 vectors[] = {position, grid, local, size, asked, group, groups};
  for (uint i = 0; i < 21; ++i) row[i] = vectors[i / 3][i % 3];
  const uint scalars[] = {index, lane,      simdgroup, simdgroups, asked_simdgroups,
                          width, quad_lane, quad};
  for (uint i = 0; i < 8; ++i) row[21 + i] = scalars[i];
}

// A row of 8 for each thread: its place, then what it learns from the others.
[[max_total_threads_per_threadgroup(1024)]] kernel void neighbours(
    device uint* out, uint3 position [[thread_position_in_grid]], uint3 grid [[threads_per_grid]],
    uint3 local [[thread_position_in_threadgroup]], uint3 size [[threads_per_threadgroup]],
    uint index [[thread_index_in_threadgroup]]) {
  threadgroup uint ids[1024];
  const uint id = (position.z * grid.y + position.y) * grid.x + position.x;
  ids[index] = id;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  device uint* row = out + 8 * id;
  for (uint axis = 0; axis < 3; ++axis) row[axis] = local[axis];
  row[3] = index;
  row[4] = ids[size.x * size.y * size.z - 1 - index];
  row[5] = simd_sum(id);
  row[6] = simd_prefix_exclusive_sum(id);
  row[7] = simd_broadcast_first(id);
}

// A row of 11 for each thread.
kernel void divergent(device const int* values, device int* out,
                      uint i [[thread_position_in_grid]]) {
  const int value = values[i];
  device int* row = out + 11 * i;
  if (value % 2) {
    row[0] = simd_sum(value);
  } else {
    row[0] = simd_sum(value);
  }
  if (value % 3 == 0) {
    row[1] = simd_prefix_inclusive_sum(value);
    row[2] = int(uint(simd_vote::vote_t(simd_ballot(value > 500))));
    row[3] = quad_sum(value);
    if (value % 2) row[4] = simd_max(value);
    row[5] = simd_broadcast_first(value);
  }
  row[6] = simd_min(value);
  if (value % 3 == 0) row[7] = int(simd_sum(float2(value, 1)).y);
  int total = 0;
  for (int turn = 0; turn < value % 5; ++turn) total += simd_sum(1);
  row[8] = total;
  row[9] = simd_sum(value);
  if (value % 7 < 2) return;
  row[10] = simd_prefix_exclusive_sum(value);
}

// Only some threads reach the barrier, which is a mistake; but it must not hang.
kernel void lopsided_barrier(device uint* out, uint i [[thread_position_in_grid]]) {
  if (i % 3 == 0) threadgroup_barrier(mem_flags::mem_none);
  out[i] = i;
}

// Counts the last thread, any beyond it, and a sample of the rest.
kernel void census(device atomic_uint* counts, constant uint3& last,
                   uint3 position [[thread_position_in_grid]]) {
  if (all(position == last)) atomic_fetch_add_explicit(counts, 1u, memory_order_relaxed);
  if (any(position > last)) atomic_fetch_add_explicit(counts + 1, 1u, memory_order_relaxed);
  if (((position.x ^ position.y ^ position.z) & 0xffff) == 0) {
    atomic_fetch_add_explicit(counts + 2, 1u, memory_order_relaxed);
  }
}

struct Affine {
  float scale;
  int3 shift;
};

kernel void arguments(device const float* x, device float* y, constant Affine& affine,
                      constant float* table, constant uint& count,
                      uint i [[thread_position_in_grid]]) {
  y[i] = x[i] * affine.scale + float(affine.shift.z) + table[(count - 1 - i) % count];
}

// Reads through one parameter what it has just written through the other, if they are one buffer.
kernel void write_then_read(device const int* source, device int* destination, constant uint& zero,
                            uint i [[thread_position_in_grid]]) {
  const int before = source[i];
  destination[i + zero] = before + 1;
  destination[i] = source[i] * 2 + before;
}

// Fills two declared arrays and two arguments, and sums each. One threadgroup.
kernel void threadgroup_memory(device uint* out, constant uint2& counts,
                               threadgroup uint* first [[threadgroup(0)]],
                               threadgroup uint* second [[threadgroup(1)]],
                               uint i [[thread_index_in_threadgroup]],
                               uint size [[threads_per_threadgroup]]) {
  threadgroup uint large[DECLARED_WORDS];
  threadgroup uint small[5];
  threadgroup uint* const arrays[] = {large, small, first, second};
  const uint lengths[] = {DECLARED_WORDS, 5, counts.x, counts.y};
  for (uint a = 0; a < 4; ++a) {
    for (uint j = i; j < lengths[a]; j += size) arrays[a][j] = j * (a + 1);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  if (i >= 4) return;
  uint sum = 0;
  for (uint j = 0; j < lengths[i]; ++j) sum += arrays[i][j];
  out[i] = sum;
}

// Keeps 96 values live in each thread.
kernel void many_registers(device uint* data, constant uint& turns,
                           uint i [[thread_position_in_grid]]) {
  uint values[96];
#pragma unroll
  for (uint j = 0; j < 96; ++j) values[j] = data[96 * i + j];
  for (uint turn = 0; turn < turns; ++turn) {
#pragma unroll
    for (uint j = 0; j < 96; ++j) values[j] = values[j] * 3 + values[(j + 1) % 96];
  }
#pragma unroll
  for (uint j = 0; j < 96; ++j) data[96 * i + j] = values[j];
}

// `values` is 16 rows of `stride`. `out` gets four 8 x 8 results. One SIMD group.
template <typename T>
void multiply(device const T* values, device float* out, threadgroup T* staged, uint stride,
              uint lane) {
  for (uint i = lane; i < 16 * stride; i += 32) staged[i] = values[i];
  threadgroup_barrier(mem_flags::mem_threadgroup);
  simdgroup_matrix<T, 8, 8> a, b, narrow;
  simdgroup_float8x8 sum = make_filled_simdgroup_matrix<float, 8, 8>(1.0f);
  simdgroup_load(a, values, stride);
  simdgroup_load(b, values, stride, ulong2(3, 8), true);
  simdgroup_multiply_accumulate(sum, a, b, sum);
  simdgroup_store(sum, out);
  simdgroup_load(a, staged, stride, ulong2(8, 1), true);
  simdgroup_load(b, staged + 8 * stride, stride);
  simdgroup_multiply_accumulate(sum, a, b, sum);
  simdgroup_store(sum, out + 64, 8, ulong2(0), true);
  simdgroup_load(a, staged + 1, stride);
  simdgroup_multiply(narrow, a, simdgroup_matrix<T, 8, 8>(T(2.0f)));
  threadgroup_barrier(mem_flags::mem_threadgroup);
  simdgroup_store(narrow, staged, 8);
  simdgroup_store(narrow * b, staged, 9, ulong2(1, 8));
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = lane; i < 64; i += 32) {
    out[128 + i] = float(staged[i]);
    out[192 + i] = float(staged[(8 + i / 8) * 9 + 1 + i % 8]);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
}

kernel void matrices(device const half* halves, device const bfloat* bfloats,
                     device const float* floats, device float* out, constant uint& stride,
                     threadgroup float* staged [[threadgroup(0)]],
                     uint lane [[thread_index_in_simdgroup]]) {
  multiply(halves, out, (threadgroup half*)staged, stride, lane);
  multiply(bfloats, out + 256, (threadgroup bfloat*)staged, stride, lane);
  multiply(floats, out + 512, staged, stride, lane);
}

// `out` gets the product as stored, then each lane's two elements of it. One SIMD group.
template <typename T>
void multiply_elements(device const T* values, device float* out, uint lane) {
  simdgroup_matrix<T, 8, 8> a, b;
  simdgroup_float8x8 sum;
  a.thread_elements()[0] = values[2 * lane];
  a.thread_elements()[1] = values[2 * lane + 1];
  sum.thread_elements()[0] = float(lane);
  sum.thread_elements()[1] = -float(lane);
  simdgroup_load(b, values + 64);
  simdgroup_multiply_accumulate(sum, a, b, sum);
  simdgroup_store(sum, out);
  if (lane % 3) {
    out[64 + 2 * lane] = sum.thread_elements()[0];
    out[65 + 2 * lane] = sum.thread_elements()[1];
  }
}

kernel void matrix_elements(device const half* halves, device const bfloat* bfloats,
                            device const float* floats, device float* out,
                            uint lane [[thread_index_in_simdgroup]]) {
  multiply_elements(halves, out, lane);
  multiply_elements(bfloats, out + 128, lane);
  multiply_elements(floats, out + 256, lane);
}

kernel void logging(constant int& turn, uint i [[thread_position_in_grid]]) {
  if (i % 50 == 0) os_log_default.log("turn %d thread %u: %.2f", turn, i, float(i) / 4);
  if (i == 1) os_log_default.log("no arguments");
}
