// Kernels for the Metal driver's tests. One thread for each element.
#include <metal_stdlib>
using namespace metal;

// Neither commutative nor idempotent, so any two updates of a word show their order.
kernel void mix_in(device const uint* x, device uint* y, constant uint& salt,
                   uint i [[thread_position_in_grid]]) {
  y[i] = y[i] * 31u + x[i] + salt;
}

// Declared out of index order, with a parameter that is never used and one that can be switched
// off.
enum { kOutput = 5 };
constant bool biased [[function_constant(3)]];
constant float3 weights [[function_constant(7)]];

kernel void weigh(device float* out [[buffer(kOutput)]], constant uint& never_used [[buffer(9)]],
                  constant float& bias [[buffer(2), function_constant(biased)]],
                  device const float4* rows [[buffer(0)]], constant uint& count [[buffer(1)]],
                  threadgroup float* scratch [[threadgroup(2)]], uint i [[thread_position_in_grid]],
                  uint lane [[thread_index_in_threadgroup]]) {
  if (i >= count) return;
  scratch[lane] = rows[i].x * weights.x + rows[i].y * weights.y + rows[i].z * weights.z;
  out[i] = scratch[lane] + (biased ? bias : 0.0f);
}

kernel void arithmetic(device float* v) {
  v[0] = v[1] * v[2] - 1e10f * (1.0f - v[2]);
  v[3] = v[3] * v[2];
}
