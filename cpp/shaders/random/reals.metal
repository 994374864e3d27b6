// Uniform and normal numbers of type T, computed in float or, with DOUBLE, in f64. A thread makes a
// block of four, or two (see stream.h). With PER_ELEMENT the parameters are arrays of `count`.
//
// Every device gives the same bits: only correctly rounded operations are used, and each product
// that is added to is an explicit fma, which leaves a compiler nothing to contract.
//
// check: T=half BITS=ushort DOUBLE=0 PER_ELEMENT=0
// check: T=bfloat BITS=ushort DOUBLE=0 PER_ELEMENT=1
// check: T=f64 BITS=ulong DOUBLE=1 PER_ELEMENT=0
#include <metalcore/math/real.h>
#include <metalcore/random/stream.h>

namespace math = metalcore::math;
using metalcore::f64;

#ifndef T
#define T float
#define BITS uint
#define DOUBLE 0
#define PER_ELEMENT 0
#endif

#if PER_ELEMENT
#define PARAMETER device const Real*
#define AT(parameter, i) parameter[i]
#elif DOUBLE
#define PARAMETER constant ulong&
#define AT(parameter, i) metalcore::f64_from_bits(parameter)
#else
#define PARAMETER constant uint&
#define AT(parameter, i) as_type<float>(parameter)
#endif

#if DOUBLE
using Real = f64;
using Word = ulong;
using SignedWord = long;
inline Word word_of(uint4 bits, int i) {
  return i == 0 ? joined(bits.x, bits.y) : joined(bits.z, bits.w);
}
inline ulong stored_bits(T x) { return metalcore::bits_of(x); }
inline T stored_from(ulong bits) { return metalcore::f64_from_bits(bits); }
#else
using Real = float;
using Word = uint;
using SignedWord = int;
inline Word word_of(uint4 bits, int i) {
  return i == 0 ? bits.x : i == 1 ? bits.y : i == 2 ? bits.z : bits.w;
}
inline BITS stored_bits(T x) { return as_type<BITS>(x); }
inline T stored_from(BITS bits) { return as_type<T>(bits); }
#endif

using Traits = math::Traits<Real>;
constant constexpr int kWordBits = 8 * sizeof(Word), kPerBlock = 128 / kWordBits;

/// A multiple of 2^-digits in [0, 1).
inline Real unit_interval(Word word) {
  return Real(SignedWord(word >> (kWordBits - Traits::digits()))) *
         math::power_of_two<Real>(-Traits::digits());
}

/// sqrt(-2 log u), for a u in (0, 1] that keeps all the word's bits where it is small.
inline Real normal_radius(Word word) {
  const Word bits = Traits::bits(Real(SignedWord(word >> 1 | 1)));
  const int fraction_bits = Traits::digits() - 1;
  const Word power = (bits - Traits::bits(math::Constants<Real>::cos_of_32nds(4))) >> fraction_bits;
  const Real near_one = Traits::from(bits - (power << fraction_bits));
  const Real s = (Real(1) - near_one) / (Real(1) + near_one);
  const Real half_square = math::fma(Real(kWordBits - 1 - int(power)), math::Constants<Real>::ln2(),
                                     s * math::fitted::log_of_ratio(s * s));
  return math::sqrt(Real(2) * half_square);
}

/// The Box-Muller transform. The top bits of `turn` give an angle within an eighth of a turn of an
/// axis, and its two lowest choose the axis.
inline void normal_pair(Word size, Word turn, thread Real* pair) {
  const Real x = Real(SignedWord(turn) >> (kWordBits - Traits::digits() - 1) | 1) *
                 math::power_of_two<Real>(-Traits::digits());
  const Real radius = (turn & 2) != 0 ? -normal_radius(size) : normal_radius(size);
  const Real along = radius * math::fitted::cos_of_eighths(x * x),
             across = radius * (x * math::fitted::sin_of_eighths(x * x));
  pair[0] = (turn & 1) != 0 ? across : along;
  pair[1] = (turn & 1) != 0 ? along : across;
}

/// The neighbour of x on the side of `toward`.
inline T stepped(T x, Real toward) {
  const BITS sign = BITS(1) << (8 * sizeof(BITS) - 1), bits = stored_bits(x);
  if (BITS(bits & ~sign) == 0) return stored_from(toward < Real(0) ? sign | 1 : 1);
  return stored_from((toward < Real(x)) == ((bits & sign) == 0) ? bits - 1 : bits + 1);
}

kernel void random_uniform(device T* out, constant ulong& count, device const Draw* draw,
                           PARAMETER low, PARAMETER high,
                           uint2 position [[thread_position_in_grid]],
                           uint2 grid [[threads_per_grid]]) {
  const ulong block = block_at(position, grid);
  const uint4 bits = random_block(*draw, block);
#pragma unroll
  for (int lane = 0; lane < kPerBlock; ++lane) {
    const ulong i = block * kPerBlock + lane;
    if (i >= count) return;
    const Real from = AT(low, i), to = AT(high, i);
    const T value = T(math::fma(to - from, unit_interval(word_of(bits, lane)), from));
    // Rounding must not reach the end that is left out.
    out[i] = Real(value) == to && from != to ? stepped(value, from) : value;
  }
}

kernel void random_normal(device T* out, constant ulong& count, device const Draw* draw,
                          PARAMETER mean, PARAMETER deviation,
                          uint2 position [[thread_position_in_grid]],
                          uint2 grid [[threads_per_grid]]) {
  const ulong block = block_at(position, grid);
  const uint4 bits = random_block(*draw, block);
  Real values[kPerBlock];
#pragma unroll
  for (int lane = 0; lane < kPerBlock; lane += 2)
    normal_pair(word_of(bits, lane), word_of(bits, lane + 1), values + lane);
#pragma unroll
  for (int lane = 0; lane < kPerBlock; ++lane) {
    const ulong i = block * kPerBlock + lane;
    if (i < count) out[i] = T(math::fma(AT(deviation, i), values[lane], AT(mean, i)));
  }
}
