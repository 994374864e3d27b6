// Kernels for the runtime's tests. One thread per element.
#include <metal_stdlib>
using namespace metal;

#define THREAD uint i [[thread_position_in_grid]]

kernel void saxpy(device const float* x, device float* y, constant float& a, THREAD) {
  y[i] = a * x[i] + y[i];
}

// Copies x, but only after `rounds` steps of work that cannot be skipped.
kernel void slow_copy(device const float* x, device float* y, constant ulong& rounds, THREAD) {
  uint state = i + 1;
  for (ulong round = 0; round < rounds; ++round) {
    state ^= state << 13;
    state ^= state >> 17;
    state ^= state << 5;
  }
  y[i] = x[state == 0 ? 0 : i];
}

kernel void scalars(device float* reals, device long* integers, constant float& f, constant half& h,
                    constant int& s, constant uint& u, constant ulong& big, constant bool& flag) {
  reals[0] = f;
  reals[1] = h;
  integers[0] = s;
  integers[1] = u;
  integers[2] = big;
  integers[3] = flag;
}

struct Settings {
  float scale;
  short offset;
};

kernel void compound(device float* out, constant float3& v, constant float3x3& m,
                     constant Settings& settings, constant int* table, THREAD) {
  out[i] = (m * v)[i] * settings.scale + settings.offset + table[i];
}

kernel void vectors(device const float3* padded, device float4* out, THREAD) {
  out[i] = float4(padded[i], 1);
}

kernel void two_tiles(device int* out, threadgroup int* first [[threadgroup(0)]],
                      threadgroup int* second [[threadgroup(1)]], THREAD) {
  first[i] = i;
  second[i] = 10 * i;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  out[i] = first[3 - i] + second[3 - i];
}

constant int factor [[function_constant(0)]];
constant float2 shift [[function_constant(3)]];

kernel void specialised(device float* out) {
  out[0] = factor;
  out[1] = is_function_constant_defined(shift) ? shift.y : -1.0f;
}
