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

// For the operands of products, where an infinity would spoil a whole row. It keeps a NaN.
kernel void to_finite_half4(device const float4* x, device half4* out,
                            uint i [[thread_position_in_grid]]) {
  const float4 values = x[i];
  out[i] = half4(select(values, copysign(float4(HALF_MAX), values), abs(values) > float(HALF_MAX)));
}

kernel void to_half(device const float* x, device half* out, uint i [[thread_position_in_grid]]) {
  out[i] = half(x[i]);
}
