// Kernels with one fault each, which `mended` takes away. A line that the sanitizer must name ends
// with the kernel's name. in, out: [256] floats. Grid: 256 threads, in threadgroups of 64.
// clang-format off
#include <metal_stdlib>
using namespace metal;

#define CASE(name)                                                                           \
  kernel void name(device const float* in, device float* out, constant bool& mended,         \
                   uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]], \
                   uint group [[threadgroup_position_in_grid]])
#define BARRIER threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device)

CASE(read_past_the_end) {
  out[i] = in[mended ? i : i + 1];  // read_past_the_end
}

CASE(write_past_the_end) {
  out[mended ? i : i + 1] = in[i];  // write_past_the_end
}

CASE(unsigned_index_below_zero) {
  if (mended && i == 0) return;
  out[i] = in[i - 1];  // unsigned_index_below_zero
}

CASE(signed_index_below_zero) {
  out[i] = in[mended ? int(i) : int(i) - 3];  // signed_index_below_zero
}

CASE(far_write) {
  out[mended ? i : i + 1000000] = 1;  // far_write
}

CASE(vector_over_the_end) {
  if (i >= (mended ? 253 : 254)) return;
  const float4 v = *(device const packed_float4*)(in + i);  // vector_over_the_end
  out[i] = dot(v, v);
}

struct Wide { float values[12]; };
CASE(struct_over_the_end) {
  if (i >= (mended ? 21 : 22)) return;
  ((device Wide*)out)[i] = ((device const Wide*)in)[0];  // struct_over_the_end
}

float neighbour(device const float* data, uint at) {
  return data[at + 1];  // read_in_a_helper
}
CASE(read_in_a_helper) {
  out[i] = neighbour(in, mended ? i / 2 : i);
}

CASE(operator_of_the_library) {
  if (i >= (mended ? 64 : 65)) return;
  ((device float4*)out)[i] += float4(1);  // operator_of_the_library
}

CASE(atomic_past_the_end) {
  device atomic_uint* bins = (device atomic_uint*)out;
  atomic_fetch_add_explicit(bins + (mended ? 255 : 256), 1, memory_order_relaxed);  // atomic_past_the_end
}

CASE(past_an_inline_value) {
  out[i] = (&mended)[mended ? 0 : 16 + i];  // past_an_inline_value
}

CASE(write_through_const) {
  if (!mended) ((device float*)in)[i] = 0;  // write_through_const
}

CASE(threadgroup_write_past_the_end) {
  threadgroup float tile[64], next[64];
  next[t] = 0;
  tile[mended ? t : t + 1] = in[i];  // threadgroup_write_past_the_end
  BARRIER;
  out[i] = tile[63 - t] + next[63 - t];
}

CASE(threadgroup_halo) {
  threadgroup float tile[8][8];
  tile[t / 8][t % 8] = in[i];
  BARRIER;
  const int row = int(t / 8) - 1;
  out[i] = tile[mended ? max(row, 0) : row][t % 8];  // threadgroup_halo
}

CASE(tree_sum_without_barriers) {
  threadgroup float partial[64];
  partial[t] = in[i];  // tree_sum_without_barriers
  for (uint step = 32; step; step /= 2) {
    if (mended) BARRIER;
    if (t < step) partial[t] += partial[t + step];  // tree_sum_without_barriers
  }
  if (t == 0) out[group] = partial[0];
}

CASE(tile_reused_too_early) {
  threadgroup float tile[64];
  float sum = 0;
  for (uint k = 0; k < 4; ++k) {
    tile[t] = in[k * 64 + t];  // tile_reused_too_early
    BARRIER;
    sum += tile[63 - t];  // tile_reused_too_early
    if (mended) BARRIER;
  }
  out[i] = sum;
}

CASE(simd_barrier_between_simd_groups) {
  threadgroup float tile[64];
  tile[t] = in[i];  // simd_barrier_between_simd_groups
  simdgroup_barrier(mem_flags::mem_threadgroup);
  out[i] = tile[t ^ (mended ? 31 : 32)];  // simd_barrier_between_simd_groups
}

CASE(lanes_without_a_simd_call) {
  threadgroup float tile[64];
  tile[t] = in[i];  // lanes_without_a_simd_call
  const float total = mended ? simd_sum(in[i]) : 0;
  out[i] = total + tile[t ^ 1];  // lanes_without_a_simd_call
}

CASE(lane_outside_a_divergent_call) {
  threadgroup float tile[64];
  tile[t] = in[i];  // lane_outside_a_divergent_call
  if (t % 2 == 0) {
    simdgroup_barrier(mem_flags::mem_threadgroup);
    out[i] = tile[t ^ (mended ? 2 : 1)];  // lane_outside_a_divergent_call
  }
  simdgroup_barrier(mem_flags::mem_threadgroup);
}

CASE(barrier_between_threadgroups) {
  out[i] = in[i];  // barrier_between_threadgroups
  BARRIER;
  const float other = out[i ^ (mended ? 63 : 64)];  // barrier_between_threadgroups
  BARRIER;
  if (other < -1) out[i] = 0;
}

CASE(sum_without_an_atomic) {
  if (mended) {
    atomic_fetch_add_explicit((device atomic_float*)out, in[i], memory_order_relaxed);
  } else {
    out[0] += in[i];  // sum_without_an_atomic
  }
}

CASE(plain_read_of_an_atomic) {
  device atomic_uint* count = (device atomic_uint*)out;
  atomic_fetch_add_explicit(count, 1, memory_order_relaxed);  // plain_read_of_an_atomic
  if (i != 255) return;
  if (mended) out[1] = atomic_load_explicit(count, memory_order_relaxed);
  if (!mended) out[2] = out[0];  // plain_read_of_an_atomic
}

CASE(two_values_for_one_place) {
  out[i / 2] = in[mended ? i / 2 : i];  // two_values_for_one_place
}

CASE(stencil_in_place) {
  const float right = out[mended ? i : min(i + 1, 255u)];  // stencil_in_place
  out[i] = right + 1;  // stencil_in_place
}

CASE(byte_inside_a_word) {
  ((device uchar*)out)[i] = uchar(i);  // byte_inside_a_word
  if (i == 255) out[255] = out[mended ? 64 : 63];  // byte_inside_a_word
}

CASE(uninitialised_tail) {
  threadgroup float tile[64];
  if (mended || t < 60) tile[t] = in[i];
  BARRIER;
  out[i] = tile[63 - t];  // uninitialised_tail
}

CASE(left_by_an_earlier_threadgroup) {
  threadgroup float scale;
  if (t == 0 && (mended || group == 0)) scale = in[0];
  BARRIER;
  out[i] = scale;  // left_by_an_earlier_threadgroup
}

CASE(counter_never_cleared) {
  threadgroup atomic_uint count;
  if (mended && t == 0) atomic_store_explicit(&count, 0, memory_order_relaxed);
  BARRIER;
  out[i] = atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);  // counter_never_cleared
}

CASE(return_before_a_barrier) {
  if (!mended && i >= 250) return;
  BARRIER;  // return_before_a_barrier
  out[i] = in[i];
}

CASE(barrier_in_each_branch) {
  if (mended ? group < 2 : t < 2) {
    out[i] = 1;
    BARRIER;  // barrier_in_each_branch
  } else {
    BARRIER;  // barrier_in_each_branch
    out[i] = 2;
  }
}

CASE(matrix_over_the_end) {
  simdgroup_float8x8 m;
  simdgroup_load(m, in + (mended ? 192 : 200), 8);  // matrix_over_the_end
  if (t < 32) simdgroup_store(m, out + 64 * group, 8);
}
