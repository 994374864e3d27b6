// Prime fields in Montgomery form: x is kept as x R mod p, fully reduced, with R = 2 ^ (its bits).
//
// The parameters P give Integer, kLimbs, modulus(), r(), r_squared() and negative_inverse(), which
// is -1 / p modulo a limb. The top bit of p must be clear. Nothing here is constant-time.
#pragma once

#include <metalcore/zk/limbs.h>

namespace metalcore {
namespace zk {

template <class P>
struct Fp {
  typedef P Parameters;
  typename P::Integer value;

  static ZK_INLINE Fp zero() { return {}; }
  static ZK_INLINE Fp one() { return {P::r()}; }
};

template <class P>
ZK_INLINE bool is_zero(thread const Fp<P>& a) {
  Limb any = 0;
#pragma unroll
  for (int i = 0; i < P::kLimbs; ++i) any |= a.value.limb[i];
  return any == 0;
}

template <class P>
ZK_INLINE bool operator==(thread const Fp<P>& a, thread const Fp<P>& b) {
  Limb any = 0;
#pragma unroll
  for (int i = 0; i < P::kLimbs; ++i) any |= a.value.limb[i] ^ b.value.limb[i];
  return any == 0;
}

/// a - b, plus p if that is negative.
template <class P>
ZK_INLINE Fp<P> wrapped_difference(thread const typename P::Integer& a,
                                   thread const typename P::Integer& b) {
  typename P::Integer difference, correction = P::modulus();
#pragma unroll
  for (int i = 0; i < P::kLimbs; ++i) difference.limb[i] = a.limb[i];
  const Limb borrow = subtract_from(difference, b);
#pragma unroll
  for (int i = 0; i < P::kLimbs; ++i) correction.limb[i] &= borrow;
  add_to(difference, correction);
  Fp<P> result;
#pragma unroll
  for (int i = 0; i < P::kLimbs; ++i) result.value.limb[i] = difference.limb[i];
  return result;
}

template <class P>
ZK_INLINE Fp<P> operator+(thread const Fp<P>& a, thread const Fp<P>& b) {
  typename P::Integer sum = a.value;
  add_to(sum, b.value);
  return wrapped_difference<P>(sum, P::modulus());
}

template <class P>
ZK_INLINE Fp<P> operator-(thread const Fp<P>& a, thread const Fp<P>& b) {
  return wrapped_difference<P>(a.value, b.value);
}

template <class P>
ZK_INLINE Fp<P> operator-(thread const Fp<P>& a) {
  return Fp<P>::zero() - a;
}

/// (a b + c d) / R, or a b / R alone, reducing a limb at a time.
template <bool Both, class P>
ZK_INLINE Fp<P> montgomery(thread const Fp<P>& a, thread const Fp<P>& b, thread const Fp<P>& c,
                           thread const Fp<P>& d) {
  const typename P::Integer p = P::modulus();
  Accumulator<P::kLimbs> t;
#pragma unroll
  for (int i = 0; i < P::kLimbs; ++i) {
    if (i == 0) {
      begin_with(t, a.value, b.value.limb[i]);
    } else {
      shift_and_accumulate(t, a.value, b.value.limb[i]);
    }
    if (Both) accumulate(t, c.value, d.value.limb[i]);
    accumulate(t, p, lowest(t) * P::negative_inverse());
  }
  return wrapped_difference<P>(shifted(t), p);
}

#ifndef ZK_PRODUCT
#define ZK_PRODUCT ZK_OUTLINE
#endif

template <class P>
ZK_PRODUCT Fp<P> operator*(ZK_OPERAND(Fp<P>) a, ZK_OPERAND(Fp<P>) b) {
  return montgomery<false>(a, b, a, b);
}

/// a b + c d with one reduction. The top two bits of p must be clear.
template <class P>
ZK_PRODUCT Fp<P> sum_of_products(ZK_OPERAND(Fp<P>) a, ZK_OPERAND(Fp<P>) b, ZK_OPERAND(Fp<P>) c,
                                 ZK_OPERAND(Fp<P>) d) {
  return montgomery<true>(a, b, c, d);
}

template <class P>
ZK_INLINE Fp<P> square(thread const Fp<P>& a) {
  return a * a;
}

/// The Frobenius map, which fixes a prime field.
template <class P>
ZK_INLINE Fp<P> conjugate(thread const Fp<P>& a) {
  return a;
}

/// 1 / a, by Fermat's little theorem, so 0 gives 0.
template <class P>
ZK_INLINE Fp<P> inverse(thread const Fp<P>& a) {
  typename P::Integer exponent = P::modulus();
  const typename P::Integer two = {{2}};
  subtract_from(exponent, two);
  return power(a, exponent);
}

/// These three take or give a plain integer, held in an element's limbs.
template <class P>
ZK_INLINE bool is_canonical(thread const Fp<P>& integer) {
  return is_below(integer.value, P::modulus());
}

template <class P>
ZK_INLINE Fp<P> from_canonical(thread const Fp<P>& integer) {
  const Fp<P> factor = {P::r_squared()};
  return factor * integer;
}

template <class P>
ZK_INLINE Fp<P> to_canonical(thread const Fp<P>& a) {
  const Fp<P> factor = {{{1}}};
  return a * factor;
}

}  // namespace zk
}  // namespace metalcore
