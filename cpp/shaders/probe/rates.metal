// Kernels whose times give the compiler a device's rates. One thread per element.
#pragma METAL fp contract(off)
#include <metalcore/float64.h>
#include <metal_stdlib>
using namespace metal;

// Reads and writes 16 bytes.
kernel void stream(device float4* x, uint i [[thread_position_in_grid]]) { x[i] += 1; }

// Eight operations a round, in two chains.
template <typename T>
inline void churn(device T& x, uint rounds) {
  const T step = x;
  T a = step, b = step * step;
  for (uint round = 0; round < rounds; ++round) {
    a = (a * step + step) * step + step;
    b = (b * step + a) * step + step;
  }
  x = a + b;
}

kernel void narrow(device float* x, constant uint& rounds, uint i [[thread_position_in_grid]]) {
  churn(x[i], rounds);
}

kernel void wide(device metalcore::f64* x, constant uint& rounds,
                 uint i [[thread_position_in_grid]]) {
  churn(x[i], rounds);
}
