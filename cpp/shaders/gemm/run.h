// Neighbouring elements that move as one word, and division by a number that the host knows.
#pragma once

#include <metal_stdlib>
using namespace metal;

// Before a loop over a run. A CPU's compiler turns choices into vector selects only in a loop that
// is still a loop, and a GPU's keeps arrays in registers only if it is not.
#ifdef METALCORE_WIDE_VECTORS
#define ACROSS_RUN _Pragma("unroll 1")
#else
#define ACROSS_RUN _Pragma("unroll")
#endif

namespace gemm {

template <typename T, uint Count, uint Bytes = Count == 1 ? 0 : Count * sizeof(T)>
struct Word {
  struct type {
    T elements[Count];
  };
};
template <typename T>
struct Word<T, 1, 0> {
  using type = T;
};
#ifdef METALCORE_WIDE_VECTORS
template <>
struct Word<float, 16, 64> {
  using type = vec<float, 16>;
};
#endif
template <typename T, uint Count>
struct Word<T, Count, 8> {
  using type = uint2;
};
template <typename T, uint Count>
struct Word<T, Count, 16> {
  using type = uint4;
};
template <>
struct Word<float, 4, 16> {
  using type = float4;
};

// One element, or 8 or 16 bytes of them at an address that is a multiple of that size. A CPU also
// takes longer runs, at any address.
template <typename T, uint Count>
struct Run {
  using Bits = typename Word<T, Count>::type;
  Bits bits;

  static Run zeros() { return {Bits()}; }
  static Run load(device const T* from) { return {*reinterpret_cast<device const Bits*>(from)}; }
  void store(device T* to) const thread { *reinterpret_cast<device Bits*>(to) = bits; }
  void stage(threadgroup T* to) const thread { *reinterpret_cast<threadgroup Bits*>(to) = bits; }

  T get(uint index) const thread { return reinterpret_cast<const thread T*>(&bits)[index]; }
  void set(uint index, T value) thread { reinterpret_cast<thread T*>(&bits)[index] = value; }
};

template <typename T>
METAL_FUNC device const T* after(device const T* start, long bytes) {
  return reinterpret_cast<device const T*>(reinterpret_cast<device const uchar*>(start) + bytes);
}

struct Divisor {
  uint value;
  uint multiplier;
  uint shift;
};

// `number` is below 2^31.
METAL_FUNC uint divide(uint number, Divisor by) {
  return (mulhi(number, by.multiplier) + number) >> by.shift;
}

METAL_FUNC uint divide_up(uint number, uint by) { return (number + by - 1) / by; }

}  // namespace gemm
