// Elementwise steps. One thread for each element of `out`, which may be one of the inputs.
#include <metalcore/llm/lanes.h>

kernel void copy_words(device const uint* x, device uint* out, uint i [[thread_position_in_grid]]) {
  out[i] = x[i];
}

kernel void add(device const float* a, device const float* b, device float* out,
                uint i [[thread_position_in_grid]]) {
  out[i] = a[i] + b[i];
}

kernel void multiply(device const float* a, device const float* b, device float* out,
                     uint i [[thread_position_in_grid]]) {
  out[i] = a[i] * b[i];
}

kernel void swiglu(device const float* gate, device const float* up, device float* out,
                   uint i [[thread_position_in_grid]]) {
  out[i] = llm::silu(gate[i]) * up[i];
}

kernel void to_half(device const float* x, device half* out, uint i [[thread_position_in_grid]]) {
  out[i] = half(x[i]);
}
