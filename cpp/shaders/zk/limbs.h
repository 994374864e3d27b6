// Long unsigned integers, as little-endian limbs, and the carry chains that fields are built on.
//
// Limbs are 32 bits wide unless the device defines METALCORE_LIMB_BITS, in which case its standard
// library has the same types and functions in its own instructions; METALCORE_PORTABLE_LIMBS
// declines them. The bytes are the same either way.
#pragma once

#include <metal_stdlib>

#if defined(METALCORE_LIMB_BITS) && !defined(METALCORE_PORTABLE_LIMBS)
#define ZK_DEVICE_LIMBS 1
#else
#define ZK_DEVICE_LIMBS 0
#endif

// Code size and compile time grow quickly with inlining here, so each function says which it is.
#define ZK_INLINE inline __attribute__((always_inline))
#define ZK_OUTLINE __attribute__((noinline))

// ZK_LIMBS spells 64 bits of a constant. ZK_OPERAND is how a number is best passed out of line: in
// a GPU's many registers, or by address.
#if ZK_DEVICE_LIMBS && METALCORE_LIMB_BITS == 64
#define ZK_LIMB_BITS 64
#define ZK_LIMBS(bits) bits##ul
#define ZK_OPERAND(T) thread const T&
#else
#define ZK_LIMB_BITS 32
#define ZK_LIMBS(bits) uint(bits##ul), uint(bits##ul >> 32)
#define ZK_OPERAND(T) const T
#endif

namespace metalcore {
namespace zk {

#if ZK_DEVICE_LIMBS

using namespace metal::mc_limbs;

#else

typedef uint Limb;

template <int N>
struct alignas(16) Limbs {
  Limb limb[N];
};

/// a += b, dropping the last carry.
template <int N>
ZK_INLINE void add_to(thread Limbs<N>& a, thread const Limbs<N>& b) {
  ulong sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    sum = (sum >> 32) + a.limb[i] + b.limb[i];
    a.limb[i] = Limb(sum);
  }
}

/// a -= b. Returns all ones if that borrowed, else zero.
template <int N>
ZK_INLINE Limb subtract_from(thread Limbs<N>& a, thread const Limbs<N>& b) {
  long rest = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    rest = (rest >> 32) + long(a.limb[i]) - long(b.limb[i]);
    a.limb[i] = Limb(rest);
  }
  return Limb(rest >> 32);
}

/// A sum of products, which must stay within N + 1 limbs.
template <int N>
struct Accumulator {
  Limb limb[N + 1];
};

/// t += a * b.
template <int N>
ZK_INLINE void accumulate(thread Accumulator<N>& t, thread const Limbs<N>& a, Limb b) {
  ulong sum = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    sum = ulong(a.limb[i]) * b + t.limb[i] + (sum >> 32);
    t.limb[i] = Limb(sum);
  }
  t.limb[N] += Limb(sum >> 32);
}

/// t = a * b.
template <int N>
ZK_INLINE void begin_with(thread Accumulator<N>& t, thread const Limbs<N>& a, Limb b) {
#pragma unroll
  for (int i = 0; i <= N; ++i) t.limb[i] = 0;
  accumulate(t, a, b);
}

template <int N>
ZK_INLINE Limb lowest(thread const Accumulator<N>& t) {
  return t.limb[0];
}

/// Drops the lowest limb of t, then adds a * b.
template <int N>
ZK_INLINE void shift_and_accumulate(thread Accumulator<N>& t, thread const Limbs<N>& a, Limb b) {
#pragma unroll
  for (int i = 0; i < N; ++i) t.limb[i] = t.limb[i + 1];
  t.limb[N] = 0;
  accumulate(t, a, b);
}

/// t without its lowest limb.
template <int N>
ZK_INLINE Limbs<N> shifted(thread const Accumulator<N>& t) {
  Limbs<N> a;
#pragma unroll
  for (int i = 0; i < N; ++i) a.limb[i] = t.limb[i + 1];
  return a;
}

#endif

template <int N>
ZK_INLINE bool is_below(Limbs<N> a, thread const Limbs<N>& b) {
  return subtract_from(a, b) != 0;
}

/// base ^ exponent, for any field. 0 ^ 0 is 1.
template <class F, int N>
ZK_OUTLINE F power(thread const F& base, thread const Limbs<N>& exponent) {
  F result = F::one();
  bool begun = false;
#pragma nounroll
  for (int i = N * ZK_LIMB_BITS - 1; i >= 0; --i) {
    if (begun) result = result * result;
    if ((exponent.limb[i / ZK_LIMB_BITS] >> (i % ZK_LIMB_BITS)) & 1) {
      result = result * base;
      begun = true;
    }
  }
  return result;
}

}  // namespace zk
}  // namespace metalcore
