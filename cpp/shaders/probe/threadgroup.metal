// Threadgroup memory and barriers, for the self-test. x: [groups, threads]; sums: [groups].
// The threadgroup size is a power of two, with four bytes of threadgroup memory for each thread.
#include <metal_stdlib>
using namespace metal;

kernel void tree_sum(device const int* x, device int* sums,
                     threadgroup int* partial [[threadgroup(0)]],
                     uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]],
                     uint threads [[threads_per_threadgroup]],
                     uint group [[threadgroup_position_in_grid]]) {
  partial[t] = x[i];
  for (uint step = threads / 2; step > 0; step /= 2) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (t < step) partial[t] += partial[t + step];
  }
  if (t == 0) sums[group] = partial[0];
}
