// Streaming and atomic access, for the self-test and benchmarks. One thread per element.
#include <metal_stdlib>
using namespace metal;

kernel void saxpy(device const float* x, device float* y, constant float& a,
                  uint i [[thread_position_in_grid]]) {
  y[i] = a * x[i] + y[i];
}

// counts: [256].
kernel void histogram(device const uchar* values, device atomic_uint* counts,
                      uint i [[thread_position_in_grid]]) {
  atomic_fetch_add_explicit(&counts[values[i]], 1u, memory_order_relaxed);
}
